"""Small pieces of linear algebra on sparse counts and dense scores."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

TINY = 1e-8
_BLOCK = 2**20


def with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """Give a matrix with the same stored positions and new values."""
    values = values.astype(np.float32, copy=False)
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


def row_blocks(matrix: Any, least: int = 0) -> Iterator[tuple[slice, Any]]:
    """Give the rows of a CSR matrix in blocks of about a million values, or of the `least`.

    What is computed from a block fits the cache, and needs no fresh memory. An array is one block.
    """
    if not sparse.issparse(matrix) or matrix.nnz <= (size := max(_BLOCK, least)):
        yield slice(None), matrix
        return
    edges = matrix.indptr.searchsorted(np.arange(0, matrix.nnz, size))
    for first, last in pairwise(np.unique([*edges, matrix.shape[0]])):
        starts = matrix.indptr[first : last + 1]
        stored = slice(starts[0], starts[-1])
        parts = matrix.data[stored], matrix.indices[stored], starts - starts[0]
        yield slice(first, last), sparse.csr_matrix(parts, (last - first, matrix.shape[1]))


def scale_rows(matrix: sparse.csr_matrix, factors: np.ndarray) -> sparse.csr_matrix:
    """Multiply each row by its factor."""
    values = np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    return with_values(matrix, np.multiply(values, matrix.data, out=values, casting="same_kind"))


def scale_columns(matrix: sparse.csr_matrix, factors: np.ndarray) -> sparse.csr_matrix:
    """Multiply each column by its factor."""
    values = factors.astype(np.float32)[matrix.indices]
    return with_values(matrix, np.multiply(values, matrix.data, out=values, casting="same_kind"))


def log_normalize(
    counts: sparse.csr_matrix, totals: np.ndarray, target: Any = 1e4
) -> sparse.csr_matrix:
    """Scale each cell's `totals` to `target`, and take log(1 + x)."""
    scaled = scale_rows(counts, target / np.where(totals > 0, totals, 1))
    np.log1p(scaled.data, out=scaled.data)
    return scaled


def squared(values: Any) -> Any:
    """Square sparse or dense values."""
    return with_values(values, values.data**2) if sparse.issparse(values) else values**2


def unit_rows(rows: Any) -> Any:
    """Scale each row to length one, leaving a row of zeros as it is."""
    factors = 1 / (row_norms(rows) + TINY)
    return scale_rows(rows, factors) if sparse.issparse(rows) else rows * factors[:, None]


def one_hot(codes: np.ndarray, n: int) -> np.ndarray:
    """Give cells × `n` indicators; a negative code gives a row of zeros."""
    return (codes[:, None] == np.arange(n)).astype(np.float32)


def averaging(codes: np.ndarray, n: int = 0) -> sparse.csr_matrix:
    """Give groups × cells weights that take each group's mean. A negative code is in none."""
    cells = np.flatnonzero(codes >= 0)
    sizes = np.bincount(codes[cells], minlength=n)
    shares = (1 / sizes[codes[cells]]).astype(np.float32)
    return sparse.csr_matrix((shares, (codes[cells], cells)), (len(sizes), len(codes)))


def less_means(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Take from each point the mean of its group."""
    return points - (averaging(codes) @ points)[codes]


def ridge(predictors: np.ndarray, targets: np.ndarray, penalty: float = 1e-6) -> np.ndarray:
    """Regress without an intercept; `penalty` is relative to the predictors' mean square."""
    gram = (predictors.T @ predictors).astype(np.float64)
    gram += (penalty * np.trace(gram) / len(gram) + TINY) * np.eye(len(gram))
    return np.linalg.solve(gram, predictors.T @ targets).astype(np.float32)


def principal_axes(scores: np.ndarray, n: int) -> np.ndarray:
    """Give the columns × `n` directions along which `scores` vary most."""
    centred = (scores - scores.mean(axis=0)).astype(np.float64)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :n].astype(np.float32)


def matrix_power(covariance: np.ndarray, power: float, floor: float = 0.0) -> np.ndarray:
    """Raise a symmetric matrix to a power, after lifting its eigenvalues to at least `floor`."""
    values, vectors = np.linalg.eigh(covariance.astype(np.float64))
    return ((vectors * np.maximum(values, floor) ** power) @ vectors.T).astype(np.float32)


def weighted_means(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the mean point under each column of cells × groups `weights`."""
    return weights.T @ points / (weights.sum(axis=0)[:, None] + TINY)


def best_rotation(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Give the map that turns `points` toward their `targets` while keeping their distances."""
    centred = targets - targets.mean(axis=0)
    left, _, right = np.linalg.svd(points.T @ centred, full_matrices=False)
    return left @ right


def nonnegative_usage(values: np.ndarray, factors: np.ndarray, n_updates: int) -> np.ndarray:
    """Solve values ≈ usage @ factors by multiplicative updates. Saved models rely on each one."""
    wanted, overlaps = values @ factors.T, factors @ factors.T
    usage = np.ones_like(wanted)
    for _ in range(n_updates):
        usage *= wanted / np.maximum(usage @ overlaps, np.finfo(np.float32).tiny)
    return usage
