"""How far each query cell's label can be relied on (Eq. 2-4 and 12 of Li et al. 2023)."""

import warnings
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from scbridge._linalg import TINY, unit_rows
from scbridge._tensors import Fitted

_HISTOGRAM_BINS = 50


@dataclass
class Mixture:
    """Two Gaussians on min-max scaled values, the one with the lower mean first."""

    low: float
    high: float
    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, seed: int) -> "Mixture":
        """Fit to at least one value."""
        low, high = float(values.min()), float(values.max())
        scaled = np.resize(
            (values.astype(np.float64) - low) / (high - low + TINY), max(2, len(values))
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # raised when all values are equal
            fit = GaussianMixture(2, tol=1e-2, reg_covar=5e-4, random_state=seed).fit(
                scaled[:, None]
            )
        order = np.argsort(fit.means_.ravel())
        return cls(
            low,
            high,
            fit.means_.ravel()[order],
            fit.covariances_.ravel()[order],
            fit.weights_[order],
        )

    def log_odds(self, values: np.ndarray) -> np.ndarray:
        """Give the log odds that values come from the upper component."""
        scaled = (values - self.low) / (self.high - self.low + TINY)
        lower, upper = (
            float(np.log(weight) - np.log(variance) / 2) - (scaled - mean) ** 2 / (2 * variance)
            for mean, variance, weight in zip(
                self.means, self.variances, self.weights, strict=True
            )
        )
        return upper - lower

    def upper(self, values: np.ndarray) -> np.ndarray:
        """Give the probability that each value comes from the component with the higher mean."""
        return expit(self.log_odds(values.astype(np.float64)))

    def boundary(self) -> float:
        """Give the value between the two means at which the upper component takes over."""
        grid = self.low + (self.high - self.low) * np.linspace(self.means[0], self.means[1], 200)
        return float(grid[np.abs(self.upper(grid) - 0.5).argmin()])


def cosines(embedding: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Give the cells × types cosines; a cell's highest is its discriminability (Eq. 2)."""
    return unit_rows(embedding) @ unit_rows(prototypes).T


def self_cross_entropy(logits: np.ndarray) -> np.ndarray:
    """Give the cross-entropy of each prediction against its own best class (Eq. 3)."""
    return -log_softmax(logits, axis=1).max(axis=1)


class Reliability(Fitted):
    """The labelled cells' prototypes, and the mixtures of the query's two measures."""

    def __init__(self) -> None:
        super().__init__("prototypes", "similarity", "loss")

    def fit(
        self, prototypes: np.ndarray, embedding: np.ndarray, logits: np.ndarray, seed: int
    ) -> "Reliability":
        """Fit both mixtures to unlabelled cells."""
        measures = cosines(embedding, prototypes).max(axis=1), self_cross_entropy(logits)
        similarity, loss = (np.hstack(astuple(Mixture.fit(x, seed))) for x in measures)
        self.keep(prototypes=prototypes, similarity=similarity, loss=loss)
        return self

    def _upper(self, name: str, values: np.ndarray) -> np.ndarray:
        low, high, *rest = self[name].astype(float)
        return Mixture(low, high, *np.reshape(rest, (-1, 2))).upper(values)

    def posteriors(
        self, embedding: np.ndarray, logits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the probabilities of being close to a prototype and of having a low loss."""
        close = self._upper("similarity", cosines(embedding, self["prototypes"]).max(axis=1))
        return close, 1 - self._upper("loss", self_cross_entropy(logits))

    def forward(self, embedding: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Give each cell's reliability, the product of its posteriors (Eq. 4)."""
        close, sure = self.posteriors(embedding, logits)
        return (close * sure).astype(np.float32)


def describe_mixtures(similarity: np.ndarray, logits: np.ndarray, seed: int) -> dict[str, Any]:
    """Give, for the plots, each measure's mixture and the density that it was fitted to."""
    measures = {"similarity": similarity, "loss": self_cross_entropy(logits)}
    return {
        name: vars(Mixture.fit(values, seed))
        | {
            "density": np.histogram(values.astype(float), _HISTOGRAM_BINS)[0]
            * _HISTOGRAM_BINS
            / len(values)
        }
        for name, values in measures.items()
    }
