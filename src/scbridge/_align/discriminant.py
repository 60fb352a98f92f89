"""A second opinion on a query's labels, from where its cells lie among each other."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from scbridge._align import linalg

#: Weights of the query's own view, the reference's verdict and the type's share.
_OWN, _ANCHOR, _PRIOR = 0.85, 0.35, 0.9


@dataclass
class Discriminant:
    """Linear discriminant analysis on soft labels."""

    slopes: np.ndarray
    intercepts: np.ndarray
    log_shares: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, weights: np.ndarray) -> "Discriminant":
        """Fit to cells × types `weights`, shrinking the covariance where cells are few."""
        points, width = points.astype(np.float64), points.shape[1]
        centres = linalg.weighted_means(points, weights)
        covariance = linalg.scatter(points, weights, centres)
        shrinkage = 1e-3 + width / (weights.sum() + 1)
        covariance += (shrinkage * np.trace(covariance) / width + linalg.TINY) * np.eye(width)
        slopes = np.linalg.solve(covariance, centres.T)
        shares = weights.sum(axis=0) / (weights.sum() + linalg.TINY)
        return cls(slopes, -(centres.T * slopes).sum(axis=0) / 2, np.log(shares + 1e-6))

    def classify(self, points: np.ndarray) -> np.ndarray:
        """Give the most probable type of each point."""
        return (points @ self.slopes + self.intercepts + self.log_shares).argmax(axis=1)

    def logits(self, points: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Combine the fit with `anchor`, the log-likelihoods that the reference alone gives."""
        own = points @ self.slopes + self.intercepts
        return _OWN * own + _ANCHOR * anchor + _PRIOR * self.log_shares


def revise(
    points: np.ndarray,
    probabilities: np.ndarray,
    anchor: np.ndarray,
    labels: np.ndarray,
    steps: int = 2,
) -> np.ndarray:
    """Refit the types to the cells and reassign them; given `labels` stay.

    The anchor never changes, so repeated revision cannot drift away from the reference.
    """
    given, known = linalg.one_hot(labels, probabilities.shape[1]), labels[:, None] >= 0
    for _ in range(steps):
        weights = np.where(known, given, probabilities)
        probabilities = softmax(Discriminant.fit(points, weights).logits(points, anchor), axis=1)
    return np.where(known, given, probabilities).astype(np.float32)
