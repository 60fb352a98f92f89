"""Guards against peaks that would give a plausible but wrong result."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import poisson

from scbridge._checks import InputError
from scbridge.pp._intervals import _keyed, overlap_matrix, parse_intervals

_SHIFTS = np.array([0, -20, -16, -12, -8, 8, 12, 16, 20]) * 1000
_PROMOTER = 100  # bases on each side of a gene start
_ENRICHED = 1.5  # real data give about 1 with the wrong build, and 4 or more with the right one
_MIN_EXPECTED = 20  # with fewer chance hits, enrichment cannot be told from noise
_MAX_PEAK_WIDTH = 2500  # wider features are bins
_MAX_TILE_WIDTH = 5000  # wider bins cannot tell a promoter from the nearest shift
_OPEN_TILES, _BY_CHANCE = 0.05, 1e-5


def _start_hits(opened: pd.DataFrame, starts: pd.DataFrame) -> np.ndarray:
    """Count by chromosome the genes that are open at their start, and at each shift from it.

    A position is open when it has over twice the mean coverage of the gene's positions.
    """
    opened, starts = _keyed(opened), _keyed(starts).drop_duplicates()
    hits = [np.zeros(len(_SHIFTS))]
    genes_on = starts.groupby("chrom").indices
    for chrom, rows in opened.groupby("chrom").indices.items():
        if chrom in genes_on:
            at = starts["start"].to_numpy()[genes_on[chrom], None] + _SHIFTS
            begun = np.sort(opened["start"].to_numpy()[rows]).searchsorted(at + _PROMOTER)
            ended = np.sort(opened["end"].to_numpy()[rows]).searchsorted(at - _PROMOTER, "right")
            coverage = begun - ended
            hits.append((coverage > 2 * coverage.mean(axis=1, keepdims=True)).sum(axis=0))
    return np.array(hits)


def _chance_hits(
    opened: pd.DataFrame, starts: pd.DataFrame, widest: int = _MAX_PEAK_WIDTH
) -> tuple[float, float] | None:
    """Count the open `starts` and the open positions beside them, if they are about as many.

    A ratio, unlike the plain share of starts in peaks, is the same for a subset of the peaks.
    Peaks that avoid gene starts were filtered with this very build, and pass.
    """
    if (opened["end"] - opened["start"]).median() > widest:
        return None
    hits = _start_hits(opened, starts)
    observed, expected = hits[:, 0], hits[:, 1:].mean(axis=1)
    if expected.sum() < _MIN_EXPECTED or observed.sum() < 0.4 * expected.sum():
        return None
    # Two builds agree on some chromosomes, which alone can lift the overall ratio.
    flat, judged = observed < _ENRICHED * expected, expected >= 1
    mostly_flat = expected[flat & judged].sum() > max(expected[judged].sum() / 2, _MIN_EXPECTED)
    if mostly_flat or observed.sum() < _ENRICHED * expected.sum():
        return observed.sum(), expected.sum()
    return None


def check_same_build(ours: pd.DataFrame, theirs: pd.DataFrame, *, what: str) -> None:
    """Raise when two sets of peaks fall on each other no more often than beside each other.

    Both ways must agree, since tiles that cover the whole genome fall everywhere alike.
    """

    def centres(peaks: pd.DataFrame) -> pd.DataFrame:
        return peaks.assign(start=(peaks["start"] + peaks["end"]) // 2)

    if (hits := _chance_hits(ours, centres(theirs))) and _chance_hits(theirs, centres(ours)):
        raise InputError(
            f"The peaks of {what} seem to be of another genome build than the reference's: they "
            f"cover {hits[0]:,.0f} of its peaks, against {hits[1]:,.0f} positions 8 to 20 kb "
            "away, where one build gives several times as many on every chromosome. Lift one set "
            "over to the other's build, or count the fragments again on that build."
        )


def _open_tiles(tiles: pd.DataFrame, counts: Any) -> pd.DataFrame:
    """Give the most open tiles, of those that more cells have than chance explains."""
    cells = counts.getnnz(axis=0)
    least = max(np.quantile(cells, 1 - _OPEN_TILES), poisson.isf(_BY_CHANCE, cells.mean()))
    return tiles[cells > least]


def _lack_promoters(tiles: pd.DataFrame, starts: pd.DataFrame) -> bool:
    """Tell whether the gaps between tiles fall on gene starts, as they do with the right build."""
    gaps = tiles.assign(start=tiles["end"], end=tiles["start"].shift(-1))
    hits = _start_hits(gaps[gaps["end"] > gaps["start"] + 1], starts).sum(axis=0)
    return bool(hits[0] > _ENRICHED * hits[1:].mean() + _MIN_EXPECTED)


def check_genome_build(
    opened: pd.DataFrame, starts: pd.DataFrame, *, what: str, counts: Any = None
) -> None:
    """Raise when peaks or fragments fall on gene `starts` no more often than beside them.

    Tiles lie side by side everywhere, so the open ones are judged, by the `counts` of some cells.
    The usual filter of tiles removes the most open, so gaps on gene starts clear a build too.
    """
    gaps = opened["start"].to_numpy()[1:] - opened["end"].to_numpy()[:-1]
    are_tiles = counts is not None and (abs(gaps) <= 1).sum() > len(gaps) / 2
    judged = _open_tiles(opened, counts) if are_tiles else opened
    hits = _chance_hits(judged, starts, _MAX_TILE_WIDTH)
    if hits and not (are_tiles and _lack_promoters(opened, starts)):
        raise InputError(
            f"The annotation seems to be of another genome build than {what}: {hits[0]:,.0f} gene "
            f"starts are accessible, against {hits[1]:,.0f} positions 8 to 20 kb away, where the "
            "right build gives several times as many on every chromosome. Use the genes of the "
            "build that the reads were aligned to (hg19 or hg38, mm10 or mm39). Removing the "
            "most open bins or peaks can have the same effect. So if the build is right, call "
            "scbridge.pp.gene_activity(..., check_build=False) and use its result."
        )


def _has_separate_blocks(seen: sparse.csr_matrix) -> bool:
    """Tell whether two groups of cells have no peak in common."""
    seen = seen[:, :: 1 + seen.nnz // 1_000_000]
    cells, peaks = seen.shape
    indptr = np.concatenate([seen.indptr, np.full(peaks, seen.nnz)])
    graph = sparse.csr_matrix((seen.data, seen.indices + cells, indptr), (cells + peaks,) * 2)
    block = connected_components(graph, directed=False)[1][:cells]
    return bool((np.bincount(block) >= 10).sum() > 1)


def _has_exclusive_twins(seen: sparse.csr_matrix, peaks: pd.DataFrame) -> bool:
    """Tell whether many peaks overlap another, yet hardly ever share a cell with it.

    This finds the joins in which a few peaks, equal by chance, connect the samples.
    """
    if len(peaks) > 50_000:  # a stretch of the genome is evidence enough
        kept = np.lexsort((peaks["start"], pd.factorize(peaks["chrom"])[0]))[:50_000]
        seen, peaks = seen[:, kept], peaks.iloc[kept]
    first, second = sparse.triu(overlap_matrix(peaks, peaks), k=1).nonzero()
    if len(np.union1d(first, second)) < 0.2 * len(peaks):
        return False
    step = 1 + len(first) // 20_000
    columns = seen.tocsc()
    a, b = columns[:, first[::step]], columns[:, second[::step]]
    expected = np.diff(a.indptr).astype(float) @ np.diff(b.indptr) / seen.shape[0]
    return bool(expected >= 50 and a.multiply(b).nnz < 0.1 * expected)


def check_not_outer_join(counts: sparse.csr_matrix, peak_names: Iterable[str], where: str) -> None:
    """Raise when `counts` (cells × peaks) joins samples that each have their own peaks."""
    rows = np.random.default_rng(0).permutation(counts.shape[0])[:2000]
    seen = sparse.csr_matrix(counts[np.sort(rows)] != 0)
    if _has_separate_blocks(seen) or _has_exclusive_twins(seen, parse_intervals(peak_names)):
        raise InputError(
            f"The peaks of {where} look like an outer join of samples that each have their own "
            "peaks, so the cells would group by sample and not by type. Count all samples on "
            "common intervals, with scbridge.io.read_study(folders)."
        )
