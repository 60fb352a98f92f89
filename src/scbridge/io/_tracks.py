"""Peaks and links as files for a genome browser or a motif tool."""

from pathlib import Path

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._files import staged_file
from scbridge._formats.text import FilePath
from scbridge.pp._intervals import parse_intervals


def _places(table: pd.DataFrame, needed: list[str]) -> pd.DataFrame:
    if missing := [name for name in needed if name not in table]:
        raise InputError(
            f"The table lacks the columns {show(missing)}. Pass rows of `tl.differential_peaks` "
            "to `write_bed`, and rows of `link_peaks` to `write_bedpe`."
        )
    return parse_intervals(table["peak"]).set_axis(table.index)


def _words(names: pd.Series) -> pd.Series:
    """Join the words of each name, since browsers split lines at any space."""
    return names.astype(str).str.replace(r"\s+", "_", regex=True)


def _write(rows: pd.DataFrame, path: FilePath) -> None:
    with staged_file(Path(path).expanduser()) as scratch:
        ordered = rows.sort_values(["chrom", "start"], kind="stable")
        ordered.to_csv(scratch, sep="\t", header=False, index=False, lineterminator="\n")


def write_bed(peaks: pd.DataFrame, path: FilePath) -> None:
    """Write rows of :func:`scbridge.tl.differential_peaks` as a BED file of six columns.

    A row's name is its type and its peak, and its score is −10 log₁₀ of its q-value, up to 1,000.
    """
    rows = _places(peaks, ["peak", "cell_type", "q_value"])
    scores = (-10 * np.log10(peaks["q_value"].clip(1e-100))).round().astype(int)
    names = _words(peaks["cell_type"]) + "|" + _words(peaks["peak"])
    _write(rows.assign(name=names, score=scores, strand="."), path)


def write_bedpe(links: pd.DataFrame, path: FilePath) -> None:
    """Write rows of ``link_peaks`` as a BEDPE file, from each peak to its gene's start.

    A row's name is its gene, and its score is its correlation.
    """
    rows = _places(links, ["peak", "gene", "gene_start", "correlation"])
    rows = rows.assign(to=rows["chrom"], first=links["gene_start"], last=links["gene_start"] + 1)
    _write(rows.assign(name=_words(links["gene"]), score=links["correlation"].round(3)), path)
