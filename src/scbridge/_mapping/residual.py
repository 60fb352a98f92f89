"""Telling the cells of another sample from those of the one that was fitted.

Whatever a sample's own structure does not predict of its genes is noise, and averages out over its
cells. In another sample it does not.
"""

import numpy as np

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._mapping.mapped import Mapped
from scbridge._predictor import Step, steps

#: The genes are reduced to this many random sums, which keep their lengths and angles.
_SKETCH = 64
#: The fitted sample's cells share less than this part of what tells its cell types apart.
_TOLERANCE = 0.05
#: They also share the error of the regression, which is large for a type that it saw little of.
_FIT_ERRORS = 2
_STANDARD_ERRORS = 4


def fit_residual(query: Mapped, seed: int) -> Step:
    """Give what the structure leaves unexplained, and then how uncertain its explanation is.

    Both are scaled so that `is_other_sample` needs nothing else to judge them.
    """
    cells, batches, spread = query.cells, query.counts.batches, np.sqrt(query.viewed.variances)
    weights = query.used / (spread + spread[query.used].mean())
    signs = np.random.default_rng(seed).choice([-1, 1], (len(weights), _SKETCH))
    sums = query.viewed.times(weights[:, None] * signs)
    of_batches = [] if batches is None else [steps.batches(sorted(set(batches)))]
    known = steps.join(query.viewed.design, query.structure, *of_batches)
    predicted = known @ linalg.ridge(cells[known], cells[sums])
    noise, x = cells[sums - predicted].var(axis=0).sum(), cells[known].astype(np.float64)
    uncertainty = known @ linalg.matrix_power(np.linalg.pinv(x.T @ x, 1e-6, hermitian=True), 0.5)
    both = steps.join(sums - predicted, uncertainty * np.sqrt(_FIT_ERRORS * noise))
    return both / np.sqrt(_TOLERANCE * cells[predicted].var(axis=0).sum() + TINY)


def is_other_sample(outputs: np.ndarray) -> bool:
    """Tell whether the mean product of two cells' residuals is clearly more than is allowed."""
    n = len(outputs)
    if n < 2:
        return False
    residuals, uncertainty = np.hsplit(outputs.astype(np.float64), [_SKETCH])
    mean, covariance = residuals.mean(axis=0), np.cov(residuals.T)
    allowed = 1 + (uncertainty.mean(axis=0) ** 2).sum()
    error = np.sqrt(4 * mean @ covariance @ mean / n + 2 * (covariance**2).sum() / (n * (n - 1)))
    return bool(mean @ mean - np.trace(covariance) / n > allowed + _STANDARD_ERRORS * error)
