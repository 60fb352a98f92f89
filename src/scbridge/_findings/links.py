"""Correlating peaks with nearby genes, against peaks that cannot regulate them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.cluster import KMeans

from scbridge._checks import InputError, show
from scbridge._findings.peaks import Peaks
from scbridge._formats.annotation import Annotation
from scbridge._linalg import TINY, averaging, unit_rows
from scbridge.pp._gene_windows import gene_windows
from scbridge.pp._intervals import check_chromosomes, chromosome_key, overlap_matrix
from scbridge.pp._peak_checks import check_genome_build

#: A group has about this many cells or more, and there are this few groups and at most so many.
_GROUP_CELLS, _GROUPS = 60, (10, 100)
_CUTS = 3
MIN_CELLS, _MAX_CELLS = 300, 50_000
#: The peaks are cut into so many bins by their counts, and each gives so many to the background.
_BINS, _BACKGROUND = 10, 200
_MIN_COUNTS = 15


@dataclass(frozen=True)
class LikeCells:
    """Some rows of a query, and the groups × rows weights that take each group's mean."""

    rows: np.ndarray
    members: sparse.csr_matrix


def like_cells(structure: np.ndarray, usable: np.ndarray) -> LikeCells:
    """Cut the `usable` cells into groups, several times, lest the links rest on one cut."""
    rows = np.flatnonzero(usable)
    if len(rows) < MIN_CELLS:
        raise InputError(
            f"Only {len(rows)} cells have a type, and links need at least {MIN_CELLS}. Label more "
            "samples together."
        )
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_CELLS])
    n = int(np.clip(len(rows) // _GROUP_CELLS, *_GROUPS))
    cuts = (KMeans(n, n_init=1, random_state=i).fit_predict(structure[rows]) for i in range(_CUTS))
    members = sparse.vstack([*map(averaging, cuts)], format="csr")
    return LikeCells(rows, members[members.getnnz(axis=1) >= _GROUP_CELLS / 6])


def gene_starts(annotation: Annotation, peaks: pd.DataFrame) -> pd.DataFrame:
    """Give the start of each `gene`, refusing an annotation of another genome than the `peaks`."""
    genes = gene_windows(annotation, biotypes=None)
    check_chromosomes(peaks["chrom"], genes.starts["chrom"], of="the peaks", to="the annotation")
    check_genome_build(peaks, gene_windows(annotation).starts, what="the peaks")
    return genes.starts.assign(gene=genes.var.index[genes.windows["gene"]])


def _standardised(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Give rows whose products are the correlations of the columns, over groups of `sizes`."""
    weights = np.sqrt(sizes) / np.sqrt(sizes).sum()
    return unit_rows(((values - weights @ values) * np.sqrt(weights)[:, None]).T.astype("f4"))


def _p_values(
    pairs: pd.DataFrame, genes: np.ndarray, peaks: np.ndarray, of_peaks: pd.DataFrame
) -> np.ndarray:
    """Rank each pair among those of a gene and a like peak on another chromosome.

    Correlations are first standardised for each gene, since some genes correlate with many peaks.
    """
    p_values, rng = np.ones(len(pairs)), np.random.default_rng(0)
    for level, own in pairs.groupby("bin"):
        drawn = rng.permutation(np.flatnonzero(of_peaks["bin"] == level))[:_BACKGROUND]
        asked = own.drop_duplicates("gene")
        far = asked["chrom"].to_numpy()[:, None] != of_peaks["chrom"].to_numpy()[drawn]
        null = np.ma.masked_array(np.arctanh(0.999 * genes[asked["gene"]] @ peaks[drawn].T), ~far)
        centre, spread = null.mean(axis=1).filled(1), null.std(axis=1).filled(1) + TINY
        pooled = np.sort(((null - centre[:, None]) / spread[:, None]).compressed())
        rows = pd.Index(asked["gene"]).get_indexer(own["gene"])
        scores = (np.arctanh(0.999 * own["correlation"]) - centre[rows]) / spread[rows]
        p_values[own.index] = 1 - np.searchsorted(pooled, scores) / (len(pooled) + 1)
    return p_values


def link(
    peaks: Peaks, groups: LikeCells, expression: pd.DataFrame, starts: pd.DataFrame, reach: int
) -> pd.DataFrame:
    """Link the `peaks` to those genes of groups × genes `expression` that start within `reach`."""
    counts, sizes = peaks.sums(groups.rows, groups.members).toarray(), groups.members.getnnz(1)
    totals, kept = counts.sum(axis=1), np.flatnonzero(counts.sum(axis=0) >= _CUTS * _MIN_COUNTS)
    access = _standardised(
        np.log1p(counts[:, kept] * (np.median(totals) / totals)[:, None]), sizes
    )
    of_peaks = peaks.intervals.iloc[kept].reset_index(drop=True)
    centres = (of_peaks["start"] + of_peaks["end"]) // 2
    ranks = stats.rankdata(counts[:, kept].sum(axis=0), "ordinal") - 1
    of_peaks = of_peaks.assign(chrom=of_peaks["chrom"].map(chromosome_key))
    of_peaks = of_peaks.assign(start=centres, end=centres + 1, bin=ranks * _BINS // len(kept))

    expression = expression.loc[:, expression.std() > 0]
    if not (named := starts["gene"].isin(expression.columns)).any():
        raise InputError(
            f"The annotation's genes ({show(starts['gene'][:3])}) are not those of the RNA "
            f"({show(expression.columns[:3])}). Links need both of one species, named by symbol."
        )
    starts, levels = starts[named], _standardised(expression.to_numpy(), sizes)
    windows = starts.assign(start=starts["start"] - reach, end=starts["end"] + reach)
    peak, locus = overlap_matrix(of_peaks, windows).nonzero()
    gene = expression.columns.get_indexer(starts["gene"])[locus]
    pairs = of_peaks.iloc[peak].assign(peak=peak, gene=gene, at=starts["start"].to_numpy()[locus])
    pairs = pairs.assign(distance=(pairs["start"] - pairs["at"]).abs()).sort_values("distance")
    pairs = pairs.drop_duplicates(["peak", "gene"]).reset_index(drop=True)
    parts = np.array_split(pairs[["peak", "gene"]].to_numpy(), 1 + len(pairs) // _MAX_CELLS)
    pairs["correlation"] = np.concatenate(
        [np.vecdot(access[p[:, 0]], levels[p[:, 1]]) for p in parts]
    )
    p_values = _p_values(pairs, levels, access, of_peaks)
    table = pd.DataFrame(
        {
            "peak": peaks.names[kept[pairs["peak"]]],
            "gene": expression.columns[pairs["gene"]],
            "gene_start": pairs["at"],
            "distance": pairs["distance"],
            "correlation": pairs["correlation"],
            "p_value": p_values,
            "q_value": stats.false_discovery_control(p_values),
        }
    )
    return table.sort_values("correlation", ascending=False, ignore_index=True)
