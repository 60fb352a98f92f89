"""Non-negative least squares on the normal equations.

Imputation solves one problem per cell, and only a few dozen of a cell's mates get any weight. So
Lawson and Hanson's active-set method runs on the Gram matrix of a small working set, which grows
until no other predictor could lower the residual. The solution is that of the whole problem.
"""

import numpy as np
from numba import njit

_TOLERANCE = 1e-10
_BATCH = 40  # Predictors that join the working set at a time.


def nnls(predictors: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the weights ``w >= 0`` that minimise ``|w @ predictors - target|``."""
    moments = predictors @ target
    if len(predictors) <= 2 * _BATCH:
        return _active_set(predictors @ predictors.T, moments)
    weights = np.zeros(len(predictors))
    least = _TOLERANCE * max(moments.max(), 0.0)
    norms = np.sqrt(np.einsum("ij,ij->i", predictors, predictors))
    working = np.argsort(-moments / np.where(norms > 0, norms, 1))[:_BATCH]
    while True:
        rows = predictors[working]
        weights[working] = _active_set(rows @ rows.T, moments[working])
        gradient = predictors @ (target - weights[working] @ rows)
        gradient[working] = 0.0
        useful = np.flatnonzero(gradient > least)
        if not len(useful):
            return weights
        working = np.concatenate([working, useful[np.argsort(-gradient[useful])[:_BATCH]]])


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _active_set(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    n = len(moments)
    weights = np.zeros(n)
    chosen = np.empty(n, np.int64)  # The first `size` are the predictors with positive weight,
    factor = np.empty((n, n))  # and this is the Cholesky factor of their Gram matrix.
    size = 0
    trial, gradient = np.empty(n), np.empty(n)
    least = 0.0
    for j in range(n):
        least = max(least, _TOLERANCE * moments[j])

    for _ in range(
        5 * n
    ):  # Every step lowers the residual; the bound only stops round-off cycles.
        for j in range(n):
            gradient[j] = moments[j]
        for i in range(size):
            row, weight = gram[chosen[i]], weights[chosen[i]]
            for j in range(n):
                gradient[j] -= weight * row[j]
        for i in range(size):
            gradient[chosen[i]] = 0.0

        # Admit the steepest predictor that is independent of the chosen and gets positive weight.
        while True:
            best, steepest = -1, least
            for j in range(n):
                if gradient[j] > steepest:
                    best, steepest = j, gradient[j]
            if best < 0:
                return weights
            chosen[size] = best
            if _extend(factor, gram, chosen, size):
                _solve(factor, moments, chosen, size + 1, trial)
                if trial[size] > 0:
                    size += 1
                    break
            gradient[best] = 0.0

        # Walk toward the unconstrained solution, dropping each predictor that reaches zero.
        while True:
            blocking, step = -1, np.inf
            for i in range(size):
                if trial[i] <= 0:
                    reach = weights[chosen[i]] / (weights[chosen[i]] - trial[i])
                    if reach < step:
                        blocking, step = i, reach
            if blocking < 0:
                break
            kept = 0
            for i in range(size):
                j = chosen[i]
                weights[j] += step * (trial[i] - weights[j])
                if i == blocking or weights[j] <= 0:
                    weights[j] = 0.0
                    continue
                chosen[kept] = j
                if kept < i:
                    _extend(factor, gram, chosen, kept)
                kept += 1
            size = kept
            _solve(factor, moments, chosen, size, trial)
        for i in range(size):
            weights[chosen[i]] = trial[i]
    return weights


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _extend(factor: np.ndarray, gram: np.ndarray, chosen: np.ndarray, size: int) -> bool:
    """Write row `size` of the Cholesky factor; tell whether its predictor is independent."""
    row, new = gram[chosen[size]], factor[size]
    norm = remainder = row[chosen[size]]
    for i in range(size):
        value = row[chosen[i]]
        for k in range(i):
            value -= factor[i, k] * new[k]
        new[i] = value / factor[i, i]
        remainder -= new[i] * new[i]
    new[size] = np.sqrt(max(remainder, _TOLERANCE * norm))
    return remainder > _TOLERANCE * norm


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _solve(
    factor: np.ndarray, moments: np.ndarray, chosen: np.ndarray, size: int, out: np.ndarray
) -> None:
    """Solve the normal equations of the first `size` chosen predictors into `out`."""
    for i in range(size):
        value = moments[chosen[i]]
        for k in range(i):
            value -= factor[i, k] * out[k]
        out[i] = value / factor[i, i]
    for i in range(size - 1, -1, -1):
        value = out[i] / factor[i, i]
        out[i] = value
        for k in range(i):
            out[k] -= factor[i, k] * value
