"""Fill one cluster's dropouts, by regressing each cell on its cluster-mates."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from scbridge.pp._dropout import FLOOR, PSEUDOCOUNT, Mixture, fit_mixture
from scbridge.pp._impute_nnls import nnls

_MAX_MATES = 500
_MIN_GENES = 11
_ENTRIES_PER_BLOCK = 2**20


def n_mates_used(n_mates: int, n_trusted: int) -> int:
    """Return how many of its nearest mates a cell is regressed on."""
    if n_mates < min(_MAX_MATES, n_trusted):
        return n_mates
    return _MAX_MATES if n_trusted > _MAX_MATES else round(2 * n_trusted / 3)


@dataclass(frozen=True)
class Cluster:
    """A cluster's cells on its usable genes. It is only read, so threads can share it."""

    genes: np.ndarray  # The usable genes, as columns of the whole matrix.
    values: sparse.csr_matrix  # x - FLOOR
    mixture: Mixture
    ceiling: np.ndarray  # Each gene's largest x.
    scores: np.ndarray
    squared_norms: np.ndarray

    @classmethod
    def fit(cls, values: sparse.csr_matrix, scores: np.ndarray) -> "Cluster | None":
        """Fit the mixtures; return None if too few genes are usable to impute anything."""
        mixture = fit_mixture(values)
        genes = np.flatnonzero(mixture.usable())
        if len(genes) < _MIN_GENES:
            return None
        values = values[:, genes]
        ceiling = values.max(axis=0).toarray().ravel() + FLOOR
        scores = scores.astype(np.float64)
        return cls(genes, values, mixture.take(genes), ceiling, scores, (scores**2).sum(axis=1))

    def blocks(self, n_columns: int) -> list[np.ndarray]:
        """Split the cells so that a block's distances, and its dense counts, stay small."""
        n_cells = self.values.shape[0]
        size = int(np.clip(_ENTRIES_PER_BLOCK // max(n_cells, n_columns), 1, 64))
        return np.split(np.arange(n_cells), range(size, n_cells, size))

    def dropouts(self, cells: np.ndarray, *, threshold: float) -> np.ndarray:
        """Return a mask of the dropouts of `cells`, over the usable genes."""
        genes = np.arange(len(self.genes))
        at_zero = self.mixture.is_dropout(np.full(len(genes), FLOOR), genes, threshold=threshold)
        mask = np.tile(at_zero, (len(cells), 1))
        seen = self.values[cells].tocoo()
        mask[seen.row, seen.col] = self.mixture.is_dropout(
            seen.data + FLOOR, seen.col, threshold=threshold
        )
        return mask

    def impute(
        self, cells: np.ndarray, counts: sparse.csr_matrix, totals: np.ndarray, threshold: float
    ) -> sparse.csr_matrix:
        """Return `counts`, the rows of `cells` over all genes, with their dropouts replaced."""
        dropouts = self.dropouts(cells, threshold=threshold)
        dropouts[dropouts.all(axis=1)] = False  # A cell with nothing trusted is left alone.
        x = self.values[cells].toarray() + FLOOR
        # Squared distances, less a term that is the same for all mates of a cell.
        distances = self.squared_norms - 2 * (self.scores[cells] @ self.scores.T)
        distances[np.arange(len(cells)), cells] = np.inf
        rows = (self.values.indptr, self.values.indices, self.values.data)
        for i in np.flatnonzero(dropouts.any(axis=1)):
            trusted = np.flatnonzero(~dropouts[i])
            n_mates = n_mates_used(len(self.scores) - 1, len(trusted))
            mates = np.sort(np.argpartition(distances[i], n_mates - 1)[:n_mates])
            weights = nnls(_gather(*rows, mates, trusted, len(self.genes)), x[i, trusted])
            x[i] = _combine(*rows, mates, weights, len(self.genes))

        per_million = np.exp(np.log(10) * x.clip(FLOOR, self.ceiling)) - PSEUDOCOUNT
        imputed = np.round(per_million * (totals[:, None] / 1e6), 2).clip(min=0)
        result = counts.toarray()
        result[:, self.genes] = np.where(dropouts, imputed, result[:, self.genes])
        return sparse.csr_matrix(result)


@njit(cache=True, nogil=True)
def _gather(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    cells: np.ndarray,
    genes: np.ndarray,
    n_genes: int,
) -> np.ndarray:
    """Return x for `cells` by `genes`, dense."""
    # Other genes go to a spare column, which is quicker than a branch that cannot be predicted.
    column = np.full(n_genes, len(genes))
    for j in range(len(genes)):
        column[genes[j]] = j
    x = np.full((len(cells), len(genes) + 1), FLOOR)
    for i in range(len(cells)):
        for entry in range(indptr[cells[i]], indptr[cells[i] + 1]):
            x[i, column[indices[entry]]] = data[entry] + FLOOR
    return x[:, :-1]


@njit(cache=True, nogil=True)
def _combine(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    n_genes: int,
) -> np.ndarray:
    """Return the weighted sum of x over `cells`."""
    x = np.full(n_genes, FLOOR * weights.sum())
    for i in range(len(cells)):
        if weights[i] > 0:
            for entry in range(indptr[cells[i]], indptr[cells[i] + 1]):
                x[indices[entry]] += weights[i] * data[entry]
    return x
