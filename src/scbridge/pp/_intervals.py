"""Genomic intervals: 0-based, half-open, in columns `chrom`, `start` and `end`."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError, show

# The contig is greedy, so that it may itself contain "_", "-" or ":".
_INTERVAL = re.compile(r"(\S+)[:_-]([0-9]{1,12})[:_-]([0-9]{1,12})")
_PREFIX = re.compile(r"^(chr(om(osome)?)?[_-]?)?(0+(?=[0-9]))?")
_MAX_UNMATCHED = 0.2  # scaffolds and alternative haplotypes, which one side may lack, hold less


def _split(name: object) -> tuple[str, int, int] | None:
    match = _INTERVAL.fullmatch(str(name).strip())
    if match is None:
        return None
    start, end = int(match[2]), int(match[3])
    return (match[1], start, end) if start < end else None


def parse_intervals(names: Iterable[str]) -> pd.DataFrame:
    """Parse names such as `chr1:1-2`, `chr1-1-2` or `chr1_1_2`, one row for each, in order."""
    names = list(names)
    rows = [_split(name) for name in names]
    if bad := [name for name, row in zip(names, rows, strict=True) if row is None]:
        raise InputError(
            f"These features are not genomic intervals such as 'chr1:100-200': {show(bad)}. "
            "Keep only peaks in this matrix."
        )
    table = pd.DataFrame(rows, columns=["chrom", "start", "end"])
    return table.astype({"start": np.int64, "end": np.int64})


def are_intervals(names: Iterable[str]) -> bool:
    """Tell whether nearly all of `names` are genomic intervals, from an even sample of them."""
    index = names if isinstance(names, pd.Index) else pd.Index(list(names))
    sample = index[:: max(1, len(index) // 500)]
    return sum(_split(name) is not None for name in sample) > 0.95 * len(sample)


def interval_names(intervals: pd.DataFrame) -> pd.Index:
    """Name each interval `chrom:start-end`."""
    rows = zip(*(intervals[key].tolist() for key in ("chrom", "start", "end")), strict=True)
    return pd.Index([f"{chrom}:{start}-{end}" for chrom, start, end in rows])


def chromosome_key(name: object) -> str:
    """Spell a chromosome so that `chr1`, `Chr01` and `1` are equal, as are `chrM` and `MT`."""
    key = _PREFIX.sub("", str(name).lower())
    return "mt" if key == "m" else key


def _keyed(intervals: pd.DataFrame) -> pd.DataFrame:
    codes, names = pd.factorize(intervals["chrom"])
    keys = np.array([chromosome_key(name) for name in names], dtype=object)
    start, end = (intervals[column].to_numpy(np.int64) for column in ("start", "end"))
    return pd.DataFrame({"chrom": keys[codes], "start": start, "end": end})


def _unmatched(ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """Give the share of `ours` on each chromosome that `theirs` lacks, the largest first."""
    shares, known = ours.value_counts(normalize=True), theirs.value_counts().index
    keys = set(map(chromosome_key, known))
    return shares[[chromosome_key(name) not in keys for name in shares.index]]


def check_chromosomes(ours: pd.Series, theirs: pd.Series, *, of: str, to: str) -> None:
    """Raise if the intervals of `of` and of `to`, given by their chromosomes, name them apart.

    One side may hold only some of the other's chromosomes.
    """
    only_ours, only_theirs = _unmatched(ours, theirs), _unmatched(theirs, ours)
    if min(only_ours.sum(), only_theirs.sum()) > _MAX_UNMATCHED:
        disjoint = len(only_theirs) == theirs.nunique()
        problem = (
            f"No chromosome of {of} ({show(only_ours.index)}) is in {to} "
            f"({show(only_theirs.index)})"
            if disjoint
            else f"{only_theirs.sum():.0%} of {to} is on chromosomes ({show(only_theirs.index)}) "
            f"that are not among those of {of} ({show(only_ours.index)})"
        )
        raise InputError(
            f"{problem}. Use files made for the genome that the reads were aligned to, which "
            "name its chromosomes alike."
        )


def overlap_matrix(a: pd.DataFrame, b: pd.DataFrame) -> sparse.csr_matrix:
    """Mark with 1 each pair of an interval of `a` (rows) and of `b` (columns) that overlap."""
    from bioframe.core.arrops import overlap_intervals  # bioframe imports matplotlib

    a, b = _keyed(a), _keyed(b)
    in_b = b.groupby("chrom").indices
    rows, columns = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for chrom, i in a.groupby("chrom").indices.items():
        if (j := in_b.get(chrom)) is not None:
            bounds = (t[c].to_numpy()[k] for t, k in ((a, i), (b, j)) for c in ("start", "end"))
            hit_a, hit_b = overlap_intervals(*bounds)
            rows.append(i[hit_a])
            columns.append(j[hit_b])
    pairs = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_matrix((np.ones(len(pairs[0]), np.float32), pairs), shape=(len(a), len(b)))


def merge_intervals(intervals: pd.DataFrame) -> pd.DataFrame:
    """Join intervals that overlap. Each chromosome keeps its first spelling."""
    import bioframe

    spelling = {chromosome_key(name): name for name in intervals["chrom"].unique()[::-1]}
    merged = bioframe.merge(_keyed(intervals), min_dist=None)
    return merged[["chrom", "start", "end"]].assign(chrom=merged["chrom"].map(spelling))
