"""Each batch's technical shift, told apart from its composition and from new cell types."""

import numpy as np

from scbridge._linalg import TINY, weighted_means
from scbridge._naming.settings import NamingSettings


def batch_shifts(
    points: np.ndarray, chances: np.ndarray, batches: np.ndarray, settings: NamingSettings
) -> np.ndarray:
    """Give the batches × columns shifts of `points`, whose cells have `chances` of the types.

    Only what moves several types alike is known to be technical. So a batch's shift is the median
    of its types' shifts, which one new type cannot sway, and a batch of one type is left as it is.
    Where the types disagree, the shift comes from wrong calls or the batch's mix, and is dropped.
    """
    types = chances[:, :-1] / (chances[:, :-1].sum(axis=1, keepdims=True) + TINY)
    centres = weighted_means(points, types)
    usual = types.mean(axis=0) @ ((centres - points.mean(axis=0)) ** 2).sum(axis=1)
    shifts = np.zeros((batches.max() + 1, points.shape[1]), dtype=np.float32)
    for batch in np.unique(batches):
        weights = types[batches == batch]
        ours, shares = weighted_means(points[batches == batch], weights), weights.mean(axis=0)
        seen, expected = ours - shares @ ours, centres - shares @ centres
        shown = max(shares @ (seen * expected).sum(axis=1), 0) ** 2
        contrast = shown / (shares @ (expected**2).sum(axis=1) + TINY)
        if contrast > settings.batch_contrast * usual and shares.max() <= settings.batch_purity:
            say, moves = np.sqrt(shares) / np.sqrt(shares).sum(), ours - centres
            each = np.broadcast_to(say[:, None], moves.shape)
            shift = np.quantile(moves, 0.5, axis=0, weights=each, method="inverted_cdf")
            disagreement = say @ (moves - shift) ** 2
            shifts[batch] = shift * np.maximum(1 - disagreement / (shift**2 + TINY), 0)
    return shifts - shifts[batches].mean(axis=0)
