"""What each kind of step computes.

This module is part of the saved format. No operation may ever change.
Every value is a matrix with a row for each cell, or one that broadcasts against such a matrix, and
no row of a result depends on another cell's row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from scbridge._linalg import nonnegative_usage, with_values
from scbridge._neighbours import links_within
from scbridge._tensors import product

Matrix = Any  # a NumPy array or a CSR matrix


def _dense(x: Matrix) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def _elementwise(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda *matrices: function(*map(_dense, matrices))


def _multiply(x: Matrix, y: Matrix) -> Matrix:
    """Multiply. A sparse `x` stays sparse if `y` is a row or a column."""
    y = _dense(y)
    if sparse.issparse(x) and y.shape == (1, x.shape[1]):
        return with_values(x, x.data * y[0, x.indices])
    if sparse.issparse(x) and y.shape[1] == 1:
        factors = np.broadcast_to(y[:, 0], x.shape[0])
        return with_values(x, x.data * np.repeat(factors, np.diff(x.indptr)))
    return _dense(x) * y


def _log1p(x: Matrix) -> Matrix:
    return with_values(x, np.log1p(x.data)) if sparse.issparse(x) else np.log1p(x)


def _row_sum(x: Matrix) -> np.ndarray:
    return x @ np.ones((x.shape[1], 1), dtype=np.float32)


def _row_norm(x: Matrix) -> np.ndarray:
    return np.sqrt(_row_sum(with_values(x, x.data**2) if sparse.issparse(x) else x**2))


def _top(x: np.ndarray) -> np.ndarray:
    return (x.argmax(axis=1)[:, None] == np.arange(x.shape[1])).astype(np.float32)


def _join(*parts: Matrix) -> np.ndarray:
    n = max(part.shape[0] for part in parts)
    return np.hstack([np.broadcast_to(_dense(p), (n, p.shape[1])) for p in parts])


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
    "neighbours": lambda x, stored, radii, k: links_within(
        _dense(x), stored, radii[0], int(k.item())
    ),
    "factorize": lambda x, factors, n: nonnegative_usage(_dense(x), factors, int(n.item())),
}
