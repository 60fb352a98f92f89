"""The most that one setup takes of the things whose cost grows faster than their number."""

from scbridge._checks import InputError

LIMITS = {"types": 5_000, "batches": 2_000, "queries": 200, "references": 50}


def check_limit(n: int, what: str, where: str, advice: str) -> None:
    """Refuse more of `what` than its limit."""
    if n > LIMITS[what]:
        raise InputError(f"{where} has {n:,} {what}, and the limit is {LIMITS[what]:,}. {advice}")
