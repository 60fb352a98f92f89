"""Choosing the barcodes of a fragment file that are cells."""

import logging
from collections.abc import Iterable, Mapping
from os import PathLike

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._formats.barcodes import decorations, match_barcodes, read_barcodes
from scbridge._formats.fragments import FragmentReader
from scbridge._formats.text import FilePath

logger = logging.getLogger(__name__)

Barcodes = FilePath | Iterable[str] | Mapping[str, str]

_HOW_TO_MAP = (
    "Give the barcodes of this sample only, or pass `barcodes` as a mapping from each cell's "
    "name to its barcode in the fragments."
)


def listed_cells(barcodes: Barcodes) -> pd.Series:
    """Give the barcode of each cell, indexed by the cell's name."""
    names = list(read_barcodes(barcodes) if isinstance(barcodes, str | PathLike) else barcodes)
    values = list(barcodes.values()) if isinstance(barcodes, Mapping) else names
    cells = pd.Series(map(str, values), index=list(map(str, names)), dtype=object)
    if cells.empty:
        raise InputError("`barcodes` is empty. List the cells, or leave it out to find them.")
    if cells.duplicated().any():
        raise InputError(f"Barcodes repeat: {show(cells[cells.duplicated()])}. {_HOW_TO_MAP}")
    return cells


def find_cells(cells: pd.Series, reader: FragmentReader) -> np.ndarray:
    """Give the reader's number for the barcode of each of `cells`, or -1."""
    found = match_barcodes(cells, reader.barcodes)
    if not (found >= 0).any():
        raise InputError(
            f"None of the barcodes ({show(cells.iloc[:3])}) is in {reader.path} "
            f"({show(reader.barcodes[:3])}). {_HOW_TO_MAP}"
        )
    # In a merged list "-1" means the first sample, but in a sample's own file it means that one.
    samples = pd.Series(found >= 0).groupby(decorations(cells)).agg(["size", "any"])
    if len(absent := samples.index[(samples["size"] >= 10) & ~samples["any"]]):
        raise InputError(
            f"The barcodes are of several samples, and {reader.path} has none like "
            f"{show(absent)}. {_HOW_TO_MAP}"
        )
    return found


def check_not_background(depths: np.ndarray, totals: np.ndarray, reader: FragmentReader) -> None:
    """Raise for another sample's cells, whose barcodes are in the file too, as empty droplets."""
    deepest = np.sort(totals)[-len(depths) :]
    if len(depths) >= 50 and np.median(depths) < 100 and np.median(deepest) >= 1000:
        raise InputError(
            f"The listed cells are empty droplets in {reader.path}: they have a median of "
            f"{np.median(depths):,.0f} fragments, and its deepest barcodes "
            f"{np.median(deepest):,.0f}. Check that the barcodes are of this sample."
        )


def cells_by_depth(totals: np.ndarray, reader: FragmentReader, minimum: int) -> np.ndarray:
    """Give the numbers of the barcodes that have `minimum` fragments, in order of name."""
    found = np.flatnonzero(totals >= minimum)
    if not len(found):
        raise InputError(
            f"No barcode in {reader.path} has {minimum:,} fragments; the most is "
            f"{totals.max():,}. Lower `min_fragments`, or list the cells in `barcodes`."
        )
    logger.info("%d of %d barcodes have %d fragments or more.", len(found), len(totals), minimum)
    return np.array(sorted(found, key=reader.barcodes.__getitem__))
