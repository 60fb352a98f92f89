"""Finding the empty droplets of a query at setup, and marking them whenever it is read."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from scbridge._matrices.droplets import find_cut
from scbridge._matrices.matrix import Matrix, spread_rows

_SAMPLE, _SAMPLE_PER_BATCH = 20_000, 5_000


def find_cuts(matrix: Matrix, batches: np.ndarray | None) -> list[str] | None:
    """Give ``"<depth>:<batch>"`` for each batch whose rows below that depth are droplets."""
    if matrix.assay == "protein" and matrix.kind == "logged":  # these values have no depth
        return None
    names = np.full(matrix.adata.n_obs, "") if batches is None else batches
    groups, cuts = pd.Series(names).groupby(names, sort=False).indices, []
    for batch, every in groups.items():
        rows = every[spread_rows(len(every), max(_SAMPLE // len(groups), _SAMPLE_PER_BATCH))]
        read = partial(lambda rows, some: matrix.unlogged(matrix.rows(rows[some])), rows)
        if cut := find_cut(matrix.depths(rows, counts=matrix.kind == "integers"), read):
            cuts.append(f"{cut:.2f}:{batch}")
    return cuts or None


def cut_of_cells(cuts: Sequence[str], batches: np.ndarray | None, n_cells: int) -> np.ndarray:
    """Give the depth that each row must reach to be a cell."""
    by_batch = {batch: float(cut) for cut, _, batch in (entry.partition(":") for entry in cuts)}
    names = np.full(n_cells, "") if batches is None else batches
    return pd.Series(names, dtype=object).map(by_batch).fillna(0).to_numpy(float)
