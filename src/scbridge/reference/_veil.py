"""Keeping the counts of single cells out of a reference that is handed on."""

from dataclasses import replace
from hashlib import sha256

import numpy as np

from scbridge._data.counts import Counts

#: The mean and the variance of fewer cells than this are little else than the cells.
_FEW_CELLS = 5
_MAX_DRAWN = 1e12


def veiled(counts: Counts, logged: np.ndarray) -> Counts:
    """Draw anew the reads of the cells of the smallest types. Some rows may be `logged`.

    Each value gets the Poisson noise of a second sequencing, so a deep row, such as a sum over
    cells, hardly changes. The cell's own values seed the draw, so that nobody can undo it.
    """
    few = np.flatnonzero(np.bincount(counts.labels)[counts.labels] < _FEW_CELLS)
    genes = counts.genes.copy() if len(few) else counts.genes
    for row in few:
        stored = genes.data[genes.indptr[row] : genes.indptr[row + 1]]
        is_whole = (stored == stored.round()).all()
        if stored.min() < 0 or not (is_whole or 2 * len(stored) < genes.shape[1]):
            continue  # fractions in most genes are a mean over cells, or centred antibodies
        values = np.expm1(stored, dtype=float) if logged[row] else stored.astype(float)
        read = 1 if is_whole else max(values.min(), values.max() / _MAX_DRAWN)
        rng = np.random.default_rng(list(sha256(stored.tobytes()).digest()))
        if (drawn := read * rng.poisson(values / read)).any():
            stored[:] = np.log1p(drawn) if logged[row] else drawn
    return replace(counts, genes=genes)
