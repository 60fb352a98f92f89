"""The joint embedding: a non-negative factorisation of the reference and the moved queries."""

import numpy as np
from sklearn.decomposition import non_negative_factorization

from scbridge._linalg import TINY, nonnegative_usage, unit_rows
from scbridge._tensors import Fitted

_ITERATIONS = 100
_MAX_CELLS = 5_000
#: A starting factor averages this share of as many columns, or rows, as the shorter side has.
_AVERAGED = 0.2


def _random_means(values: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Give `rank` means of random rows. They are lifted off zero, which no update could leave."""
    n = max(1, int(_AVERAGED * min(values.shape)))
    weights = np.zeros((rank, len(values)), dtype=np.float32)
    for row in weights:
        row[rng.choice(len(values), n, replace=False)] = 1 / n
    return weights @ values + np.float32(1e-2 * values.mean() + TINY)


class Factors(Fitted):
    """The factors H of V ≈ UH. A cell's embedding is its row of U."""

    def __init__(self) -> None:
        super().__init__("components")

    def fit(self, values: np.ndarray, rank: int, seed: int) -> "Factors":
        """Factorise a sample of cells × features into at most `rank` factors."""
        rng = np.random.default_rng(seed)
        values = values[np.sort(rng.permutation(len(values))[:_MAX_CELLS])]
        rank = min(rank, *values.shape)
        _, components, _ = non_negative_factorization(
            values,
            W=np.ascontiguousarray(_random_means(values.T, rank, rng).T),
            H=_random_means(values, rank, rng),
            n_components=rank,
            init="custom",
            solver="mu",
            tol=0,
            max_iter=_ITERATIONS,
        )
        self.keep(components=unit_rows(components))
        return self

    def forward(self, values: np.ndarray) -> np.ndarray:
        """Solve for U with H fixed. With a fixed number of updates, no row affects another."""
        return nonnegative_usage(values, self["components"], _ITERATIONS)
