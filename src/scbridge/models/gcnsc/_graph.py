"""Mutual neighbours as sparse graphs. Equation numbers are those of Gao et al. 2023."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

#: A cell this near a stored one, relative to its length, is that cell.
_SAME = 1e-4


def _nearest(cells: np.ndarray, among: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    search = NearestNeighbors(n_neighbors=min(k, len(among)), algorithm="brute")
    return search.fit(among).kneighbors(cells)


def _links(columns: np.ndarray, kept: np.ndarray, n_columns: int) -> sparse.csr_matrix:
    """Link each row to those of its `columns` that are `kept`."""
    starts = np.r_[0, np.cumsum(kept.sum(axis=1))]
    ones = np.ones(starts[-1], dtype=np.float32)
    return sparse.csr_matrix((ones, columns[kept], starts), (len(columns), n_columns))


def mutual_pairs(query: np.ndarray, reference: np.ndarray, k: int) -> sparse.csr_matrix:
    """Mark the query × reference pairs in which each cell is among the other's `k` nearest."""

    def nearest(cells: np.ndarray, among: np.ndarray) -> sparse.csr_matrix:
        columns = _nearest(cells, among, k)[1]
        return _links(columns, np.ones(columns.shape, dtype=bool), len(among))

    return nearest(query, reference).multiply(nearest(reference, query).T).tocsr()


@dataclass
class Neighbourhood:
    """All that a two-layer network needs to give the outputs of some cells."""

    #: Rows of ÂX, for the cells and their neighbours.
    mixed: np.ndarray
    #: The cells' rows of Â, with a column for each row of `mixed`.
    adjacency: sparse.csr_matrix

    def __getitem__(self, rows: np.ndarray) -> "Neighbourhood":
        adjacency = self.adjacency[rows]
        needed = np.unique(adjacency.indices)
        return Neighbourhood(self.mixed[needed], adjacency[:, needed])


@dataclass
class Graph:
    """The training cells of one query, linked where each is among the other's `k` nearest."""

    features: np.ndarray
    #: The number of leading features in which distances are measured.
    n_spatial: int
    k: int
    #: Each cell's `k` nearest lie within this distance, and the other cells beyond it.
    radii: np.ndarray
    #: The linked cells, as 2 × links indices. Each link is listed both ways.
    edges: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, n_spatial: int, k: int) -> "Graph":
        """Link cells × features. With `k` zero, no cell is linked."""
        n, k = len(features), min(k, len(features) - 2)
        if k < 1:
            return cls(features, n_spatial, 0, np.zeros(n), np.empty((2, 0), dtype=np.int32))
        search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute")
        distances, columns = search.fit(features[:, :n_spatial]).kneighbors()
        nearest = _links(columns[:, :k], np.ones((n, k), dtype=bool), n)
        edges = np.array(nearest.multiply(nearest.T).nonzero(), dtype=np.int32)
        # Halfway to the next cell, so that rounding cannot move the k-th outside.
        return cls(features, n_spatial, k, distances[:, -2:].mean(axis=1), edges)

    @cached_property
    def _scales(self) -> np.ndarray:
        """The diagonal of D^(-1/2)."""
        degrees = 1 + np.bincount(self.edges[0], minlength=len(self.features))
        return (degrees**-0.5).astype(np.float32)

    @cached_property
    def whole(self) -> Neighbourhood:
        """All stored cells, under Â = D^(-1/2) (A + I) D^(-1/2) (Eq. 1)."""
        n = len(self.features)
        rows, columns = np.hstack([self.edges, np.tile(np.arange(n), (2, 1))])
        values = self._scales[rows] * self._scales[columns]
        adjacency = sparse.csr_matrix((values, (rows, columns)), (n, n))
        return Neighbourhood(adjacency @ self.features, adjacency)

    def _links_of(self, features: np.ndarray) -> sparse.csr_matrix:
        """Link each cell to those of its `k` nearest stored cells that would choose it too."""
        if not self.k:
            return sparse.csr_matrix((len(features), len(self.features)), dtype=np.float32)
        points = features[:, : self.n_spatial]
        distances, columns = _nearest(points, self.features[:, : self.n_spatial], self.k + 1)
        is_stored = distances[:, :1] <= _SAME * np.linalg.norm(points, axis=1, keepdims=True)
        ranks = np.arange(self.k + 1) - is_stored
        kept = (ranks >= 0) & (ranks < self.k) & (distances <= self.radii[columns])
        return _links(columns, kept, len(self.features))

    def attach(self, features: np.ndarray) -> Neighbourhood:
        """Join each cell, alone, to the graph, which stays as it is.

        A stored cell finds the neighbours that it had in training, and so gets the same output.
        """
        links = self._links_of(features)
        scales = ((1 + links.getnnz(axis=1)) ** -0.5).astype(np.float32)
        needed = np.unique(links.indices)
        to_stored = sparse.diags(scales) @ links[:, needed] @ sparse.diags(self._scales[needed])
        mixed = to_stored @ self.features[needed] + scales[:, None] ** 2 * features
        return Neighbourhood(
            np.vstack([self.whole.mixed[needed], mixed]),
            sparse.hstack([to_stored, sparse.diags(scales**2)], format="csr"),
        )
