"""The last step of the embedding: give each query type the spread of its reference type."""

from dataclasses import dataclass

import numpy as np

from scbridge._align.linalg import TINY, matrix_power, scatter, weighted_means

#: A type's covariance leans on the pooled one by this many cells' worth.
_PRIOR_CELLS = 10
_NEGLIGIBLE = 1e-4


def _covariances(points: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> list[np.ndarray]:
    pooled = scatter(points, weights, centres)
    floor = (1e-3 * np.trace(pooled) / len(pooled) + TINY) * np.eye(len(pooled))
    found = []
    for k, centre in enumerate(centres):
        rows = weights[:, k] > _NEGLIGIBLE
        gaps = points[rows] - centre
        total = (gaps.T * weights[rows, k]) @ gaps + _PRIOR_CELLS * pooled
        found.append(total / (weights[rows, k].sum() + _PRIOR_CELLS) + floor)
    return found


def transport_map(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give the linear map that turns one covariance into another while moving points least."""
    root, inverse = matrix_power(source, 0.5), matrix_power(source, -0.5, floor=TINY)
    return inverse @ matrix_power(root @ target @ root, 0.5) @ inverse


@dataclass
class Blend:
    """For each type, an affine map from the query's cells onto the reference's."""

    query_centres: np.ndarray
    reference_centres: np.ndarray
    maps: np.ndarray

    @classmethod
    def fit(
        cls,
        query: np.ndarray,
        query_types: np.ndarray,
        reference: np.ndarray,
        reference_types: np.ndarray,
    ) -> "Blend":
        """Fit to two embeddings and their cells × types weights."""
        ours, theirs = (
            weighted_means(query, query_types),
            weighted_means(reference, reference_types),
        )
        ours = np.where(query_types.sum(axis=0)[:, None] < 1, theirs, ours)
        pairs = zip(
            _covariances(query, query_types, ours),
            _covariances(reference, reference_types, theirs),
            strict=True,
        )
        return cls(ours, theirs, np.array([transport_map(*pair) for pair in pairs]))

    def __call__(self, embedding: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Move cells by each type's map, in proportion to cells × types `weights`."""
        moved = embedding.copy()
        for k, linear in enumerate(self.maps):
            rows = np.flatnonzero(weights[:, k] > _NEGLIGIBLE)
            target = (embedding[rows] - self.query_centres[k]) @ linear + self.reference_centres[k]
            moved[rows] += weights[rows, k, None] * (target - embedding[rows])
        return moved
