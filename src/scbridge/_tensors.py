"""Where NumPy and SciPy meet PyTorch."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag


def as_tensor(values: Any) -> Tensor:
    """Give numbers as a tensor of single precision, sharing their memory if possible."""
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))


def product(matrix: sparse.spmatrix | np.ndarray, weights: np.ndarray | Tensor) -> np.ndarray:
    """Give ``matrix @ weights``.

    A row of a CSR matrix is a weighted bag of rows of `weights`, and PyTorch sums such bags on all
    cores, several times as fast on each as SciPy multiplies.
    """
    weights = weights.detach().cpu() if isinstance(weights, Tensor) else as_tensor(weights)
    if not sparse.issparse(matrix) or not weights.shape[1]:
        return np.asarray(matrix @ weights.numpy())
    rows: Any = sparse.csr_matrix(matrix)
    return embedding_bag(
        torch.from_numpy(rows.indices),
        weights.contiguous(),
        torch.from_numpy(rows.indptr),
        mode="sum",
        per_sample_weights=as_tensor(rows.data),
        include_last_offset=True,
    ).numpy()
