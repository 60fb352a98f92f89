"""The first two published stages: variable genes, and scImpute on the reference."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._moments import column_moments
from scbridge.pp._impute import impute_counts

N_VARIABLE_GENES = 2_000
_THRESHOLD, _CLUSTERS = 0.6, 13


def can_impute(source: Source) -> bool:
    """Tell whether a modality holds RNA counts, and is only one."""
    return source.assay == "rna" and source.scale == "counts" and not source.parts


def variable_genes(logged: sparse.csr_matrix) -> np.ndarray:
    """List the genes most dispersed for their mean, or all that vary if they are few."""
    varying = np.flatnonzero(column_moments(logged)[1] > 0)
    if len(varying) <= N_VARIABLE_GENES:
        return varying
    from scanpy.preprocessing import highly_variable_genes  # takes a second to import

    found = highly_variable_genes(
        AnnData(logged[:, varying]), n_top_genes=N_VARIABLE_GENES, inplace=False
    )
    return varying[found["highly_variable"].to_numpy()]


def imputed_genes(counts: Counts, genes: np.ndarray, seed: int) -> sparse.csr_matrix:
    """Give the counts of some `genes`, with dropouts filled in from the other cells given."""
    return impute_counts(
        counts.genes[:, genes],
        totals=counts.totals,
        n_clusters=_CLUSTERS,
        threshold=_THRESHOLD,
        seed=seed,
    )
