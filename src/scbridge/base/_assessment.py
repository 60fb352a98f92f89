"""What is learned about a query once the network is trained: novelty, calibration, markers."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from scbridge._align.adapter import Adapter
from scbridge._align.calibration import Calibration, fit_calibration
from scbridge._align.markers import GroupMoments
from scbridge._align.novelty import Novelty
from scbridge._align.projection import Projection
from scbridge.base._calls import Thresholds
from scbridge.base._preparation import Query

_CALIBRATION_CELLS = 2_000
_SPLITS = 3


@dataclass
class QueryFit:
    """All that is kept of one query."""

    adapter: Adapter
    novelty: Novelty
    calibration: Calibration
    #: The genes of the cells called as each type, and of each group of clusters.
    types: GroupMoments
    groups: GroupMoments


def assess(
    projection: Projection, query: Query, logits: np.ndarray, seed: int, *, uses_composition: bool
) -> QueryFit:
    """Judge the network's `logits` for the cells that the query was fitted to."""
    adapter, cells, rng = query.adapter, query.cells, np.random.default_rng(seed)
    assert cells.counts is not None
    novelty = query.judge(softmax(logits, axis=1))
    scores, groups = novelty(cells.own)
    familiar = scores <= Thresholds.max_novelty

    pool = np.flatnonzero(familiar) if familiar.sum() >= 10 else np.arange(len(cells))
    rows = np.sort(rng.permutation(pool)[:_CALIBRATION_CELLS])
    halves = adapter.halves(cells.counts[rows], _SPLITS, rng)
    ceiling = 1.0
    if not uses_composition:
        # A network on raw genes can be consistent and yet wrong, as when it gives every cell one
        # type. It is taken to be right no more often than it agrees with the denoised guess.
        guess = query.judge.guesses.argmax(axis=1)
        ceiling = float((guess == logits.argmax(axis=1))[rows].mean())
    calibration = fit_calibration(
        logits[rows],
        cells.depth[rows],
        cells.own[rows],
        halves,
        projection.reproducibility,
        ceiling,
    )
    if uses_composition:
        calibration.doubt = adapter.composition.doubt

    values = adapter.normalizer(cells.counts)
    types = GroupMoments.of(values, np.where(familiar, logits.argmax(axis=1), -1), logits.shape[1])
    by_group = GroupMoments.of(values, groups, int(novelty.groups.max()) + 1)
    return QueryFit(adapter, novelty, calibration, types, by_group)
