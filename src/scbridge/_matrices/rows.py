"""How many rows are read at a time, and which are taken when not all are."""

import numpy as np
import pandas as pd

CHUNK_CELLS = 2_000


def chunks(n: int, size: int = CHUNK_CELLS) -> list[slice]:
    """Cut `n` rows into those that are read at a time."""
    return [slice(start, start + size) for start in range(0, n, size)]


def stratified_sample(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Choose sorted rows, up to the same number from each group and `size` in all."""
    if len(groups) <= size:
        return np.arange(len(groups))
    order = rng.permutation(len(groups))
    rank = pd.Series(groups[order]).groupby(groups[order]).cumcount().to_numpy()
    size = max(size, int((rank == 0).sum()))
    return np.sort(order[np.argsort(rank, kind="stable")[:size]])
