"""Which query cells join the labelled set between rounds."""

import numpy as np
import pandas as pd

THRESHOLD = 0.95


def select_reliable(close: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Mark the cells whose two posteriors both pass the threshold (Eq. 8 of Li et al. 2023)."""
    return (close > THRESHOLD) & (sure > THRESHOLD)


def select_per_class(probabilities: np.ndarray, eligible: np.ndarray, share: float) -> np.ndarray:
    """Mark the surest `share` of each class's `eligible` cells, so that none takes over."""
    sureness = pd.Series(probabilities.max(axis=1)[eligible])
    classes = sureness.groupby(probabilities.argmax(axis=1)[eligible])
    selected = np.zeros(len(probabilities), dtype=bool)
    selected[eligible] = classes.rank(method="first", ascending=False) <= np.ceil(
        share * classes.transform("size")
    )
    return selected
