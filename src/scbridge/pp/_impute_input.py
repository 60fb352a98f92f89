"""Find and check what imputation reads: counts, totals and labels."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from numpy.typing import ArrayLike
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._matrices.matrix import find_matrix

_NO_LABEL = ("", "nan", "unknown")


def as_counts(matrix: Any, where: str) -> sparse.csr_matrix:
    """Return a canonical CSR copy of `matrix`, in the narrowest float type that is exact."""
    counts = _as_csr(matrix, where)
    if (counts.data < 0).any():
        raise InputError(f"{where} has negative values, so it is not counts. Pass the raw counts.")
    return counts


def find_counts(adata: AnnData, layer: str | None) -> tuple[str, sparse.csr_matrix, np.ndarray]:
    """Return where the counts are, their values for ``adata.var_names``, and the cells' totals."""
    matrix = find_matrix(adata, "rna", "rna", layer)
    name = matrix.location.removeprefix("layers/")
    where = name if name == matrix.location else f"layers[{name!r}]"
    if matrix.scale(None) != "counts":
        raise InputError(
            f"Found no counts in {where}: imputation cannot use log-normalised values. Put the "
            "raw counts in a layer, and name it with layer=."
        )
    counts = as_counts(matrix.stored, where)  # `rows` would round them to float32
    totals = _row_sums(counts if matrix.columns is None else counts[:, matrix.columns])
    if where == "raw" and not adata.raw.var_names.equals(adata.var_names):
        names = adata.raw.var_names
        unmatched = adata.var_names.difference(names.drop_duplicates(keep=False))
        if len(unmatched):
            raise InputError(
                f"The counts are in raw, where {show(unmatched)} are missing or repeated. "
                "Impute adata.raw.to_adata() instead."
            )
        counts = counts[:, names.get_indexer_for(adata.var_names)]
    return where, counts, totals


def as_totals(totals: ArrayLike | None, counts: sparse.csr_matrix) -> np.ndarray:
    """Return each cell's total: the one given, or else its sum in `counts`."""
    sums = _row_sums(counts)
    if totals is None:
        return sums
    given = np.asarray(totals, dtype=np.float64).ravel()
    if len(given) != len(sums):
        raise InputError(f"Got {len(given):,} totals for {len(sums):,} cells. Pass one per cell.")
    if not (np.isfinite(given) & (given >= sums * (1 - 1e-3))).all():
        raise InputError(
            "Some totals are not finite, or are below the cell's sum over the genes passed. "
            "Pass each cell's total count over all its genes, in the order of the rows."
        )
    return given


def label_codes(labels: ArrayLike | None, n_cells: int) -> np.ndarray:
    """Return a number for each cell's label, or -1 where it has none."""
    if labels is None:
        return np.full(n_cells, -1)
    array = np.asarray(labels, dtype=object)
    if array.shape != (n_cells,):
        raise InputError(
            f"Got labels of shape {array.shape} for {n_cells:,} cells. Pass one per cell."
        )
    names = pd.Series(array).astype("string").str.strip()
    return pd.factorize(names.mask(names.str.lower().isin(_NO_LABEL)))[0]


def _as_csr(matrix: Any, where: str) -> sparse.csr_matrix:
    if isinstance(matrix, CSRDataset | CSCDataset):
        matrix = matrix.to_memory()
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
        if matrix.dtype == np.float16:  # SciPy has no sparse float16.
            matrix = matrix.astype(np.float32)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"{where} has shape {matrix.shape}. Pass cells by genes, with at least one of each."
        )
    counts = sparse.csr_matrix(matrix, dtype=np.float64, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    if not np.isfinite(counts.data).all():
        raise InputError(f"{where} has NaN or infinite values. Pass the raw counts.")
    narrow = counts.astype(np.float32)
    return narrow if np.array_equal(narrow.data, counts.data) else counts


def _row_sums(counts: sparse.csr_matrix) -> np.ndarray:
    return counts @ np.ones(counts.shape[1])
