"""The error for input that a user can correct, and wording shared by its messages."""

from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the next step."""


def show(names: Iterable[object], limit: int = 6) -> str:
    """List the first few of `names` for a message."""
    quoted = [repr(str(name)) for name in names]
    if len(quoted) > limit:
        return f"{', '.join(quoted[:limit])} and {len(quoted) - limit:,} more"
    return ", ".join(quoted) or "none"


def percent(share: float) -> str:
    """Write a share, without rounding some cells to none or most of them to all."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def at_least(value: object, least: int, keyword: str) -> int:
    """Give a whole number as a plain `int`, refusing anything else and anything too small."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"`{keyword}` is {value!r}; it must be a whole number.")
    if int(value) < least:
        raise InputError(f"`{keyword}` is {value}; it must be at least {least}.")
    return int(value)
