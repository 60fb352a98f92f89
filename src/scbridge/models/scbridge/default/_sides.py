"""The cells that one network trains on, and its batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scbridge._linalg import one_hot


@dataclass
class Side:
    """The reference, or one query."""

    #: The network's input, and the cells in their own space.
    x: np.ndarray
    points: np.ndarray
    #: Each cell's neighbours there, and the factor from a distance there to one in the embedding.
    neighbours: np.ndarray
    scales: np.ndarray

    def draw(
        self, groups: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
    ) -> np.ndarray:
        """Draw steps × cells rows, each followed in the second half by one of its neighbours.

        Small groups are drawn more often than their share, or the network would overlook them.
        """
        _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        chances = sizes[codes] ** -0.5
        rows = rng.choice(len(groups), shape, p=chances / chances.sum())
        return np.hstack(
            [rows, self.neighbours[rows, rng.integers(self.neighbours.shape[1], size=shape)]]
        )

    def batch(self, rows: np.ndarray, **by_cell: np.ndarray) -> dict[str, Any]:
        """Give some rows of the side's own arrays, and of those that change between rounds."""
        arrays = {"x": self.x, "points": self.points, "scales": self.scales, **by_cell}
        return {name: values[rows] for name, values in arrays.items()}


class Anchors:
    """The embedded reference cells, which a query is aligned to."""

    def __init__(self, embedding: np.ndarray, labels: np.ndarray) -> None:
        order = np.argsort(labels, kind="stable")
        self.embedding, self.labels = embedding[order], labels[order]
        self._sizes = np.bincount(labels)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.prototypes = one_hot(labels, len(self._sizes)).T @ embedding / self._sizes[:, None]

    def draw(self, types: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the row of a cell of each of these types."""
        return self._starts[types] + rng.integers(self._sizes[types])
