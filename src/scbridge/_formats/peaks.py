"""Peaks from BED and narrowPeak files."""

import pandas as pd

from scbridge._checks import InputError
from scbridge._formats.text import FilePath, positions, read_rows


def read_peaks(path: FilePath) -> pd.Index:
    """Read a BED or narrowPeak file as names such as `chr1:100-200`, one for each line."""
    rows = read_rows(path).reindex(columns=range(3), fill_value="")
    rows = rows[~rows[0].str.match(r"(?i)#|(grand )?(total|sum):?$")]
    start, end = positions(rows[1]), positions(rows[2])
    if (numbered := start.notna() | end.notna()).any():
        rows = rows[numbered.cummax()]  # below any header
    valid = (start.notna() & end.notna())[rows.index] & (rows[0] != "")
    if rows.empty or not valid.all():
        line = f"Line {valid.idxmin():,} of {path}" if len(rows) else str(path)
        raise InputError(f"{line} holds no peak. Give a BED file: chromosome, start and end.")
    start, end = (edge[rows.index].astype("int64") for edge in (start, end))
    return pd.Index([f"{c}:{s}-{e}" for c, s, e in zip(rows[0], start, end, strict=True)])
