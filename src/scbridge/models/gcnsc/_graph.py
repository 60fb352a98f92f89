"""Mutual neighbours as sparse graphs. Equation numbers are those of Gao et al. 2023."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scbridge._linalg import scale_columns, scale_rows
from scbridge._neighbours import links, links_within, nearest
from scbridge._tensors import Fitted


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


class Graph(Fitted):
    """The training cells of one query, linked where each is among the other's k nearest.

    Distances are measured in the first ``n_spatial`` features. Each cell's k nearest lie within
    its radius, and the other cells beyond it. The 2 × links ``edges`` list each link both ways.
    """

    def __init__(self) -> None:
        super().__init__("features", "n_spatial", "k", "radii", "edges")

    def fit(self, features: np.ndarray, n_spatial: int, k: int) -> "Graph":
        """Link cells × features. With `k` zero, no cell is linked."""
        n, k = len(features), max(min(k, len(features) - 2), 0)
        radii, edges = np.zeros(n), np.empty((2, 0), dtype=int)
        if k:
            distances, columns = nearest(features[:, :n_spatial], features[:, :n_spatial], k + 2)
            chosen = links(columns[:, 1 : k + 1], n)
            # Halfway to the next cell, so that rounding cannot move the k-th outside.
            radii, edges = (
                distances[:, -2:].mean(axis=1),
                np.array(chosen.multiply(chosen.T).nonzero()),
            )
        self.keep(features=features, n_spatial=n_spatial, k=k, radii=radii, edges=edges)
        return self

    @property
    def _scales(self) -> np.ndarray:
        """The diagonal of D^(-1/2)."""
        degrees = 1 + np.bincount(self["edges"][0], minlength=len(self["features"]))
        return (degrees**-0.5).astype(np.float32)

    @property
    def whole(self) -> Neighbourhood:
        """All stored cells, under Â = D^(-1/2) (A + I) D^(-1/2) (Eq. 1)."""
        scales = self._scales
        rows, columns = np.hstack([self["edges"], np.tile(np.arange(len(scales)), (2, 1))])
        adjacency = sparse.csr_matrix((scales[rows] * scales[columns], (rows, columns)))
        return Neighbourhood(adjacency @ self["features"], adjacency)

    def forward(self, features: np.ndarray) -> Neighbourhood:
        """Join each cell to the graph alone.

        A cell is linked to those of its k nearest stored cells that would choose it too. So a
        stored cell finds the neighbours that it had in training, and gets the same output.
        """
        stored, n = self["features"], int(self["n_spatial"])
        linked = links_within(features[:, :n], stored[:, :n], self["radii"], int(self["k"]))
        to_itself = 1 / (1 + linked.getnnz(axis=1).astype(np.float32))
        to_stored = scale_columns(scale_rows(linked, to_itself**0.5), self._scales)
        mixed = np.vstack([self.whole.mixed, to_stored @ stored + to_itself[:, None] * features])
        adjacency = sparse.hstack([to_stored, sparse.diags(to_itself)], format="csr")
        return Neighbourhood(mixed, adjacency)[np.arange(len(features))]
