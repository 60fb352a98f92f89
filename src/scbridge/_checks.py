"""The error for input that a user can correct, and wording shared by its messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the next step."""


def show(names: Iterable[object], limit: int = 6) -> str:
    """List the first few of `names` for a message."""
    quoted = [repr(str(name)) for name in names]
    if len(quoted) > limit:
        return f"{', '.join(quoted[:limit])} and {len(quoted) - limit:,} more"
    return ", ".join(quoted) or "none"
