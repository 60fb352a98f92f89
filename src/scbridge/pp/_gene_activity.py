"""Gene activity: accessibility summed over each gene's body and promoter."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge.io._annotation import Annotation
from scbridge.pp._intervals import check_chromosomes, overlap_matrix, parse_intervals
from scbridge.pp._peak_checks import check_genome_build, check_not_outer_join
from scbridge.pp._gene_windows import MAX_LENGTH, UPSTREAM, GeneWindows, gene_windows

__all__ = ["check_not_outer_join", "peak_gene_matrix"]


def _link(
    peaks: pd.DataFrame, genes: GeneWindows, *, check_build: bool
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    check_chromosomes(peaks["chrom"], genes.windows["chrom"], of="the peaks", to="the annotation")
    if check_build:
        check_genome_build(peaks, genes.starts, what="the peaks")
    rows, windows = overlap_matrix(peaks, genes.windows).nonzero()
    pairs = rows, genes.windows["gene"].to_numpy()[windows]
    links = sparse.csr_matrix((np.ones(len(rows), bool), pairs), (len(peaks), len(genes.var)))
    linked = np.unique(links.indices)
    return links[:, linked].astype(np.float32), genes.var.iloc[linked].copy()


def peak_gene_matrix(
    peak_names: Iterable[str], annotation: Annotation
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """Give the peaks × genes matrix that turns peak counts into gene activity, and its genes.

    Genes that no peak overlaps are left out: they were not measured.
    """
    genes = gene_windows(annotation, upstream=UPSTREAM, max_length=MAX_LENGTH)
    return _link(parse_intervals(peak_names), genes, check_build=True)
