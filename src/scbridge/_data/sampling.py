"""Choosing the cells of a query that a model is fitted to."""

import numpy as np
import pandas as pd

from scbridge._checks import InputError
from scbridge._data.counts import Counts
from scbridge._data.reader import Reader
from scbridge._matrices.rows import stratified_sample

_MIN_CELLS = 10
_CELLS_PER_GROUP = 20
_LEAST_RUNS = 3_000


def sample_query(reader: Reader, max_cells: int, seed: int) -> tuple[Counts, np.ndarray]:
    """Read about `max_cells` non-empty cells, and say which rows they are.

    The sample is even, so as to keep the composition, but leaves out no batch and no given type.
    """
    rows, rng = reader.cell_rows(), np.random.default_rng(seed)
    if len(rows) > max_cells:
        # One run of rows from each stretch of the data, since a file gives a run at once.
        length = int(np.clip(max_cells // _LEAST_RUNS, 1, len(rows) // max_cells))
        edges = np.linspace(0, len(rows), max_cells // length + 1).astype(int)
        parts = [
            (rng.integers(edges[:-1], edges[1:] - length + 1)[:, None] + range(length)).ravel()
        ]
        for groups in (reader.labels, reader.batches):
            if groups is not None:
                codes, names = pd.factorize(groups[rows])
                parts.append(stratified_sample(codes, _CELLS_PER_GROUP * len(names), rng))
        rows = rows[np.unique(np.concatenate(parts))]
    counts, rows = reader.read_non_empty(rows)
    if len(counts) < _MIN_CELLS:
        raise InputError(
            f"Only {len(counts)} cells of modality {reader.source.modality!r} have counts on the "
            f"shared genes, and at least {_MIN_CELLS} are needed. Check `layer`, and the "
            "filters that made this modality."
        )
    return counts, rows
