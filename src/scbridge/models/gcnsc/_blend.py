"""Giving each query type the centre and the spread of its reference type."""

import numpy as np

from scbridge._linalg import TINY, matrix_power
from scbridge._neighbours import close_differences
from scbridge._tensors import Fitted

#: A type's covariance leans on the pooled one by this many cells' worth.
_PRIOR_CELLS = 10


def _covariances(points: np.ndarray, types: np.ndarray, n_types: int) -> np.ndarray:
    """Measure each type's spread among close cells, so that a gap between its states stays."""
    parts = [close_differences(points[types == k]) for k in range(n_types)]
    own = np.array([part.T @ part / max(len(part), 1) for part in parts], dtype=np.float64)
    sizes = np.maximum(np.bincount(types[types >= 0], minlength=n_types) - 1, 0)[:, None, None]
    pooled = (sizes * own).sum(axis=0) / max(sizes.sum(), 1)
    floor = (1e-3 * np.trace(pooled) / len(pooled) + 1e-4 * points.var() + TINY) * np.eye(
        len(pooled)
    )
    return (sizes * own + _PRIOR_CELLS * pooled) / (sizes + _PRIOR_CELLS) + floor


def transport_map(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give the linear map that turns one covariance into another while moving points least."""
    root, inverse = matrix_power(source, 0.5), matrix_power(source, -0.5, floor=TINY)
    return inverse @ matrix_power(root @ target @ root, 0.5) @ inverse


class Blend(Fitted):
    """An affine map for each of a query's types, which carries its cells onto the reference's."""

    def __init__(self) -> None:
        super().__init__("types", "changes", "shifts")

    def fit(
        self, places: np.ndarray, types: np.ndarray, reference: np.ndarray, labels: np.ndarray
    ) -> "Blend":
        """Fit to cells of these `types` or -1, and to the labelled `reference`."""
        n_types, held = labels.max() + 1, np.unique(types[types >= 0])
        ours, theirs = (
            _covariances(places, types, n_types),
            _covariances(reference, labels, n_types),
        )
        maps = np.array([transport_map(ours[k], theirs[k]) for k in held])
        shifts = [
            reference[labels == k].mean(axis=0) - places[types == k].mean(axis=0) @ linear
            for k, linear in zip(held, maps, strict=True)
        ]
        self.keep(types=held, changes=maps - np.eye(places.shape[1]), shifts=shifts)
        return self

    def forward(self, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Move cells by each type's map, in proportion to cells × types `weights`."""
        maps = zip(self["types"], self["changes"], self["shifts"], strict=True)
        return sum(
            (weights[:, [k]] * (places @ change + shift) for k, change, shift in maps), places
        )
