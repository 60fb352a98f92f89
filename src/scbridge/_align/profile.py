"""Mean gene profiles of a query beside the reference's, without centring either.

A profile is mostly the assay's own bias, so this evidence is weak. But it needs no other cells to
compare with, and it is all that a sorted sample offers.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scbridge._align.linalg import TINY, unit_rows
from scbridge._align.projection import Projection

#: The least gain between two assays of one kind follows their agreement on the genes' overall
#: levels, within this range. A gain near zero would let any mix fit any query.
_MIN_GAIN = (0.3, 0.6)
#: The range of the share of a log fold change in expression that shows in accessibility. Between
#: assays of one kind, at least the upper end shows.
_CARRY_OVER = (0.25, 0.4)


@dataclass
class Profile:
    """The query's mean profile beside each type's, less what overall abundance explains."""

    residual: np.ndarray
    contrasts: np.ndarray
    #: The gain that the assays are taken to reach, and the one that this profile shows.
    min_gain: float
    shown_gain: float
    #: The least share of a type's contrast that a sample of that type shows.
    min_slope: float

    def agreement(self, mixes: np.ndarray) -> np.ndarray:
        """Give, for each row of type shares, how well it explains the profile, as a z-score."""
        return unit_rows(mixes @ self.contrasts.T) @ self.residual / (self.residual.std() + TINY)

    def support(self, mixes: np.ndarray) -> np.ndarray:
        """Give the squared `agreement`, or less for a mix that shows too faintly to be true."""
        contrasts = mixes @ self.contrasts.T
        matched, lengths = contrasts @ self.residual, (contrasts**2).sum(axis=1) + TINY
        slopes = np.maximum(matched / lengths, self.min_slope)
        return np.maximum(2 * slopes * matched - slopes**2 * lengths, 0) / (
            self.residual.var() + TINY
        )

    def correlation(self, mix: np.ndarray) -> float:
        """Give the correlation between the profile and that of a mix of types."""
        return float(self.agreement(mix[None])[0] / np.sqrt(len(self.residual)))

    def significance(self, mix: np.ndarray) -> float:
        """Give a z-score that a few extreme genes cannot inflate."""
        terms = (self.contrasts @ mix) * self.residual
        return float(terms.sum() / (np.linalg.norm(terms) + TINY))


def lifted(means: np.ndarray, lift: float = 1.0) -> np.ndarray:
    """Add `lift` times the mean gene, so that rare genes' noise does not dominate a logarithm."""
    return np.maximum(means, 0) + lift * means.mean() + TINY


class Profiler:
    """Compares profiles of one query, whose genes have these `weights`, to the reference.

    An assay scales each gene's own baseline, so genes are compared by their fold changes. Protein
    values are ratios already.
    """

    def __init__(self, projection: Projection, weights: np.ndarray, assay: str) -> None:
        self.projection, self.used = projection, weights > 0
        self.weights = weights[self.used]
        self.logged = "protein" not in (assay, projection.assay)
        self.across_assays = self.logged and projection.even
        self.emphasis = np.ones_like(self.weights) if self.across_assays else self.weights
        self.lift = 0.3 if self.across_assays else 1.0
        types = self._on_scale(projection.means[:, self.used])
        level = projection.balance @ types
        trend = np.vander(level - level.mean(), min(4, 1 + len(level) // 10))
        self.trend = np.linalg.qr(trend * self.emphasis[:, None])[0]
        #: Types × used genes.
        self.contrasts = self._detrend(types - level)

    def _on_scale(self, means: np.ndarray) -> np.ndarray:
        return np.log(lifted(means, self.lift)) if self.logged else means

    def _detrend(self, profiles: np.ndarray) -> np.ndarray:
        weighted = profiles * self.emphasis
        return weighted - weighted @ self.trend @ self.trend.T

    def residuals(self, means: np.ndarray) -> np.ndarray:
        """Give what overall abundance leaves unexplained in mean normalised values."""
        return self._detrend(self._on_scale(means[..., self.used]))

    def abundance_correlation(self, means: np.ndarray) -> float:
        """Give the rank correlation of the genes' overall levels on the two sides."""
        levels = {"ours": means, "theirs": self.projection.balance @ self.projection.means}
        return float(np.nan_to_num(pd.DataFrame(levels)[self.used].corr("spearman").iloc[0, 1]))

    def _score_per_fold_change(self, means: np.ndarray) -> float:
        """Give the gain that the query would have if its fold changes were the reference's."""
        if not self.logged:
            return 1.0
        n = self.projection.n_contrasts
        basis, centroids = self.projection.basis[self.used, :n], self.projection.centroids[:, :n]
        changes = self.contrasts / self.emphasis * lifted(means[self.used], self.lift)
        slope = (changes * self.weights @ basis * centroids).sum() / ((centroids**2).sum() + TINY)
        return float(slope / (basis**2).sum(axis=0).mean())

    def __call__(self, means: np.ndarray) -> Profile:
        """Compare the mean normalised values of some cells."""
        residual, ratio = self.residuals(means), self._score_per_fold_change(means)
        best = self.contrasts[(unit_rows(self.contrasts) @ residual).argmax()]
        slope = best @ residual / (best @ best + TINY)
        if self.across_assays:
            min_gain, min_slope = max(np.clip(slope, *_CARRY_OVER) * ratio, 1e-3), _CARRY_OVER[0]
        else:
            min_gain = np.clip(self.abundance_correlation(means), *_MIN_GAIN)
            min_slope = _CARRY_OVER[1]
        shown_gain = float(max(0.8 * slope * ratio, 1e-4))
        return Profile(
            residual, self.contrasts.T, max(float(min_gain), shown_gain), shown_gain, min_slope
        )
