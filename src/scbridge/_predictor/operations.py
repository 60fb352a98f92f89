"""What each kind of step computes.

This module is part of the saved format. An operation may be added, but never changed or removed.
Every value is a matrix with a row for each cell, or one that broadcasts against such a matrix, and
no row of a result depends on another cell's row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.neighbors import NearestNeighbors

from scbridge._tensors import product

Matrix = Any  # a NumPy array or a CSR matrix


def _with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


def _dense(x: Matrix) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def _elementwise(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda *matrices: function(*map(_dense, matrices))


def _multiply(x: Matrix, y: Matrix) -> Matrix:
    """Multiply. A sparse `x` stays sparse if `y` is a row or a column."""
    y = _dense(y)
    if sparse.issparse(x) and y.shape == (1, x.shape[1]):
        return _with_values(x, x.data * y[0, x.indices])
    if sparse.issparse(x) and y.shape[1] == 1:
        factors = np.broadcast_to(y[:, 0], x.shape[0])
        return _with_values(x, x.data * np.repeat(factors, np.diff(x.indptr)))
    return _dense(x) * y


def _log1p(x: Matrix) -> Matrix:
    return _with_values(x, np.log1p(x.data)) if sparse.issparse(x) else np.log1p(x)


def _row_sum(x: Matrix) -> np.ndarray:
    return x @ np.ones((x.shape[1], 1), dtype=np.float32)


def _row_norm(x: Matrix) -> np.ndarray:
    return np.sqrt(_row_sum(_with_values(x, x.data**2) if sparse.issparse(x) else x**2))


def _top(x: np.ndarray) -> np.ndarray:
    return (x.argmax(axis=1)[:, None] == np.arange(x.shape[1])).astype(np.float32)


def _join(*parts: Matrix) -> np.ndarray:
    n = max(part.shape[0] for part in parts)
    return np.hstack([np.broadcast_to(_dense(p), (n, p.shape[1])) for p in parts])


def _neighbours(points: Matrix, stored: np.ndarray, radii: np.ndarray, k: np.ndarray) -> Matrix:
    """Link each point to those of its `k` nearest `stored` points whose radius it lies within.

    A point that is itself stored, up to rounding, is not linked to itself.
    """
    points, n = _dense(points), int(k.item())
    search = NearestNeighbors(n_neighbors=min(n + 1, len(stored)), algorithm="brute")
    distances, columns = search.fit(stored).kneighbors(points)
    ranks = np.arange(columns.shape[1]) - (distances[:, :1] <= 1e-4 * _row_norm(points))
    kept = (ranks >= 0) & (ranks < n) & (distances <= radii[0, columns])
    starts = np.r_[0, np.cumsum(kept.sum(axis=1))]
    ones = np.ones(starts[-1], dtype=np.float32)
    return sparse.csr_matrix((ones, columns[kept], starts), (len(points), len(stored)))


def _factorize(x: Matrix, factors: np.ndarray, n_updates: np.ndarray) -> np.ndarray:
    """Solve x ≈ usage @ factors for a non-negative usage, by multiplicative updates."""
    wanted, overlaps = _dense(x) @ factors.T, factors @ factors.T
    usage = np.ones_like(wanted)
    for _ in range(int(n_updates.item())):
        usage *= wanted / np.maximum(usage @ overlaps, np.finfo(np.float32).tiny)
    return usage


OPERATIONS: dict[str, Callable[..., Matrix]] = {
    "add": _elementwise(np.add),
    "subtract": _elementwise(np.subtract),
    "multiply": _multiply,
    "divide": _elementwise(np.divide),
    "power": _elementwise(np.power),
    "remainder": _elementwise(np.remainder),
    "maximum": _elementwise(np.maximum),
    "minimum": _elementwise(np.minimum),
    "greater": _elementwise(lambda x, y: (x > y).astype(np.float32)),
    "log": _elementwise(np.log),
    "log1p": _log1p,
    "sigmoid": _elementwise(special.expit),
    "matmul": product,
    "sum": _row_sum,
    "norm": _row_norm,
    "max": _elementwise(lambda x: x.max(axis=1, keepdims=True)),
    "top": _elementwise(_top),
    "softmax": _elementwise(lambda x: special.softmax(x, axis=1)),
    "join": _join,
    "take": lambda x, columns: x[:, columns[0]],
    "neighbours": _neighbours,
    "factorize": _factorize,
}
