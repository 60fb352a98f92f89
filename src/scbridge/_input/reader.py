"""Reading any cells of a modality as counts on the model's genes."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
from mudata import MuData
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._input import columns
from scbridge._input.genes import GeneMap, are_mitochondrial, feature_names, namings
from scbridge._input.layout import Layout, Source
from scbridge._input.matrix import Matrix, find_matrix
from scbridge._input.roles import require_peak_rows

CHUNK_CELLS = 5_000
NEW_SAMPLE = "For a new sample, fit it with `load_query_data(new, model)` and `train()`."
_MIN_GENES_PRESENT = 0.7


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


def _gather(rows: sparse.csr_matrix, to_genes: sparse.csr_matrix) -> sparse.csr_matrix:
    """Compute ``rows @ to_genes``, skipping the product when it would change nothing."""
    n = to_genes.shape[0]
    if (
        to_genes.shape[1] == to_genes.nnz == n
        and np.array_equal(to_genes.indices, np.arange(n))
        and (np.diff(to_genes.indptr) == 1).all()
    ):
        return rows
    return (rows @ to_genes).sorted_indices()


class Reader:
    """Reads one modality, matching its features by name to those that were set up."""

    def __init__(self, mdata: MuData, layout: Layout, source: Source) -> None:
        name = source.modality
        if name not in mdata.mod:
            raise InputError(
                f"The model was set up with a modality {name!r}, but this data has "
                f"{show(mdata.mod)}. {NEW_SAMPLE}"
            )
        self.source, self.adata = source, mdata[name]
        self.matrix = self._open()
        ways = namings(self.matrix.var, name)
        names = ways.get(source.gene_map.column, ways[None])
        self._to_genes = source.gene_map.matrix(names, len(layout.genes.names))
        #: Which of the model's genes this data has.
        self.present = self._to_genes.getnnz(axis=0) > 0
        self._check_genes(layout)
        symbols = [] if source.holds_peaks or source.assay == "protein" else ways.values()
        marks = [np.zeros(len(names), dtype=bool), *map(are_mitochondrial, symbols)]
        self._summands = np.column_stack([np.ones(len(names)), np.any(marks, axis=0)]).astype(
            np.float32
        )

        self.labels = np.full(self.adata.n_obs, -1)
        given = columns.look_up(mdata, name, source.labels_key) if source.labels_key else None
        if given is not None:
            given = columns.blank_unlabelled(given, layout.unlabelled)
            where = f"Column {source.labels_key!r} of modality {name!r}"
            self.labels = columns.label_codes(given, layout.classes, where)
        self.batches = (
            columns.find_batches(mdata, name, source.batch_key) if source.batch_key else None
        )
        self._latent = self._open_latent(source.structure_key) if source.structure_key else None
        self.peak_matrix: Matrix | None = None
        if source.peaks is not None:
            self._open_peaks(mdata, source.peaks, source.peak_names or [])

    def __len__(self) -> int:
        return self.adata.n_obs

    def _open(self) -> Matrix:
        source = self.source
        matrix, scale = find_matrix(
            self.adata, source.modality, source.assay, source.layer, source.input_scale
        )
        if scale != source.scale:
            raise InputError(
                f"The model was set up with {source.scale} values, but {matrix} looks {scale}. "
                f"Pass the same kind of values. {NEW_SAMPLE}"
            )
        return matrix

    def _check_genes(self, layout: Layout) -> None:
        expected = np.unique(self.source.gene_map.genes)
        missing = expected[~self.present[expected]]
        if len(missing) > (1 - _MIN_GENES_PRESENT) * len(expected):
            raise InputError(
                f"Modality {self.source.modality!r} lacks {len(missing):,} of the "
                f"{len(expected):,} genes that the model was set up with, such as "
                f"{show(layout.genes.names[i] for i in missing[:3])}. {NEW_SAMPLE}"
            )

    def _open_latent(self, key: str) -> np.ndarray:
        where = f"obsm[{key!r}] of modality {self.source.modality!r}"
        if key not in self.adata.obsm:
            raise InputError(
                f"There is no {where}. Set `structure_key` to one of {show(self.adata.obsm)}."
            )
        latent = np.asarray(self.adata.obsm[key], dtype=np.float32).reshape(len(self), -1)
        if not np.isfinite(latent).all():
            raise InputError(f"{where} has NaN or infinite values. Compute it for every cell.")
        return latent

    def _open_peaks(self, mdata: MuData, name: str, expected: list[str]) -> None:
        if name not in mdata.mod:
            raise InputError(
                f"The model reads the peaks of {self.source.modality!r} from a modality "
                f"{name!r}, which this data lacks. Pass a MuData with both. {NEW_SAMPLE}"
            )
        own = name == self.source.modality
        self.peak_matrix = self.matrix if own else find_matrix(mdata[name], name, "atac")[0]
        names = feature_names(self.peak_matrix.var, name)
        missing = pd.Index(expected, dtype=object).difference(names)
        if len(missing):
            raise InputError(
                f"Modality {name!r} lacks {len(missing):,} of the peaks that the model was set up "
                f"with, such as {show(missing[:2])}. {NEW_SAMPLE}"
            )
        self._to_peaks = GeneMap(None, expected, np.arange(len(expected))).matrix(
            names, len(expected)
        )
        self._peak_rows = require_peak_rows(mdata, self.source.modality, name)

    def check(self) -> None:
        """Refuse missing values in the matrices that are in memory."""
        self.matrix.check()
        if self.peak_matrix is not None:
            self.peak_matrix.check()

    def read(self, index: np.ndarray) -> Counts:
        """Read the given cells."""
        rows = self.matrix.rows(index)
        if self.source.scale == "counts" and rows.data.min(initial=0) < 0:
            raise InputError(
                f"{self.matrix} has negative values, so it does not hold counts. Set `layer` to "
                "the counts, or `input_scale='normalized'`."
            )
        totals, mitochondrial = (rows @ self._summands).T
        peaks = None
        if self.peak_matrix is not None:
            own = self.peak_matrix is self.matrix
            peaks = _gather(
                rows if own else self.peak_matrix.rows(self._peak_rows[index]), self._to_peaks
            )
        return Counts(
            _gather(rows, self._to_genes),
            totals,
            mitochondrial,
            self.labels[index],
            None if self.batches is None else self.batches[index],
            peaks,
            None if self._latent is None else self._latent[index],
        )

    def chunks(self) -> Iterator[Counts]:
        """Read every cell, in order, a bounded number at a time."""
        for start in range(0, len(self), CHUNK_CELLS):
            yield self.read(np.arange(start, min(start + CHUNK_CELLS, len(self))))


def stratified_sample(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Choose sorted rows, up to the same number from each group and `size` in all."""
    if len(groups) <= size:
        return np.arange(len(groups))
    order = rng.permutation(len(groups))
    rank = pd.Series(groups[order]).groupby(groups[order]).cumcount().to_numpy()
    size = max(size, int((rank == 0).sum()))
    return np.sort(order[np.argsort(rank, kind="stable")[:size]])
