"""A query's own structure: LSI of its peaks or gene activity, or PCA of its genes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scbridge._align import linalg
from scbridge._align.linalg import TINY

N_COMPONENTS = 30
_WIDE = 40_000
_ITERATION_BUDGET = 3e7


@dataclass
class Structure:
    """A linear map from weighted features to their leading components."""

    lsi: bool
    weights: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(
        cls, values: sparse.csr_matrix, usable: np.ndarray, *, lsi: bool, seed: int
    ) -> "Structure":
        """Fit to counts (for LSI) or to normalised values (for PCA).

        LSI weights a feature by the inverse root of its frequency, which evens out the counting
        noise. The usual logarithm of TF-IDF gives the rarest peaks, the noisiest, more weight.
        """
        if lsi:
            frequency = np.bincount(values.indices, minlength=values.shape[1])
            usable = usable & (frequency > 0)
            weights = usable / np.sqrt(frequency + 0.2 * frequency[usable].mean())
        else:
            spread = linalg.moments(values)[1]
            weights = usable / (spread + 3 * spread[usable].mean() + TINY)
        structure = cls(lsi, weights.astype(np.float32), np.empty(0))
        weighted = structure.weigh(values)
        n = min(N_COMPONENTS, max(2, values.shape[0] // 10))
        # Shallow data has a flat spectrum, which takes more iterations, and they cost it little.
        n_iter = int(np.clip(_ITERATION_BUDGET / max(weighted.nnz, 1), 4, 15))
        axes = linalg.leading_subspace(weighted, n, n_iter, seed)
        structure.components = axes @ linalg.principal_axes(weighted @ axes, n)
        return structure

    def weigh(self, values: sparse.csr_matrix) -> sparse.spmatrix:
        """Give the features that the components apply to."""
        if not self.lsi:
            return linalg.scale_columns(values, self.weights)
        weighted = linalg.with_values(values, np.log1p(values.data) * self.weights[values.indices])
        weighted = linalg.scale_rows(
            weighted, 1 / np.sqrt(linalg.squared_row_norms(weighted) + TINY)
        )
        # By column, a product with 100,000 peaks stays in the cache and is four times faster.
        return weighted.tocsc() if weighted.shape[1] > _WIDE else weighted
