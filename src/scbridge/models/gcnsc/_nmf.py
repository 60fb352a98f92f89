"""The joint embedding: non-negative matrix factorisation of the reference and the moved queries."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import non_negative_factorization

from scbridge._align.linalg import TINY, unit_rows

_ITERATIONS = 100
#: Each starting factor is the mean of this share of the columns, or of the rows.
_AVERAGED = 0.2


def _random_means(values: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Give `rank` means of random rows. They are lifted off zero, which no update could leave."""
    n = max(1, int(_AVERAGED * min(values.shape)))
    means = [values[rng.choice(len(values), n, replace=False)].mean(axis=0) for _ in range(rank)]
    return np.array(means) + np.float32(1e-2 * values.mean() + TINY)


@dataclass
class Factors:
    """The factors H of V ≈ UH. A cell's embedding is its row of U."""

    components: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, rank: int, seed: int) -> "Factors":
        """Factorise cells × features by multiplicative updates, with at most `rank` factors."""
        rank, rng = min(rank, *values.shape), np.random.default_rng(seed)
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
        return cls(unit_rows(components))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Solve for U with H fixed. With a fixed number of updates, no row affects another."""
        return non_negative_factorization(
            values,
            H=self.components,
            n_components=len(self.components),
            update_H=False,
            solver="mu",
            tol=0,
            max_iter=_ITERATIONS,
        )[0]
