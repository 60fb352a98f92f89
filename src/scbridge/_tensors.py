"""Where NumPy and SciPy meet PyTorch."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from scbridge._checks import InputError, show

#: Each thread reads the whole matrix, so more would gain nothing.
_THREADS = 4


def as_tensor(values: Any) -> Tensor:
    """Give numbers as a tensor of single precision, sharing their memory if possible."""
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))


def product(matrix: sparse.spmatrix | np.ndarray, weights: np.ndarray | Tensor) -> np.ndarray:
    """Give ``matrix @ weights``.

    A row of a CSR matrix is a weighted bag of rows of `weights`, and PyTorch sums such bags on all
    cores, several times as fast on each as SciPy multiplies. For a CSC matrix, the cores share
    out the columns of `weights`.
    """
    weights = weights.detach().cpu() if isinstance(weights, Tensor) else as_tensor(weights)
    rows: Any = matrix
    if getattr(rows, "format", None) == "csc":
        with ThreadPoolExecutor(n := min(torch.get_num_threads(), _THREADS)) as pool:
            return np.hstack([*pool.map(rows.dot, np.array_split(weights.numpy(), n, axis=1))])
    if getattr(rows, "format", None) != "csr" or not weights.shape[1]:
        return np.asarray(rows @ weights.numpy())
    return embedding_bag(
        torch.from_numpy(rows.indices),
        weights.contiguous(),
        torch.from_numpy(rows.indptr),
        mode="sum",
        per_sample_weights=as_tensor(rows.data),
        include_last_offset=True,
    ).numpy()


class Fitted(nn.Module):
    """A module with `arrays` that are computed from the data, and so take their shapes from it.

    They are buffers, which are saved with the weights and which no optimiser changes.
    """

    def __init__(self, *arrays: str) -> None:
        super().__init__()
        for name in arrays:
            self.register_buffer(name, torch.zeros(0))
        #: The batches that have rows of their own in some of the arrays.
        self.batches: list[str] = []

    def keep(self, **arrays: Any) -> None:
        """Set some of the arrays. Whole numbers stay whole."""
        for name, values in arrays.items():
            values = np.asarray(values)
            kind = np.int64 if values.dtype.kind in "iu" else np.float32
            setattr(self, name, torch.from_numpy(np.array(values, kind, order="C")))

    def __getitem__(self, name: str) -> np.ndarray:
        return getattr(self, name).cpu().numpy()

    def batch_codes(self, batches: np.ndarray | None, n_cells: int) -> np.ndarray:
        """Give the position of each cell's batch, or -1 if that has no row."""
        if batches is None:
            return np.full(n_cells, -1)
        return pd.Index(self.batches, dtype=object).get_indexer(pd.Index(batches))


@dataclass(frozen=True)
class Weights:
    """All that a module has learnt: its named arrays, and the `batches` of its fitted parts."""

    arrays: dict[str, np.ndarray]
    batches: dict[str, list[str]]

    @classmethod
    def of(cls, module: nn.Module) -> "Weights":
        """Read a module."""
        parts = {name: x for name, x in module.named_modules() if isinstance(x, Fitted)}
        return cls(
            {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()},
            {name: part.batches for name, part in parts.items() if part.batches},
        )

    def load_into(self, module: nn.Module) -> None:
        """Set a module's weights, whose shapes may differ from those that it starts with."""
        wanted = module.state_dict(keep_vars=True)
        if odd := sorted(wanted.keys() ^ self.arrays.keys()):
            raise InputError(
                f"The saved model has or lacks weights that this release does not know "
                f"({show(odd, 3)}). Load it with the release that saved it."
            )
        for name, tensor in wanted.items():
            tensor.data = torch.from_numpy(self.arrays[name])
        for name, batches in self.batches.items():
            vars(module.get_submodule(name))["batches"] = batches
