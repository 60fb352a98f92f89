"""Placing a query in the reference's space, unswayed by the types that the reference lacks."""

import numpy as np

from scbridge._align.adapter import Adapter, AdapterFitter, Cells
from scbridge._align.batches import estimate_batch_offsets
from scbridge._align.clusters import Clusters
from scbridge._align.novelty import THRESHOLD, Judge

#: A query is placed again if more than this share of it is novel, and enough cells are not.
_SWAYING_SHARE, _MIN_FAMILIAR_CELLS = 0.1, 30


def _novel(judge: Judge, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Give whether each cell is novel under the first guess, and its group."""
    scores, groups = judge(judge.guesses)(cells.own)
    return scores > THRESHOLD, groups


def place_query(fitter: AdapterFitter, seed: int) -> tuple[Adapter, Cells, Judge]:
    """Fit the adapter, and place the cells that it was fitted to.

    A large novel group, such as a tumour, drags the query's mean along and so misplaces the known
    cells beside it. Once such a group is found, the others are placed by themselves, unless most
    of them then look novel too.
    """

    def fit(offsets: dict[str, np.ndarray]) -> tuple[Adapter, Cells, Judge]:
        adapter, cells = fitter.fit(offsets)
        clusters = Clusters(fitter, cells.own[:, : adapter.n_structure], seed)
        return adapter, cells, Judge(fitter.projection, adapter, cells, clusters)

    adapter, cells, judge = fit({})
    novel, groups = _novel(judge, cells)
    if offsets := estimate_batch_offsets(fitter, cells, judge.guesses, novel):
        adapter, cells, judge = fit(offsets)
        novel, groups = _novel(judge, cells)
    # Beside the largest novel group, all other cells may look novel only for being misplaced.
    for familiar in (~novel, ~novel | (groups > 0)):
        if _MIN_FAMILIAR_CELLS <= familiar.sum() < (1 - _SWAYING_SHARE) * len(cells):
            again, moved = fitter.fit(offsets, familiar)
            second = Judge(fitter.projection, again, moved, judge.clusters)
            still_novel, _ = _novel(second, moved)
            if still_novel[familiar].mean() < 0.5:
                return again, moved, second
    return adapter, cells, judge
