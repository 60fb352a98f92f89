"""Gene activity: accessibility summed over each gene's body and promoter."""

from collections.abc import Collection, Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._formats.annotation import Annotation
from scbridge._formats.fragments import is_fragments
from scbridge._formats.read import read
from scbridge._formats.text import FilePath
from scbridge._matrices.feature_types import assay_columns
from scbridge._matrices.matrix import Matrix, find_matrix
from scbridge.pp._fragment_cells import Barcodes
from scbridge.pp._fragment_counts import MIN_FRAGMENTS, count_fragments
from scbridge.pp._gene_windows import (
    BIOTYPES,
    MAX_LENGTH,
    UPSTREAM,
    GeneWindows,
    activity,
    gene_windows,
)
from scbridge.pp._intervals import (
    are_intervals,
    check_chromosomes,
    overlap_matrix,
    parse_intervals,
)
from scbridge.pp._peak_checks import check_genome_build, check_not_outer_join


def _link(
    peaks: pd.DataFrame, genes: GeneWindows, counts: Any, *, check_build: bool = True
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    check_chromosomes(peaks["chrom"], genes.windows["chrom"], of="the peaks", to="the annotation")
    if check_build:
        check_genome_build(peaks, genes.starts, what="the peaks", counts=counts)
    rows, windows = overlap_matrix(peaks, genes.windows).nonzero()
    pairs = rows, genes.windows["gene"].to_numpy()[windows]
    links = sparse.csr_matrix((np.ones(len(rows), bool), pairs), (len(peaks), len(genes.var)))
    linked = np.unique(links.indices)
    if not len(linked):
        raise InputError(
            "No peak overlaps a gene of the annotation. Use a whole annotation of the genome "
            "that the reads were aligned to."
        )
    return links[:, linked].astype(np.float32), genes.var.iloc[linked].copy()


def peak_gene_matrix(
    peak_names: Iterable[str], annotation: Annotation, counts: sparse.csr_matrix | None = None
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """Give the peaks × genes matrix that turns peak counts into gene activity, and its genes.

    Genes that no peak overlaps are left out: they were not measured. The `counts` of some cells
    let the genome build of tiles be checked too.
    """
    genes = gene_windows(annotation, upstream=UPSTREAM, max_length=MAX_LENGTH)
    return _link(parse_intervals(peak_names), genes, counts)


def _has_peaks(adata: AnnData) -> bool:
    columns = assay_columns(adata.var, "atac")
    return are_intervals(adata.var_names if columns is None else adata.var_names[columns])


def _peak_counts(data: AnnData | MuData, layer: str | None) -> Matrix:
    """Find the counts of the peaks, as setup does."""
    parts = data.mod if isinstance(data, MuData) else {"peaks": data}
    names = [name for name, part in parts.items() if _has_peaks(part)]
    if len(names) != 1:
        held = "; ".join(show(part.var_names[:3]) for part in parts.values())
        raise InputError(
            "Gene activity needs one matrix of peaks, named like 'chr1:100-200', but the features "
            f"are {held}. Pass the peak matrix, or a fragment file."
        )
    matrix = find_matrix(parts[names[0]], names[0], "atac", layer)
    matrix.require_counts()
    return matrix


def gene_activity(
    peaks_or_fragments: AnnData | MuData | FilePath,
    annotation: Annotation,
    *,
    layer: str | None = None,
    upstream: int = UPSTREAM,
    max_length: int | None = MAX_LENGTH,
    biotypes: Collection[str] | None = BIOTYPES,
    barcodes: Barcodes | None = None,
    min_fragments: int = MIN_FRAGMENTS,
    check_build: bool = True,
    progress: bool = True,
) -> AnnData:
    """Sum accessibility over each gene's body and promoter.

    The defaults are Signac's, except that a gene over 500 kb is shortened and not dropped.
    To get the peak or tile matrix from the same pass, use :func:`count_fragments`.

    Parameters
    ----------
    peaks_or_fragments
        A fragment file, or a matrix of peaks, in memory or as a path.
    annotation
        Gene coordinates, as for :func:`scbridge.io.read_annotation`.
    layer
        The layer with the peaks' counts. By default they are looked for as in `setup_mudata`:
        in `X`, in layers such as `"counts"`, and in `raw`.
    upstream
        Bases before the gene's start, by strand, that count towards it.
    max_length
        Only this many bases of a gene count, from its start; `None` for all.
    biotypes
        The gene types to keep, if the annotation gives types; `None` for all.
    barcodes, min_fragments, progress
        For fragments, as in :func:`count_fragments`.
    check_build
        Refuse an annotation whose gene starts are no more accessible than their surroundings.

    Returns
    -------
    Cells × genes, sparse, with genes by symbol and their IDs in `var["gene_ids"]` where known.
    From peaks, `obs` is copied, and genes that no peak overlaps are left out.
    `uns["gene_activity"]` marks the result, so that it is never taken for RNA.
    """
    data = peaks_or_fragments
    if isinstance(data, str | PathLike) and is_fragments(data):
        if layer is not None:
            raise InputError(f"`layer` is for a peak matrix, but {data} holds fragments. Omit it.")
        return count_fragments(
            data,
            annotation,
            tile_size=None,
            barcodes=barcodes,
            min_fragments=min_fragments,
            upstream=upstream,
            max_length=max_length,
            biotypes=biotypes,
            check_build=check_build,
            progress=progress,
        )["atac"]
    if barcodes is not None:
        raise InputError("`barcodes` is for fragments. To choose cells, subset the peak matrix.")
    peaks = _peak_counts(read(data) if isinstance(data, str | PathLike) else data, layer)
    genes = gene_windows(annotation, upstream=upstream, max_length=max_length, biotypes=biotypes)
    intervals = parse_intervals(peaks.var.index)
    links, var = _link(intervals, genes, peaks.probe(), check_build=check_build)
    counts = peaks.rows(np.arange(peaks.adata.n_obs))
    check_not_outer_join(counts, peaks.var.index, "this matrix")
    return activity((counts @ links).sorted_indices(), peaks.adata.obs, var, source="peaks")
