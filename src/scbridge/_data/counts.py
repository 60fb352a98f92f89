"""Cells as every later step receives them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

Arrays = dict[str, np.ndarray]


@dataclass
class Counts:
    """Some cells of one modality."""

    #: Cells × the model's genes. A gene that the modality lacks is all zero.
    genes: sparse.csr_matrix
    #: Each cell's total over all the modality's features, and the mitochondrial part of it.
    totals: np.ndarray
    mitochondrial: np.ndarray
    #: The index of each cell's given type, or -1.
    labels: np.ndarray
    batches: np.ndarray | None
    peaks: sparse.csr_matrix | None
    latent: np.ndarray | None

    def __len__(self) -> int:
        return len(self.totals)

    def __getitem__(self, rows: np.ndarray) -> "Counts":
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})

    @classmethod
    def stacked(cls, parts: Iterable["Counts"]) -> "Counts":
        """Put some cells below one another."""

        def stack(*values: Any) -> Any:
            if sparse.issparse(values[0]):
                return sparse.vstack(values, format="csr")
            return None if values[0] is None else np.concatenate(values)

        return cls(*map(stack, *(vars(part).values() for part in parts)))

    @property
    def empty(self) -> np.ndarray:
        """Which cells have nothing to go on."""
        return np.diff(self.genes.indptr) == 0
