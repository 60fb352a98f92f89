"""Finding the counts of a modality, and reading rows of them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._linalg import log_normalize
from scbridge._matrices.feature_types import assay_columns, interval_share
from scbridge._matrices.rows import chunks
from scbridge._matrices.values import (
    KINDS,
    MAX_LOGGED,
    likely_kind,
    log_base,
    proven_kind,
    unlogged,
)

SCALES = ("counts", "normalized")
_PROBE_CELLS = 500
#: Above so many rows, a sample is at least so many runs, each of at most so many rows.
_SHORT, _RUNS, _RUN_ROWS = 30_000, 100, 16
_DENSE_BLOCK = 10_000_000  # values
#: So many empty rows are a sample if they have this share of a cell's features in another matrix.
_MIN_EMPTIED, _AS_DEEP = 10, 0.25


def spread_rows(n_rows: int, n: int) -> np.ndarray:
    """Choose about `n` rows from all over a matrix.

    A compressed file gives a run of rows as quickly as one, so a long matrix is read in runs.
    """
    length = 1 if n_rows <= max(_SHORT, n) else int(np.clip(n // _RUNS, 1, _RUN_ROWS))
    starts = np.linspace(0, n_rows - length, min(n, n_rows) // length).astype(int)
    return np.unique(starts[:, None] + np.arange(length))


def _as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """Give sorted, distinct rows as a slice if they have no gap."""
    first, last = int(rows[0]), int(rows[-1])
    return slice(first, last + 1) if last - first + 1 == len(rows) else rows


def _take_rows(stored: Any, rows: np.ndarray) -> sparse.csr_matrix:
    """Give sorted, distinct rows of any kind of matrix, as float32. All rows share its memory."""
    if sparse.issparse(getattr(stored, "_meta", None)):  # a dask array of sparse chunks
        stored, rows = stored[_as_slice(rows)].compute().tocsr(), np.arange(len(rows))
    if not (sparse.issparse(stored) or isinstance(stored, CSRDataset)):
        step = max(1, _DENSE_BLOCK // stored.shape[1])
        parts = (stored[_as_slice(rows[part])] for part in chunks(len(rows), step))
        blocks = [sparse.csr_matrix(np.asarray(part, dtype=np.float32)) for part in parts]
        return sparse.vstack(blocks, format="csr")
    if not sparse.issparse(stored):
        stored = stored[_as_slice(rows)]
    elif len(rows) < stored.shape[0]:  # SciPy copies a list of rows faster than a slice of them
        stored = stored[rows]
    block = stored.tocsr()
    data = block.data.astype(np.float32, copy=False)
    return sparse.csr_matrix((data, block.indices, block.indptr), block.shape)


def sort_columns(block: sparse.csr_matrix) -> sparse.csr_matrix:
    """Order each row's entries by column. The round trip takes linear time, unlike a sort."""
    return block if block.has_sorted_indices else block.tocsc().tocsr()


def _canonical(block: sparse.csr_matrix) -> sparse.csr_matrix:
    """Store each non-zero value once, in order, in a copy if `block` does not."""
    if not (block.has_canonical_format and block.data.all()):
        block = block.copy() if block.has_sorted_indices else sort_columns(block)
        block.sum_duplicates()
        block.eliminate_zeros()
    return block


def depths(rows: sparse.csr_matrix, *, counts: bool) -> np.ndarray:
    """Give each row's total, if it holds plain `counts`, or else its number of features."""
    return rows @ np.ones(rows.shape[1]) if counts else np.diff(rows.indptr)


@dataclass
class Matrix:
    """One matrix of a modality: ``"X"``, ``"raw"`` or ``"layers/<name>"``.

    If it has several types of feature, `var`, `probe` and `rows` give only those of the `assay`.
    """

    adata: AnnData
    modality: str
    location: str
    assay: str

    def __str__(self) -> str:
        return f"{self.location} of modality {self.modality!r}"

    @property
    def stored_var(self) -> pd.DataFrame:
        """The features of `stored`, which `raw` keeps apart."""
        return self.adata.raw.var if self.location == "raw" else self.adata.var

    @cached_property
    def columns(self) -> np.ndarray | None:
        """The columns of `stored` that are read, or None for all."""
        var = self.stored_var
        if var.index.equals(self.adata.var_names):  # `raw` may predate the column of types
            var = self.adata.var
        return assay_columns(var, self.assay)

    @cached_property
    def var(self) -> pd.DataFrame:
        """The features that are read."""
        return self.stored_var if self.columns is None else self.stored_var.iloc[self.columns]

    @cached_property
    def stored(self) -> Any:
        """The matrix as the AnnData holds it, with every type of feature."""
        if self.location.startswith("layers/"):
            stored = self.adata.layers[self.location.removeprefix("layers/")]
        else:
            stored = self.adata.raw.X if self.location == "raw" else self.adata.X
        # Every row of a file stored by column takes a pass over all of it.
        return stored.to_memory() if isinstance(stored, CSCDataset) else stored

    @cached_property
    def _by_row(self) -> Any:
        return self.stored.tocsr() if sparse.issparse(self.stored) else self.stored

    @cached_property
    def evident_kind(self) -> str | None:
        """The one of `KINDS` that the matrix holds, or None if scores and logs both fit."""
        sample = self.probe()
        if kind := proven_kind(sample, self.assay):
            return kind
        # Small fractions in peaks are TF-IDF, whatever their shape.
        return "logged" if interval_share(self.var.index) > 0.5 else likely_kind(sample)

    @property
    def kind(self) -> str:
        """The one of `KINDS` that the matrix holds, or may hold."""
        return self.evident_kind or "logged"

    def _take(self, stored: Any, rows: np.ndarray) -> sparse.csr_matrix:
        block = _take_rows(stored, rows)
        return _canonical(block if self.columns is None else block[:, self.columns])

    def probe(self, n_cells: int = _PROBE_CELLS) -> sparse.csr_matrix:
        """Read a few rows from all over the matrix, unchecked."""
        return self._take(self.stored, spread_rows(self.adata.n_obs, n_cells))

    def unlogged(self, rows: sparse.csr_matrix) -> sparse.csr_matrix:
        """Undo the log, if any, of rows of this matrix."""
        return unlogged(rows) if self.evident_kind == "logged" else rows

    def unlogged_probe(self, n_cells: int) -> sparse.csr_matrix:
        """Read a few rows from all over the matrix, checked and with any log undone."""
        sample = self.probe(n_cells)
        self._check_values(sample.data)
        return self.unlogged(sample)

    def rows(self, index: np.ndarray) -> sparse.csr_matrix:
        """Give some rows, in the given order. They may be the user's own, and must not change."""
        wanted, order = np.unique(index, return_inverse=True)  # files are read in order
        block = self._take(self._by_row, wanted)
        self._check_values(block.data)
        return block if np.array_equal(wanted, index) else block[order]

    def normalised(
        self, index: np.ndarray, to_genes: sparse.spmatrix, target: float | None
    ) -> sparse.csr_matrix:
        """Give rows on some genes, log-normalised to a `target` unless they are logged already."""
        rows = self.rows(index)
        values = rows @ to_genes
        return log_normalize(values, depths(rows, counts=True), target) if target else values

    def depths(self, index: np.ndarray, *, counts: bool) -> np.ndarray:
        """Give the `depths` of the given rows, reading a bounded number at a time."""
        parts = (self.rows(index[part]) for part in chunks(len(index)))
        return np.concatenate([depths(part, counts=counts) for part in parts])

    def lacks_cells_of(self, other: "Matrix") -> bool:
        """Tell whether some rows are empty, as a join leaves them, that the `other` fills."""
        if sparse.issparse(self.stored) or isinstance(self.stored, np.ndarray):
            rows, values = np.arange(self.adata.n_obs), self.stored
        else:
            rows, values = spread_rows(self.adata.n_obs, _PROBE_CELLS), self.probe(_PROBE_CELLS)
        if sparse.issparse(values):
            is_empty = sparse.csr_matrix(values).getnnz(axis=1) == 0
        else:
            is_empty = ~np.asarray(values).any(axis=1)
        if is_empty.sum() < _MIN_EMPTIED or is_empty.all():
            return False
        theirs, usual = (
            other._take(other.stored, some[:: 1 + len(some) // _PROBE_CELLS])
            for some in (rows[is_empty], rows[~is_empty])
        )
        deep = np.diff(theirs.indptr) > _AS_DEEP * np.median(np.diff(usual.indptr))
        # Scaling gives cells that are truly empty values too, but all the same ones.
        return len(np.unique(theirs[deep] @ np.arange(theirs.shape[1]))) >= _MIN_EMPTIED

    def check(self) -> None:
        """Refuse bad values now, if the matrix is in memory. A file is checked as it is read."""
        if sparse.issparse(self.stored) or isinstance(self.stored, np.ndarray):
            read = self.stored if self.columns is None else self.stored[:, self.columns]
            self._check_values(read.data if sparse.issparse(read) else np.asarray(read))

    def _check_values(self, values: np.ndarray) -> None:
        lowest, highest = values.min(initial=0), values.max(initial=0)  # NaN spreads to both
        if not np.isfinite([lowest, highest]).all():
            raise self.unusable("missing")
        if lowest < 0 and not (self.assay == "protein" and self.kind == "logged"):
            raise self.unusable("scaled")

    def unusable(self, kind: str) -> InputError:
        """Say that the matrix holds ``"missing"``, ``"mixed"`` or ``"scaled"`` values."""
        advice = {
            "missing": "Pass the raw counts, or set the missing values to zero if that is what "
            "they mean.",
            "mixed": "Give all samples the same kind of values before they are joined.",
            "scaled": "Put the counts in layers['counts'], or set `layer` to counts or "
            f"log-normalised values (layers here: {show(_layers(self.adata))}). For antibodies "
            "after CLR or dsb, set `assay` to 'protein'.",
        }[kind]
        return InputError(f"{self} has {KINDS[kind]}. {advice}")

    def require_counts(self, scale: str | None = None) -> None:
        """Refuse peaks that cannot be summed. Their `scale` may be known already."""
        if (scale or self.scale(None)) != "counts":
            raise InputError(
                f"{self} holds transformed values, such as TF-IDF, but peaks are summed as "
                "counts. Put the peaks' counts in layers['counts'], or set `layer`."
            )

    def scale(self, stated: str | None) -> str:
        """Give the one of `SCALES` that the matrix holds, refusing a `stated` one it cannot."""
        if stated is None and self.evident_kind is None:
            raise InputError(
                f"Cannot tell whether {self} holds logged values or unlogged scores: its small "
                f"fractions fit both. Set `input_scale` for {self.modality!r} to 'normalized' if "
                "they were logged and to 'counts' if not, or put the counts in layers['counts']."
            )
        if stated is None:
            return "normalized" if self.kind == "logged" else "counts"
        sample = self.probe()
        if stated == "counts":
            wrong = log_base(sample) is not None or sample.data.min(initial=0) < 0
        else:
            too_large = self.assay != "protein" and sample.data.max(initial=0) > MAX_LOGGED
            wrong = self.kind == "integers" or too_large
        if wrong:
            raise InputError(
                f"`input_scale` is {stated!r}, but {self} holds {KINDS[self.kind]}; 'normalized' "
                "is for values that have been logged. Leave it out, or map only the modality "
                "that needs it, as in `input_scale={'atac': 'counts'}`."
            )
        return stated


def _layers(adata: AnnData) -> list[str]:
    return [name for name in adata.layers if name is not None]  # anndata 0.13 lists X as None


def count_layers(adata: AnnData) -> list[str]:
    """Name the layers that are called something like counts, the likeliest first."""
    named = [name for name in _layers(adata) if re.search("count|raw|umi", name, re.IGNORECASE)]
    return sorted(named, key=lambda name: (name.lower() != "counts", name))


def _has_x(adata: AnnData) -> bool:
    try:  # a backed file without one has no such entry, or one without a shape
        return getattr(adata.X, "shape", None) is not None
    except KeyError:
        return False


def layer_names(adata: AnnData) -> list[str]:
    """List what `layer` can name."""
    return [*_layers(adata), *["X"] * _has_x(adata), *["raw"] * (adata.raw is not None)]


def _locations(adata: AnnData, modality: str, layer: str | None) -> list[str]:
    layers, names = _layers(adata), layer_names(adata)
    if layer is None:
        x, raw = ["X"] * _has_x(adata), ["raw"] * (adata.raw is not None)
        if found := [*x, *(f"layers/{name}" for name in count_layers(adata)), *raw]:
            return found
        raise InputError(
            f"Modality {modality!r} has no X. Set `layer` to the one with counts: {show(layers)}."
        )
    if layer not in names:
        raise InputError(
            f"Modality {modality!r} has no layer {layer!r}. Set `layer` to one of {show(names)}."
        )
    return [f"layers/{layer}" if layer in layers else layer]


def find_matrix(
    adata: AnnData,
    modality: str,
    assay: str,
    layer: str | None = None,
    *,
    prefer: str = "integers",
) -> Matrix:
    """Choose the matrix to read: one of the kind to `prefer`, or else the closest to counts."""
    if not adata.n_obs or not adata.n_vars:
        raise InputError(
            f"Modality {modality!r} has {adata.n_obs} cells and {adata.n_vars} features. Check "
            "the filter that made it."
        )
    found: dict[str, Matrix] = {}
    x = Matrix(adata, modality, "X", assay) if _has_x(adata) else None
    for location in _locations(adata, modality, layer):
        matrix = Matrix(adata, modality, location, assay)
        if location != "X" and x is not None and matrix.lacks_cells_of(x):
            if layer is None and x.kind != "scaled":
                continue
            raise InputError(
                f"{matrix} is empty for some cells that X has, as when only some of the joined "
                "samples had that layer. Give every sample its counts before the join, or set "
                "`layer` to a matrix that has all cells."
            )
        if matrix.kind == prefer:
            return matrix
        found.setdefault(matrix.kind, matrix)
    # Only counts make up for a matrix with missing values, which may itself have been the counts.
    kind = "missing" if "missing" in found and "integers" not in found else None
    kind = kind or next(kind for kind in KINDS if kind in found)
    if kind in ("mixed", "scaled", "missing"):
        raise found[kind].unusable(kind)
    return found[kind]
