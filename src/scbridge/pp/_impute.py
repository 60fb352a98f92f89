"""scImpute (Li and Li 2018): replace likely dropouts with values borrowed from similar cells."""

import logging
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from scipy import sparse
from threadpoolctl import threadpool_limits

from scbridge._checks import InputError, show
from scbridge._matrices.feature_types import assay_columns
from scbridge.pp._dropout import PSEUDOCOUNT
from scbridge.pp._impute_clusters import principal_components, spectral_clusters, variable_genes
from scbridge.pp._impute_input import as_counts, as_totals, find_counts, label_codes
from scbridge.pp._impute_regression import Cluster

logger = logging.getLogger(__name__)


def impute(
    adata: AnnData,
    *,
    layer: str | None = None,
    labels_key: str | None = None,
    n_clusters: int = 13,
    threshold: float = 0.5,
    key_added: str = "imputed",
    n_jobs: int = -1,
    seed: int = 0,
) -> None:
    """Impute dropouts in scRNA-seq counts with scImpute, into a new layer.

    Within each cluster, a gamma-normal mixture per gene marks the entries that are likely
    dropouts. Each cell is then regressed on its cluster-mates over its other, trusted genes, and
    the weights predict its dropouts. Every other entry keeps its count exactly.

    Imputed values are borrowed from other cells, so do not test for differential expression on
    them.

    Parameters
    ----------
    adata
        Cells by genes, sparse or dense.
    layer
        The layer that holds the counts. By default they are looked for as in ``setup_mudata``:
        in ``X``, in layers such as ``"counts"``, and in ``raw``.
    labels_key
        A column of ``obs`` whose groups serve as the clusters. Cells without a label are
        clustered among themselves.
    n_clusters
        How many clusters to find among the cells without a label.
    threshold
        An entry is a dropout when its dropout probability exceeds this.
    key_added
        The layer to write.
    n_jobs
        Threads; -1 uses every core. The result does not depend on it.
    seed
        Fixes the clustering and, above 2,000 cells, the sample that it is fitted on.

    Returns
    -------
    Nothing. Writes ``adata.layers[key_added]``, a CSR matrix on the scale of the counts, and the
    settings in ``adata.uns["impute"][key_added]``.
    """
    if not isinstance(adata, AnnData):
        raise InputError(
            f"impute takes an AnnData, not {type(adata).__name__}. "
            "From a MuData, pass the RNA modality, as in mdata['rna']."
        )
    earlier = adata.uns.get("impute", {})
    if key_added == layer or (key_added in adata.layers and key_added not in earlier):
        raise InputError(
            f"Writing to layers[{key_added!r}] would overwrite your data. "
            "Choose another key_added, or delete that layer."
        )
    if labels_key is not None and labels_key not in adata.obs:
        raise InputError(
            f"obs has no column {labels_key!r}. Set labels_key to one of: {show(adata.obs)}."
        )
    source, counts, totals = find_counts(adata, layer)
    logger.info("Imputing the counts in %s.", source)
    genes = assay_columns(adata.var, "rna")
    imputed = impute_counts(
        counts if genes is None else counts[:, genes],
        totals=totals,
        labels=None if labels_key is None else adata.obs[labels_key],
        n_clusters=n_clusters,
        threshold=threshold,
        n_jobs=n_jobs,
        seed=seed,
    )
    if genes is not None:  # antibodies and peaks keep their counts
        others = np.setdiff1d(np.arange(adata.n_vars), genes)
        order = np.argsort(np.concatenate([genes, others]))
        imputed = sparse.hstack([imputed, counts[:, others]], "csr")[:, order].sorted_indices()
    adata.layers[key_added] = imputed
    settings = {"counts": source, "n_clusters": n_clusters, "threshold": threshold, "seed": seed}
    if labels_key is not None:
        settings["labels_key"] = labels_key
    adata.uns["impute"] = {**earlier, key_added: settings}


def impute_counts(
    counts: Any,
    *,
    totals: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    n_clusters: int = 13,
    threshold: float = 0.5,
    n_jobs: int = -1,
    seed: int = 0,
) -> sparse.csr_matrix:
    """Return a copy of a count matrix with its dropouts imputed.

    Parameters
    ----------
    counts
        Cells by genes, sparse or dense.
    totals
        Each cell's total over all its genes, for when `counts` holds only some of them.
    labels
        Each cell's cluster. Missing, blank and "unknown" labels mean that it has none.
    n_clusters, threshold, n_jobs, seed
        As for :func:`impute`.

    Returns
    -------
    The imputed counts: float32, or float64 where that is needed to keep the input exact.
    """
    _check_settings(n_clusters=n_clusters, threshold=threshold, n_jobs=n_jobs, seed=seed)
    counts = as_counts(counts, "The matrix")
    totals = as_totals(totals, counts)
    codes = label_codes(labels, counts.shape[0])

    values = counts.astype(np.float64)
    values.data *= 1e6 / PSEUDOCOUNT / np.repeat(totals, np.diff(values.indptr))
    values.data = np.log1p(values.data) / np.log(10)

    order, parts = [], []
    untouched = np.ones(counts.shape[0], bool)
    # BLAS rounds differently with each number of threads, and ours would compete with it.
    with threadpool_limits(1), Parallel(n_jobs, require="sharedmem") as parallel:
        for cells, scores in _clusters(values, codes, n_clusters, np.random.default_rng(seed)):
            cluster = Cluster.fit(values[cells], scores)
            if cluster is None:
                continue
            parts += parallel(
                delayed(cluster.impute)(rows, counts[cells[rows]], totals[cells[rows]], threshold)
                for rows in cluster.blocks(counts.shape[1])
            )
            order.append(cells)
            untouched[cells] = False
    if untouched.any():
        logger.log(
            logging.WARNING if untouched.all() else logging.INFO,
            "%d of %d cells were not imputed: they are empty, outliers, or in clusters with too "
            "few cells or expressed genes.",
            untouched.sum(),
            len(untouched),
        )
    order.append(np.flatnonzero(untouched))
    stacked = sparse.vstack([*parts, counts[untouched]], format="csr")
    parts.clear()  # Otherwise three copies of the result would exist at once.
    return stacked[np.argsort(np.concatenate(order))]


def _clusters(
    values: sparse.csr_matrix, codes: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the cells of each cluster, and their principal-component scores."""
    genes = variable_genes(values)
    has_counts = np.diff(values.indptr) > 0
    for code in pd.unique(codes):
        cells = np.flatnonzero((codes == code) & has_counts)
        if len(cells) < 2:
            continue
        at_least = max(3, n_clusters if code < 0 else int(codes.max()) + 1)
        scores = principal_components(values[cells][:, genes], at_least=at_least, rng=rng)
        if code >= 0:
            yield cells, scores
            continue
        clusters = spectral_clusters(scores, n_clusters=n_clusters, rng=rng)
        for cluster in range(clusters.max() + 1):
            yield cells[clusters == cluster], scores[clusters == cluster]


def _check_settings(
    *, n_clusters: object, threshold: object, n_jobs: object, seed: object
) -> None:
    if not isinstance(n_clusters, Integral) or int(n_clusters) < 1:
        raise InputError(f"n_clusters must be a whole number from 1 up, not {n_clusters!r}.")
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise InputError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
