"""Preprocessing: gene activity and imputation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scbridge.pp._fragment_counts import count_fragments
    from scbridge.pp._gene_activity import gene_activity
    from scbridge.pp._impute import impute

__all__ = ["count_fragments", "gene_activity", "impute"]

_HOMES = {
    "count_fragments": "_fragment_counts",
    "gene_activity": "_gene_activity",
    "impute": "_impute",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that one function does not load the libraries of the others."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
