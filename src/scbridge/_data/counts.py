"""Cells as every later step receives them."""

from dataclasses import dataclass, fields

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
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return Counts(**{k: None if v is None else v[rows] for k, v in parts.items()})  # type: ignore[arg-type]

    @property
    def empty(self) -> np.ndarray:
        """Which cells have nothing to go on."""
        return np.diff(self.genes.indptr) == 0
