"""What groups of cells, such as types or clusters, have of each gene."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from scbridge._linalg import TINY, averaging, row_blocks, squared


def column_moments(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give each column's mean and variance. A constant column gets exactly zero."""
    shares = np.full(values.shape[0], 1 / values.shape[0], dtype=np.float32)
    means, squares = shares @ values, sum(shares[at] @ squared(x) for at, x in row_blocks(values))
    return means, np.where(squares - means**2 > 1e-4 * squares, squares - means**2, 0)


def top_genes(effects: np.ndarray, n_genes: int) -> np.ndarray:
    """Give the positions of the largest positive `effects`."""
    return np.argsort(-effects, kind="stable")[: min(n_genes, int((effects > 0).sum()))]


@dataclass(frozen=True)
class Moments:
    """The number of cells in each group, and the groups × genes means and variances."""

    sizes: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, values: Any, codes: np.ndarray, n_groups: int = 0) -> "Moments":
        """Summarise sparse or dense values. A cell with the code -1 is in no group."""
        sizes = np.bincount(codes + 1, minlength=n_groups + 1)[1:]
        if sparse.issparse(values):  # summing duplicates is far quicker than a sparse product
            shape = len(sizes) + 1, values.shape[1]
            sums = np.zeros((2, *shape), np.result_type(values.dtype, np.float32))
            for at, block in row_blocks(values.tocsr(), sums[0].size):
                rows = np.repeat(codes[at].astype(block.indices.dtype) + 1, np.diff(block.indptr))
                for power, total in enumerate(sums, 1):
                    data = block.data.astype(sums.dtype, copy=False) ** power
                    total += sparse.coo_matrix((data, (rows, block.indices)), shape).toarray()
            means, squares = sums[:, 1:] / sizes.clip(1).astype(np.float32)[:, None]
        else:
            average = averaging(codes, n_groups)
            means, squares = average @ values, average @ values**2
        return cls(sizes, means, np.maximum(squares - means**2, 0))

    def __getitem__(self, groups: Any) -> "Moments":
        return Moments(self.sizes[groups], self.means[groups], self.variances[groups])

    def on(self, genes: Any) -> "Moments":
        """Keep some of the genes."""
        return Moments(self.sizes, self.means[:, genes], self.variances[:, genes])

    @property
    def balance(self) -> np.ndarray:
        """A mix of the groups between their own and an even one."""
        return (np.sqrt(self.sizes) / np.sqrt(self.sizes).sum()).astype(np.float32)

    @property
    def contrasts(self) -> np.ndarray:
        """Each group's difference from the balanced mix."""
        return self.means - self.balance @ self.means

    @property
    def scale(self) -> np.ndarray:
        """A divisor for each gene: its spread, plus the mean gene's, as the faintest are noise."""
        spread = np.sqrt(self.balance @ (self.variances + self.contrasts**2))
        return spread + spread.mean() + TINY

    @property
    def errors(self) -> np.ndarray:
        """The standard error of each mean. A small group leans on the others' variances."""
        sizes = np.maximum(self.sizes, 1, dtype=np.float32)[:, None]
        return np.sqrt((self.variances + self.balance @ self.variances) / (2 * sizes))

    @property
    def marking(self) -> np.ndarray:
        """A weight for each gene, by how far the groups differ in it beyond their errors."""
        signal = self.balance @ self.contrasts**2
        beyond = np.maximum(signal - self.balance @ self.errors**2, signal / self.sizes.sum())
        return beyond**0.25 / self.scale

    def pooled(self, groups: Any) -> "Moments":
        """Give some groups as one."""
        some = self[groups]
        shares = some.sizes[None] / max(some.sizes.sum(), 1)
        means = shares @ some.means
        variances = shares @ (some.variances + (some.means - means) ** 2)
        return Moments(some.sizes.sum(keepdims=True), means, variances)

    def effects(self, group: int, others: Any = None) -> np.ndarray:
        """Give how far a group raises each gene over the `others`, in standard deviations."""
        rest = self.pooled(np.arange(len(self.sizes)) != group if others is None else others)
        if not rest.sizes[0] or not self.sizes[group]:
            return np.zeros(self.means.shape[1])
        spread = np.sqrt((rest.variances[0] + self.variances[group]) / 2)
        return (self.means[group] - rest.means[0]) / (spread + spread.mean() / 10 + TINY)
