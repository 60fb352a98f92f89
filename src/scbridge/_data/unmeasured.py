"""Leaving out the features that some cells of a modality never measured."""

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._matrices.matrix import Matrix, spread_rows
from scbridge._matrices.padding import find_padding
from scbridge._matrices.signature import PANEL

_CELLS, _RUNS, _MAX_GROUPS = 5_000, 20, 100


def measured_features(matrix: Matrix, batches: np.ndarray | None) -> pd.DataFrame:
    """Give the part of `matrix.var` that every cell measured.

    A join is looked for between the batches, then between the groups of any other column, and
    last between runs of rows, since nothing need record it.
    """
    obs = matrix.adata.obs
    names = np.full(len(obs), "") if batches is None else batches
    every = pd.Series(names).groupby(names, sort=False).indices.values()
    size = max(_CELLS // len(every), 1)
    rows = np.sort(np.concatenate([r[spread_rows(len(r), size)] for r in every]))
    columns = (pd.factorize(c.iloc[rows].astype(str))[0] for _, c in obs.items())
    groupings = [
        pd.factorize(names[rows])[0],
        *sorted((codes for codes in columns if codes.max() < _MAX_GROUPS), key=np.max),
        np.arange(len(rows)) * min(_RUNS, len(rows) // _RUNS) // len(rows),
    ]
    values = matrix.rows(rows)
    padded, lacking = find_padding(values, groupings, matrix.assay)
    if not lacking.any():
        return matrix.var
    found, rows = values.getnnz(axis=0), rows[padded]
    who = (
        f"Cells such as {show(obs.index[rows[[0, -1]]])}"
        if batches is None
        else f"Cells of the batches {show(pd.unique(batches[rows]))}"
    )
    examples = matrix.var.index[np.argsort(-found * lacking, kind="stable")[: lacking.sum()]]
    said = (
        f"{who} in {matrix} have only zeros for {lacking.sum():,} features that like cells have "
        f"({show(examples, 3)}), as after a join of data with different features."
    )
    if (left := (found[~lacking] > 0).sum()) < min(PANEL, lacking.sum()):
        raise InputError(
            f"{said} Only {left:,} are measured in all cells. Pass the parts as modalities of "
            "their own, each with its own features, and list them in `reference` or `query`."
        )
    logger.warning(f"{said} These features are left out for all of its cells.")
    return matrix.var[~lacking]
