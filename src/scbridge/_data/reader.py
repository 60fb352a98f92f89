"""Reading any cells of a modality through its fields."""

from collections.abc import Sequence

import numpy as np
from mudata import MuData

from scbridge._data.counts import Counts
from scbridge._data.droplets import cut_of_cells
from scbridge._data.features import GeneMatrix, PeakMatrix
from scbridge._data.fields import Field
from scbridge._data.workers import each
from scbridge._matrices.matrix import depths
from scbridge._matrices.rows import chunks


class Reader:
    """Reads the `fields` of one modality from a MuData."""

    def __init__(self, mdata: MuData, fields: Sequence[Field]) -> None:
        opened = {field.kind: field.open(mdata) for field in fields}
        self.source = fields[0].source
        self.mdata, self.adata = mdata, mdata[self.source.modality]
        self._genes: GeneMatrix = opened["counts"]
        self._peaks: PeakMatrix | None = opened.get("peaks")
        self._latent: np.ndarray | None = opened.get("structure")
        self.matrix, self.present = self._genes.matrix, self._genes.present
        self.labels: np.ndarray = opened.get("labels", np.full(len(self), -1))
        self.batches: np.ndarray | None = opened.get("batch")
        #: For each cell, its row in the modality with its RNA, or -1; None without that modality.
        self.pairs: np.ndarray | None = opened.get("pairs")
        self.repeated, self.is_backed = self._genes.repeated, self.adata.isbacked
        #: The depth below which each row is an empty droplet. A labelled row is a cell.
        self._cuts: np.ndarray | None = None
        self._whole = self.source.kind == "integers"
        if cuts := self.source.droplet_cuts:
            self._cuts = cut_of_cells(cuts, self.batches, len(self)) * (self.labels < 0)

    def __len__(self) -> int:
        return self.adata.n_obs

    def check(self) -> None:
        """Refuse bad values in the matrices that are in memory."""
        self.matrix.check()
        if self._peaks is not None:
            self._peaks.matrix.check()

    def read(self, index: np.ndarray) -> Counts:
        """Read the given cells. An empty droplet is read as having no genes."""
        rows, marked = self.matrix.rows(index), self._genes.mitochondrial
        totals = rows @ np.ones_like(marked)
        peaks = None
        if self._peaks is not None:
            own = self.source.peaks == self.source.modality
            peaks = self._peaks.gather(
                rows if own else self._peaks.matrix.rows(self._peaks.rows[index])
            )
        if self._cuts is not None:
            is_cell, rows = depths(rows, counts=self._whole) >= self._cuts[index], rows.copy()
            rows.data *= np.repeat(is_cell, np.diff(rows.indptr))
            rows.eliminate_zeros()
        return Counts(
            self._genes.gather(rows),
            totals,
            rows @ marked if marked.any() else np.zeros_like(totals),
            self.labels[index],
            None if self.batches is None else self.batches[index],
            peaks,
            None if self._latent is None else self._latent[index],
        )

    def cell_rows(self) -> np.ndarray:
        """Give the rows that are not empty droplets, which takes a pass over the matrix."""
        rows = np.arange(len(self))
        if self._cuts is None:
            return rows
        return rows[self.matrix.depths(rows, counts=self._whole) >= self._cuts]

    def read_non_empty(self, rows: np.ndarray) -> tuple[Counts, np.ndarray]:
        """Read those of `rows` that have something to go on, and say which they are."""
        if self.is_backed and len(parts := [rows[part] for part in chunks(len(rows))]) > 1:
            counts = Counts.stacked(each(self.read, parts, from_file=True))
        else:
            counts = self.read(rows)
        kept = np.flatnonzero(~counts.empty)
        return (counts, rows) if len(kept) == len(rows) else (counts[kept], rows[kept])
