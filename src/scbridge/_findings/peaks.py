"""The peaks of a labelled query, summed over groups of its cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError
from scbridge._data.assays import holds_peaks
from scbridge._data.genes import feature_names
from scbridge._data.roles import peak_rows
from scbridge._matrices.matrix import Matrix, find_matrix, layer_names
from scbridge._matrices.rows import chunks
from scbridge._results import Results
from scbridge.pp._intervals import parse_intervals


@dataclass(frozen=True)
class Peaks:
    """A matrix of peak counts, and its row for each cell of a query."""

    matrix: Matrix
    rows: np.ndarray

    @classmethod
    def of(cls, results: Results, query: str, layer: str | None) -> "Peaks":
        """Find the modality that has a query's peaks, and their counts."""
        mdata, used = results.mdata, results.diagnostics(query).get("peaks", "")
        others = [name for name in mdata.mod if name not in results.modalities]
        for name in [used] if used in mdata.mod else [query, *others]:
            rows = peak_rows(mdata, query, name)
            if rows is not None and layer_names(mdata[name]) and holds_peaks(mdata[name], name):
                matrix = find_matrix(mdata[name], name, "atac", layer)
                matrix.require_counts()
                return cls(matrix, rows)
        raise InputError(
            f"No modality holds peak counts for the cells of {query!r}. Add one that has those "
            "cells, and features named like 'chr1:100-200'."
        )

    @cached_property
    def names(self) -> pd.Index:
        """The peaks' names."""
        return feature_names(self.matrix.var, self.matrix.modality)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """The peaks' places."""
        return parse_intervals(self.names)

    def sums(self, cells: np.ndarray, members: sparse.csr_matrix) -> sparse.csr_matrix:
        """Give groups × peaks sums of some `cells`, by their groups × cells `members`."""
        members = members.astype(bool).astype(np.float32).tocsc()
        parts = chunks(len(cells))
        return sum(members[:, p].tocsr() @ self.matrix.rows(self.rows[cells[p]]) for p in parts)
