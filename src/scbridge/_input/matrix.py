"""Finding the counts of a modality, and reading rows of them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset
from scipy import sparse

from scbridge._checks import InputError, show

SCALES = ("counts", "normalized")
_PROBE_CELLS = 500
_CHECK_CELLS = 20_000
_MAX_LOGGED = 20  # log2 of a million
_MAX_LOGGED_SKEW = 15


@dataclass
class Matrix:
    """One matrix of a modality: ``"X"``, ``"raw"`` or ``"layers/<name>"``."""

    adata: AnnData
    modality: str
    location: str

    def __str__(self) -> str:
        return f"{self.location} of modality {self.modality!r}"

    @property
    def var(self) -> pd.DataFrame:
        """The features of this matrix, which `raw` keeps apart."""
        return self.adata.raw.var if self.location == "raw" else self.adata.var

    @cached_property
    def values(self) -> Any:
        """The matrix as stored, except that one stored by column is rearranged by row."""
        if self.location.startswith("layers/"):
            stored = self.adata.layers[self.location.removeprefix("layers/")]
        else:
            stored = self.adata.raw.X if self.location == "raw" else self.adata.X
        if isinstance(stored, CSCDataset):
            stored = stored.to_memory()
        return stored.tocsr() if sparse.issparse(stored) else stored

    def rows(self, index: np.ndarray) -> sparse.csr_matrix:
        """Copy the given rows, in the given order."""
        wanted, order = np.unique(index, return_inverse=True)  # files are read in order
        whole_run = wanted[-1] - wanted[0] + 1 == len(wanted)
        block = self.values[slice(int(wanted[0]), int(wanted[-1]) + 1) if whole_run else wanted]
        if not sparse.issparse(block):
            block = np.asarray(block, dtype=np.float32)
        block = sparse.csr_matrix(block, dtype=np.float32, copy=True)
        self._check_finite(block.data)
        block.sum_duplicates()
        block.eliminate_zeros()
        return block if np.array_equal(wanted, index) else block[order]

    def probe(self, n_cells: int = _PROBE_CELLS) -> sparse.csr_matrix:
        """Read a few rows from all over the matrix."""
        last = self.adata.n_obs - 1
        return self.rows(np.unique(np.linspace(0, last, n_cells).astype(int)))

    def check(self) -> None:
        """Refuse missing values now, if the matrix is in memory. A file is checked as it is read."""
        if sparse.issparse(self.values):
            self._check_finite(self.values.data)
        elif isinstance(self.values, np.ndarray):
            for start in range(0, len(self.values), _CHECK_CELLS):
                self._check_finite(self.values[start : start + _CHECK_CELLS])

    def _check_finite(self, values: np.ndarray) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(
                f"{self} has NaN or infinite values. Pass the raw counts, or set the missing "
                "values to zero if that is what they mean."
            )


def _kind(sample: sparse.csr_matrix, assay: str) -> str:
    """Tell ``"integers"``, unlogged ``"scores"``, ``"logged"`` and ``"scaled"`` values apart."""
    values = sample.data
    if (values < 0).any():
        return "logged" if assay == "protein" else "scaled"
    if (values == np.round(values)).all():
        return "integers"
    if values.max() > _MAX_LOGGED:
        return "scores"
    if assay == "protein":
        return "logged"
    totals = np.asarray(sample.sum(axis=1)).ravel()
    totals = totals[totals > 0]
    same_totals = len(totals) > 1 and np.ptp(totals) < 0.01 * totals.mean()
    heavy_tail = np.quantile(values, 0.9999) > _MAX_LOGGED_SKEW * np.median(values)
    return "scores" if same_totals or heavy_tail else "logged"


def _candidates(adata: AnnData, modality: str, layer: str | None) -> list[str]:
    layers = [name for name in adata.layers if name is not None]
    present = {"X": adata.isbacked or adata.X is not None, "raw": adata.raw is not None}
    if layer is not None:
        if layer in layers:
            return [f"layers/{layer}"]
        if present.get(layer):
            return [layer]
        choices = [*layers, *(name for name in present if present[name])]
        raise InputError(
            f"Modality {modality!r} has no layer {layer!r}. Set `layer` to one of {show(choices)}."
        )
    named = [name for name in layers if re.search("count|raw|umi", name, re.IGNORECASE)]
    named.sort(key=lambda name: name.lower() != "counts")
    found = ["X"] * present["X"] + [f"layers/{name}" for name in named] + ["raw"] * present["raw"]
    if not found:
        raise InputError(
            f"Modality {modality!r} has no X. Set `layer` to the one with counts: {show(layers)}."
        )
    return found


def find_matrix(
    adata: AnnData, modality: str, assay: str, layer: str | None = None, scale: str | None = None
) -> tuple[Matrix, str]:
    """Choose the matrix to read, counts if there are any, and say which of `SCALES` it holds."""
    if not adata.n_obs or not adata.n_vars:
        raise InputError(
            f"Modality {modality!r} has {adata.n_obs} cells and {adata.n_vars} features. Check "
            "the filter that made it."
        )
    found: dict[str, Matrix] = {}
    for location in _candidates(adata, modality, layer):
        matrix = Matrix(adata, modality, location)
        kind = _kind(matrix.probe(), assay)
        found.setdefault(kind, matrix)
        if kind == "integers" or (scale == "normalized" and kind != "scaled"):
            break
    for kind in ("integers", "scores", "logged"):
        if kind in found:
            return found[kind], scale or ("normalized" if kind == "logged" else "counts")
    raise InputError(
        f"{found['scaled']} has negative values, as scaled genes do, and no counts were found. "
        "Put the counts in layers['counts'], or set `layer` to counts or log-normalised values "
        f"(layers here: {show(name for name in adata.layers if name is not None)})."
    )
