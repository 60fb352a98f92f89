"""The cells that one network trains on, and its batches."""

from dataclasses import dataclass

import numpy as np

from scbridge._linalg import one_hot
from scbridge._mapping import Mapped


@dataclass(frozen=True)
class Learner:
    """One query, as its network trains on it."""

    query: Mapped
    #: What a batch holds of each cell. Its ``"groups"`` is its type or, if it is novel, negative.
    by_cell: dict[str, np.ndarray]
    #: The cells' rows in the progress.
    rows: slice

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Draw steps × cells rows, each followed in the second half by one of its neighbours.

        Small groups are drawn more often than their share, or the network would overlook them.
        """
        _, codes, sizes = np.unique(
            self.by_cell["groups"], return_inverse=True, return_counts=True
        )
        chances = sizes[codes] ** -0.5
        rows = rng.choice(len(codes), shape, p=chances / chances.sum())
        near = self.query.named.view.neighbours
        return np.hstack([rows, near[rows, rng.integers(near.shape[1], size=shape)]])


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
