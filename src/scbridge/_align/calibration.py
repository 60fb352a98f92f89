"""Turning a network's scores into probabilities, without any query label.

Each cell is labelled twice, from complementary halves of its features. Two independent calls that
are each right with probability p agree with probability of about p², so the root of their
agreement estimates the accuracy. Half the features do a little worse than all of them, which
leaves room for errors that both halves share. Types that the reference's own genes tell apart
only poorly lower the estimate in the same way.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from scbridge._align.discriminant import Discriminant

#: The largest inverse temperature, and the least. A network is never made much bolder.
_RANGE = (0.02, 1.5)


@dataclass
class Calibration:
    """An inverse temperature, which is lower for shallower cells."""

    sharpness: float
    #: Types × types chances that the whole query was placed on the wrong type, if that is known.
    doubt: np.ndarray | None = None

    def __call__(self, logits: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Give cells × types probabilities."""
        factor = self.sharpness * np.clip(2 * depth, 0.01, 1) ** 0.5
        probabilities = softmax(logits * factor[:, None], axis=1).astype(np.float32)
        return probabilities if self.doubt is None else probabilities @ self.doubt


def fit_calibration(
    logits: np.ndarray,
    depth: np.ndarray,
    own: np.ndarray,
    halves: list[tuple[np.ndarray, np.ndarray]],
    reproducibility: float,
    ceiling: float = 1.0,
) -> Calibration:
    """Match the mean confidence to the accuracy that the `halves` of the `own` view imply."""
    judge = Discriminant.fit(own, softmax(logits, axis=1))

    agreement = np.mean([judge.classify(a) == judge.classify(b) for a, b in halves])
    # With few cells, both halves were fitted to the same noise and agree too readily.
    support = len(own) / (len(own) + 2 * len(np.unique(logits.argmax(axis=1))))
    accuracy = min(float(np.sqrt(agreement * reproducibility) * support), ceiling)

    def excess(sharpness: float) -> float:
        return float(Calibration(sharpness)(logits, depth).max(axis=1).mean() - accuracy)

    low, high = _RANGE
    sharpness = (
        low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high)
    )
    return Calibration(float(sharpness))
