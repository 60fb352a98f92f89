"""Placing a query in the reference's space, unswayed by the types that the reference lacks."""

import numpy as np

from scbridge._align.adapter import Adapter, AdapterFitter, Cells
from scbridge._align.batches import estimate_batch_offsets
from scbridge._align.clusters import Clusters
from scbridge._align.novelty import THRESHOLD, Judge

#: A query is placed again if more than this share of it is novel, and enough cells are not.
_SWAYING_SHARE, _MIN_FAMILIAR_CELLS = 0.1, 30


def _novel(judge: Judge, cells: Cells) -> np.ndarray:
    return judge(judge.guesses)(cells.own)[0] > THRESHOLD


def place_query(fitter: AdapterFitter, seed: int) -> tuple[Adapter, Cells, Judge]:
    """Fit the adapter, and place the cells that it was fitted to.

    A large novel group, such as a tumour, drags the query's mean along and so misplaces the known
    cells beside it. Once such a group is found, the others are placed by themselves.
    """

    def fit(offsets: dict[str, np.ndarray]) -> tuple[Adapter, Cells, Judge]:
        adapter, cells = fitter.fit(offsets)
        clusters = Clusters(fitter, cells.own[:, : adapter.n_structure], seed)
        return adapter, cells, Judge(fitter.projection, adapter, cells, clusters)

    adapter, cells, judge = fit({})
    if fitter.counts.batches is not None:
        offsets = estimate_batch_offsets(fitter, adapter, cells, _novel(judge, cells))
        adapter, cells, judge = fit(offsets)
    novel = _novel(judge, cells)
    if novel.mean() > _SWAYING_SHARE and (~novel).sum() >= _MIN_FAMILIAR_CELLS:
        adapter, cells = fitter.fit(adapter.correction.batch_offsets, ~novel)
        judge = Judge(fitter.projection, adapter, cells, judge.clusters)
    return adapter, cells, judge
