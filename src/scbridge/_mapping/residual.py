"""Telling the cells of another sample from those of the one that was fitted.

Whatever a sample's own structure does not predict of its genes, or of its peaks if it has them, is
noise, and averages out over its cells.
In another sample it does not.
"""

import numpy as np

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._naming.view import Normalized, Viewer
from scbridge._tensors import Fitted, product

#: The features are reduced to this many random sums, which keep their lengths and angles.
_SKETCH = 64
#: The fitted sample's cells share less than this part of what tells its cell types apart.
_TOLERANCE = 0.03
#: They also share the error of the regression, which is large for a type that it saw little of.
_FIT_ERRORS = 2
_STANDARD_ERRORS = 4
#: The share of the cells that is also judged by itself.
_PART = 0.25


class Residual(Fitted):
    """Gives what the structure leaves unexplained, and then how uncertain its explanation is.

    Both are scaled so that `is_other_sample` needs nothing else to judge them.
    """

    def __init__(self) -> None:
        super().__init__("weights", "signs", "slopes", "uncertainty", "unit")

    def _parts(self, viewer: Viewer, cells: Normalized, structure: np.ndarray) -> list[np.ndarray]:
        bits = np.unpackbits(self["signs"][:, None].view(np.uint8), axis=1, bitorder="little")
        signs = np.float32(2) * bits - 1
        batches = linalg.one_hot(cells.batches, len(viewer["shifts"]))
        known = np.hstack([viewer.design(cells), structure, batches])
        signs *= self["weights"][:, None]
        if cells.peaks is None or cells.embedding is not None:
            return [viewer.times(cells, signs), known.astype(float)]
        sums = product(cells.peaks, signs) / cells.lengths(self["weights"])
        return [sums, known.astype(float)]

    def fit(
        self, viewer: Viewer, cells: Normalized, structure: np.ndarray, used: np.ndarray, seed: int
    ) -> None:
        """Fit to a sample's peaks or `used` genes. Each one's signs are the bits of one number."""
        spread, rng = np.sqrt(viewer["variances"]), np.random.default_rng(seed)
        weights = used / (spread + spread[used].mean())
        if cells.peaks is not None and cells.embedding is None:
            weights = viewer["weights"]
        signs = np.frombuffer(rng.bytes(_SKETCH // 8 * len(weights)), np.int64)
        self.keep(weights=weights, signs=signs)
        sums, known = self._parts(viewer, cells, structure)
        slopes = linalg.ridge(known, sums)
        noise = (sums - known @ slopes).var(axis=0).sum()
        root = linalg.matrix_power(np.linalg.pinv(known.T @ known, 1e-6, hermitian=True), 0.5)
        self.keep(
            slopes=slopes,
            uncertainty=root * np.sqrt(_FIT_ERRORS * noise),
            unit=np.sqrt(_TOLERANCE * (known @ slopes).var(axis=0).sum() + TINY),
        )

    def forward(self, viewer: Viewer, cells: Normalized, structure: np.ndarray) -> np.ndarray:
        """Give each cell's residual and uncertainty, side by side."""
        sums, known = self._parts(viewer, cells, structure)
        both = np.hstack([sums - known @ self["slopes"], known @ self["uncertainty"]])
        return (both / self["unit"]).astype(np.float32)


def _share_too_much(residuals: np.ndarray, uncertainty: np.ndarray) -> bool:
    """Tell whether the mean product of two cells' residuals is clearly more than is allowed."""
    if (n := len(residuals)) < 2:
        return False
    mean, covariance = residuals.mean(axis=0), np.cov(residuals.T)
    allowed = (1 + (uncertainty.mean(axis=0) ** 2).sum()) * residuals.shape[1] / _SKETCH
    # The standard error is that of a mean which is only just allowed.
    along = mean @ covariance @ mean * min(allowed / (mean @ mean + TINY), 1)
    error = np.sqrt(4 * along / n + 2 * (covariance**2).sum() / (n * (n - 1)))
    return bool(mean @ mean - np.trace(covariance) / n > allowed + _STANDARD_ERRORS * error)


def is_other_sample(outputs: np.ndarray) -> bool:
    """Tell whether some cells, or a large part of them, are not of the fitted sample.

    Foreign cells draw the mean residual toward themselves. So one half of the sums picks the
    cells that lie furthest that way, and the other half judges them.
    """
    residuals, uncertainty = np.hsplit(outputs.astype(np.float64), [_SKETCH])
    picking, judging = np.hsplit(residuals, 2)
    rows = np.argsort(-picking @ picking.sum(axis=0))[: int(_PART * len(outputs))]
    return _share_too_much(residuals, uncertainty) or _share_too_much(
        judging[rows], uncertainty[rows]
    )
