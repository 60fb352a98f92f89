"""Each batch's technical shift, told apart from its composition and from new cell types."""

import numpy as np
import pandas as pd

from scbridge._align import linalg
from scbridge._align.adapter import AdapterFitter, Cells

_PASSES = 3
#: A type is suspect in a batch where over this share of it is novel.
_SUSPECT = 0.25
#: Cells count as one type if this share has one call, or if they spread less than this many times
#: as much as a type does.
_PURE, _TIGHT = 0.85, 1.5


def _technical_offsets(
    scores: np.ndarray, types: np.ndarray, batches: np.ndarray, n: int
) -> np.ndarray:
    """Give each batch's shift when the cells' `types` are only estimates.

    Wrong estimates let part of a batch's composition pass for a shift. That part points the way
    that the composition does, and is taken out.
    """
    offsets = linalg.batch_offsets(scores, types, batches, n)
    mixes = linalg.weighted_means(types, linalg.one_hot(batches, n)) - types.mean(axis=0)
    due_to_mix = mixes @ linalg.weighted_means(scores, types)
    precision = 1 / (scores.var(axis=0) + linalg.TINY)
    leak = (offsets * due_to_mix) @ precision / (due_to_mix**2 @ precision + linalg.TINY)
    return offsets - np.clip(leak, 0, 1)[:, None] * due_to_mix


def _witnesses(
    points: np.ndarray, calls: np.ndarray, novel: np.ndarray, batches: np.ndarray
) -> np.ndarray:
    """Mark the cells that can show their batch's shift.

    A new type that only one sample holds, such as a tumour, would be taken for a shift of that
    sample and corrected away. Only a shift that moves several types is known to be technical.
    """
    within = (
        (points - pd.DataFrame(points).groupby(calls).transform("mean").to_numpy()) ** 2
    ).mean()

    def one_type(rows: np.ndarray) -> bool:
        pure = np.bincount(calls[rows]).max() >= _PURE * rows.sum()
        return bool(pure or points[rows].var(axis=0).mean() < _TIGHT * within)

    suspect = pd.Series(novel).groupby([batches, calls]).transform("mean").to_numpy() > _SUSPECT
    witnesses = np.zeros(len(calls), dtype=bool)
    for batch in np.unique(batches):
        rows = batches == batch
        if suspect[rows].mean() < 0.5 or one_type(rows & suspect):
            rows &= ~suspect
        if rows.any() and not one_type(rows):
            witnesses |= rows
    return witnesses


def estimate_batch_offsets(
    fitter: AdapterFitter, cells: Cells, types: np.ndarray, novel: np.ndarray
) -> dict[str, np.ndarray]:
    """Alternate between the cells' types and the batches' shifts, as each needs the other.

    It starts from the `cells` of an uncorrected fit, their `types` and which are `novel`.
    """
    if fitter.counts.batches is None:
        return {}
    projection, (codes, names) = fitter.projection, pd.factorize(fitter.counts.batches)
    points = cells.aligned[:, : projection.n_contrasts]
    rows = _witnesses(points, types.argmax(axis=1), novel, codes)
    if not rows.any():
        return {}

    def offsets_under(types: np.ndarray) -> dict[str, np.ndarray]:
        offsets = _technical_offsets(fitter.centred[rows], types[rows], codes[rows], len(names))
        offsets[np.bincount(codes[rows], minlength=len(names)) == 0] = 0
        offsets = (offsets - offsets[codes].mean(axis=0)).astype(np.float32)
        return dict(zip(names, offsets, strict=True))

    for _ in range(_PASSES - 1):
        adapter, cells = fitter.fit(offsets_under(types))
        types = adapter.first_guess(cells, projection)
    return offsets_under(types)
