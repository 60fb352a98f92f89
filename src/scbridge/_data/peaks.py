"""Matching peaks: to genes through an annotation, and to a reference's peaks by overlap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._data.genes import GeneMap, Genes, are_donor_peaks, feature_names
from scbridge._matrices.matrix import Matrix
from scbridge.pp._gene_activity import peak_gene_matrix
from scbridge.pp._intervals import (
    check_chromosomes,
    interval_names,
    merge_intervals,
    overlap_matrix,
    parse_intervals,
)
from scbridge.pp._peak_checks import check_not_outer_join, check_same_build

_MIN_OVERLAPS = 100
_OUTER_JOIN_CELLS = 2_000


def peak_names(matrix: Matrix, scale: str = "counts") -> pd.Index:
    """Name the peaks of a matrix, refusing one whose values cannot be summed or compared."""
    matrix.require_counts(scale)
    names = feature_names(matrix.var, matrix.modality)
    check_not_outer_join(matrix.probe(_OUTER_JOIN_CELLS), names, f"modality {matrix.modality!r}")
    return names


def _as_map(names: pd.Index, links: sparse.csr_matrix) -> GeneMap:
    rows, columns = links.tocoo().row, links.tocoo().col
    table = pd.DataFrame({"peak": names[rows], "gene": columns})
    table = table[~are_donor_peaks(names)[rows]].drop_duplicates()
    return GeneMap(None, list(table["peak"]), table["gene"].to_numpy())


def map_to_genes(
    matrix: Matrix, scale: str, genes: Genes, annotation: Any, orthologs: Any
) -> GeneMap:
    """Map peaks to the model's genes, through the genes of an annotation."""
    names, name = peak_names(matrix, scale), matrix.modality
    if annotation is None:
        raise InputError(
            f"Modality {name!r} holds peaks such as {show(names[:1])}, where genes are needed. "
            "Pass gene coordinates (GTF, GFF3 or BED) as `annotation`, or make gene activities "
            "with `scbridge.pp.gene_activity`."
        )
    links, var = peak_gene_matrix(names, annotation, matrix.probe())
    matched = genes.match(var, name, orthologs)
    to_genes = matched.matrix(feature_names(var, name, matched.column), len(genes.names))
    return _as_map(names, links @ to_genes)


def _overlaps(names: pd.Index, name: str, theirs: pd.DataFrame) -> sparse.csr_matrix:
    """Mark the pairs of peaks that overlap, refusing those of another genome."""
    ours, what = parse_intervals(names), f"modality {name!r}"
    check_chromosomes(ours["chrom"], theirs["chrom"], of=what, to="the reference")
    check_same_build(ours, theirs, what=what)
    links = overlap_matrix(ours, theirs)
    if links.nnz < _MIN_OVERLAPS:
        raise InputError(
            f"Only {links.nnz} peaks of {what} overlap the reference's, and at least "
            f"{_MIN_OVERLAPS} are needed. Check that both are of one genome build, and keep more "
            "peaks in both."
        )
    return links


def map_to_peaks(names: pd.Index, name: str, genes: Genes) -> GeneMap:
    """Count each peak toward the reference's peaks that it overlaps."""
    return _as_map(names, _overlaps(names, name, parse_intervals(genes.names[: genes.n_peaks])))


def shared_peaks(peaks: dict[str, pd.Index]) -> tuple[Genes, list[GeneMap]]:
    """List the peaks of one reference, or the merged peaks of several, and map each to them."""
    first, *others = peaks
    tables = {name: parse_intervals(names) for name, names in peaks.items()}
    for name in others:
        _overlaps(peaks[name], name, tables[first])
    if others:
        merged = merge_intervals(pd.concat(tables.values()))
        names = list(interval_names(merged))
        maps = [_as_map(peaks[name], overlap_matrix(tables[name], merged)) for name in peaks]
    else:
        names = list(peaks[first].unique())
        maps = [GeneMap(None, names, np.arange(len(names)))]
    return Genes(names, names, np.arange(len(names)), len(names)), maps


def with_genes(genes: Genes, annotation: Any, needed_by: Sequence[str]) -> Genes:
    """Add to a reference's peaks the genes that they lie in, if a modality of genes needs them."""
    if not needed_by or len(genes.names) > genes.n_peaks:
        return genes
    if annotation is None:
        raise InputError(
            f"The reference holds peaks, and {show(needed_by)} holds genes. Pass gene coordinates "
            "of the reference's genome (GTF, GFF3 or BED) as `annotation`. For ATAC, set `query` "
            "to the peaks themselves, which need none."
        )
    links, var = peak_gene_matrix(genes.names, annotation)
    own, gene_map = Genes.of_reference(var, "")
    links = links @ gene_map.matrix(feature_names(var, "", gene_map.column), len(own.names))
    return replace(
        genes,
        names=genes.names + own.names,
        aliases=genes.aliases + own.aliases,
        alias_genes=np.r_[genes.alias_genes, own.alias_genes + genes.n_peaks],
        peak_genes=np.array(links.nonzero()),
    )
