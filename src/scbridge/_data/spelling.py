"""Telling when two names of types are one name, spelled in two ways."""

import re
from functools import lru_cache

_MIN_SWAPPED, _MIN_SHORTENED = 4, 5


@lru_cache(maxsize=2**14)
def _words(name: str) -> list[str]:
    """Split a name, without its case, its separators, its plurals, "cell" and "-cyte"."""
    name = re.sub(r"(?<=[A-Z])s\b", "", name).casefold()
    words = re.findall(r"\d+|[^\W\d_]+|[+*'′]|^-|-(?=\W|$)", name)
    words = [re.sub(r"(?<=\w{4})(cytes?|s)$", "", word) for word in words]
    return [word for word in words if word != "cell"] or words or [name]


@lru_cache(maxsize=2**14)
def spelling(name: str) -> str:
    """Give the same text for "NK", "nk" and "NK cells", but not for "1.11" and "11.1"."""
    return "".join(f"{word}." if word.isdecimal() else word for word in _words(name))


def _is_slip(first: str, second: str) -> bool:
    """Tell whether a word is the other with two letters swapped, or with one left out."""
    short, long = sorted((first, second), key=len)
    places = range(1, len(long)) if long.isalpha() else ()
    dropped = (long[:i] + long[i + 1 :] for i in places)
    swapped = (long[: i - 1] + long[i] + long[i - 1] + long[i + 1 :] for i in places)
    return (
        short == long
        or (len(short) >= _MIN_SHORTENED and short in dropped)
        or (len(short) >= _MIN_SWAPPED and short in swapped)
    )


def is_near_miss(name: str, other: str) -> bool:
    """Tell whether a typed name is the `other` but for its spelling, or a slip of the hand.

    Another letter or another ending makes another word, as in "osteoblast" and "osteoclast".
    """
    ours, theirs = ([word for word in _words(text) if word != "+"] for text in (name, other))
    if spelling(name) == spelling(other):
        return True
    if len(ours) != len(theirs):
        return False
    in_any_order = sorted(ours) == sorted(theirs) and sum(not w.isalpha() for w in ours) < 2
    return in_any_order or all(map(_is_slip, ours, theirs))
