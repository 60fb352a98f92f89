"""Nearest and mutual neighbours, and the distances between close cells."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestNeighbors

#: The cells of a group that are compared, and the share of their pairs that counts as close.
_PAIRED_CELLS, _CLOSE = 150, 0.4


def nearest(cells: Any, among: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the distances to each cell's `k` nearest, and their rows."""
    search = NearestNeighbors(n_neighbors=min(k, among.shape[0]), algorithm="brute")
    return search.fit(among).kneighbors(cells)


def neighbours_in_sample(points: np.ndarray, k: int, sample: int, seed: int) -> np.ndarray:
    """Give the rows of each point's `k` nearest others, among a `sample` of so many points."""
    among = np.random.default_rng(seed).permutation(len(points))[:sample]
    return among[nearest(points, points[among], k + 1)[1][:, min(1, len(among) - 1) :]]


def links(columns: np.ndarray, n_columns: int) -> sparse.csr_matrix:
    """Link each row to its `columns`."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    ones = np.ones(columns.size, dtype=np.float32)
    return sparse.csr_matrix((ones, columns.ravel(), starts), (len(columns), n_columns))


def links_within(
    points: np.ndarray, stored: np.ndarray, radii: np.ndarray, k: int
) -> sparse.csr_matrix:
    """Link each point to those of its `k` nearest `stored` points whose radius it lies within.

    A point that is itself stored, up to rounding, is not linked to itself. Saved models rely on
    exactly these links.
    """
    distances, columns = nearest(points, stored, k + 1)
    is_stored = distances[:, :1] <= 1e-4 * np.linalg.norm(points, axis=1, keepdims=True)
    ranks = np.arange(columns.shape[1]) - is_stored
    kept = (ranks >= 0) & (ranks < k) & (distances <= radii[columns])
    starts = np.r_[0, np.cumsum(kept.sum(axis=1))]
    ones = np.ones(starts[-1], dtype=np.float32)
    return sparse.csr_matrix((ones, columns[kept], starts), (len(points), len(stored)))


def mutual_pairs(first: Any, second: Any, k: int) -> sparse.csr_matrix:
    """Mark the `first` × `second` pairs in which each cell is among the other's `k` nearest."""
    forth = links(nearest(first, second, k)[1], second.shape[0])
    back = forth if first is second else links(nearest(second, first, k)[1], first.shape[0])
    return forth.multiply(back.T).tocsr()


def close_differences(points: np.ndarray) -> np.ndarray:
    """Give the differences between the closer pairs of some cells.

    They show the spread of a group, but not the gap between two states that it may hold.
    """
    points = points[:: -(-len(points) // _PAIRED_CELLS) or 1]
    first, second = np.triu_indices(len(points), 1)
    close = np.argsort(pdist(points), kind="stable")[: int(np.ceil(_CLOSE * len(first)))]
    return points[first[close]] - points[second[close]]
