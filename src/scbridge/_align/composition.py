"""Where a query lies in the reference's space, without assuming the same mix of types.

Each gene has an unknown offset between the assays, so a query can only be centred on its own
mean, and that mean depends on which types it holds. Two things tell the mix: the arrangement of
the query's cells, which must match that of some reference types, and its overall profile, which
is noisy but is all that a sorted sample offers.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from scbridge._align.linalg import TINY, one_hot, unit_rows
from scbridge._align.projection import Projection

_CELLS = 2_000
_STEPS = 20
#: Turns differences in merit into log odds.
_ODDS_PER_MERIT = 3.5
#: The least gain between two assays of one kind, and the range of the share of a log fold change
#: in expression that shows in accessibility. A gain near zero would let any mix fit any query.
_MIN_GAIN = 0.6
_CARRY_OVER = (0.25, 0.4)


@dataclass
class Profile:
    """The query's mean profile beside each type's, less what overall abundance explains."""

    residual: np.ndarray
    contrasts: np.ndarray
    #: The gain that the assays usually reach, and the least that this profile allows.
    min_gain: float
    shown_gain: float

    def agreement(self, mixes: np.ndarray) -> np.ndarray:
        """Give, for each row of type shares, how well it explains the profile, as a z-score."""
        return unit_rows(mixes @ self.contrasts.T) @ self.residual / (self.residual.std() + TINY)

    def correlation(self, mix: np.ndarray) -> float:
        """Give the correlation between the profile and that of a mix of types."""
        return float(self.agreement(mix[None])[0] / np.sqrt(len(self.residual)))

    def significance(self, mix: np.ndarray) -> float:
        """Give a z-score that a few extreme genes cannot inflate."""
        terms = (self.contrasts @ mix) * self.residual
        return float(terms.sum() / (np.linalg.norm(terms) + TINY))


def compare_profiles(
    projection: Projection, means: np.ndarray, weights: np.ndarray, assay: str
) -> Profile:
    """Compare a query's mean normalised values, used with gene `weights`, to the reference."""
    used = weights > 0
    types, means, weights = projection.means[:, used], means[used], weights[used]
    logged = projection.even and "protein" not in (assay, projection.assay)
    if logged:  # accessibility scales a gene's own baseline, so compare fold changes
        lifted = means + 0.3 * means.mean()
        types, profile = np.log(types + 0.3 * types.mean()), np.log(lifted)
        emphasis = np.ones_like(weights)[:, None]
    else:
        profile, emphasis = means * weights, weights[:, None]
    level = projection.balance @ types
    trend = np.vander(level - level.mean(), min(4, 1 + len(level) // 10)) * emphasis
    both = np.column_stack([profile, (types - level).T * emphasis])
    both -= trend @ np.linalg.lstsq(trend, both, rcond=None)[0]
    found = Profile(both[:, 0], both[:, 1:], _MIN_GAIN, 0.0)
    best = found.contrasts[:, found.agreement(np.eye(len(types))).argmax()]
    slope, ratio = best @ found.residual / (best @ best + TINY), 1.0
    if logged:
        basis = projection.basis[used, : projection.n_contrasts]
        centroids = projection.centroids[:, : projection.n_contrasts]
        expected = (found.contrasts * (lifted * weights)[:, None]).T @ basis
        ratio = (expected * centroids).sum() / ((centroids**2).sum() + TINY)
        ratio /= (basis**2).sum(axis=0).mean()
        found.min_gain = float(max(np.clip(slope, *_CARRY_OVER) * ratio, 1e-3))
    found.shown_gain = float(np.clip(0.8 * slope * ratio, 1e-4, found.min_gain))
    return found


@dataclass
class Composition:
    """A query's centred scores are about ``gain * (centroid - shares @ centroids)``."""

    shares: np.ndarray
    gain: float
    variance: float
    #: Types × types: what a call would be under the rival fits, weighted by their merit.
    doubt: np.ndarray | None = None

    def log_likelihood(
        self, scores: np.ndarray, centroids: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give cells × types log-likelihoods and squared distances.

        The gain varies by a tenth from cell to cell, which stretches each type along its offset.
        """
        offsets = self.gain * (centroids - self.shares @ centroids)
        lengths = (offsets**2).sum(axis=1) + TINY
        dots = scores @ offsets.T
        distances = np.maximum((scores**2).sum(axis=1)[:, None] - 2 * dots + lengths, 0)
        along = (dots - lengths) ** 2 / lengths
        stretched = self.variance + 0.01 * lengths
        across = (distances - along) / self.variance
        return -(across + along / stretched + np.log(stretched / self.variance)) / 2, distances

    def posterior(self, scores: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        """Give cells × types probabilities."""
        return softmax(
            self.log_likelihood(scores, centroids)[0] + np.log(self.shares + 1e-4), axis=1
        )


def _climb(
    scores: np.ndarray,
    centroids: np.ndarray,
    fit: Composition,
    min_gain: float,
    *,
    pinned: bool = False,
) -> tuple[Composition, float]:
    """Run expectation-maximisation, and score the result by how cleanly it assigns cells."""
    n, width = scores.shape
    for _ in range(3 if pinned else _STEPS):
        likelihood, distances = fit.log_likelihood(scores, centroids)
        posterior = softmax(likelihood + np.log(fit.shares + 1e-4), axis=1)
        shares = fit.shares if pinned else posterior.mean(axis=0)
        offsets = centroids - shares @ centroids
        gain = (posterior.T @ scores * offsets).sum() / (
            n * shares @ (offsets**2).sum(axis=1) + TINY
        )
        variance = (posterior * distances).sum() / (n * width) + TINY
        fit = Composition(
            shares, float(min_gain if pinned else max(gain, min_gain)), float(variance)
        )
    joint = fit.log_likelihood(scores, centroids)[0] + np.log(fit.shares + TINY)
    return fit, float(joint.max(axis=1).mean() - width / 2 * np.log(fit.variance))


def _doubt(
    scores: np.ndarray, centroids: np.ndarray, fits: list[Composition], merit: np.ndarray
) -> np.ndarray:
    """Give how the best fit's calls would change under the others. Fits that agree count once."""
    n_types, order = len(centroids), np.argsort(-merit, kind="stable")
    calls = [fits[i].posterior(scores, centroids).argmax(axis=1) for i in order]
    doubt = np.zeros((n_types, n_types))
    for rank, i in enumerate(order):
        if all((calls[rank] != better).mean() > 0.2 for better in calls[:rank]):
            changes = one_hot(calls[0], n_types).T @ one_hot(calls[rank], n_types) + 1e-3 * np.eye(
                n_types
            )
            odds = np.exp(_ODDS_PER_MERIT * (merit[i] - merit.max()))
            doubt += odds * changes / changes.sum(axis=1, keepdims=True)
    return (doubt / doubt.sum(axis=1, keepdims=True)).astype(np.float32)


def estimate_composition(
    scores: np.ndarray, centroids: np.ndarray, balance: np.ndarray, profile: Profile
) -> Composition:
    """Fit the mix, starting from a broad one and from the types that the profile suggests."""
    scores = scores[:: max(1, len(scores) // _CELLS)].astype(np.float64)
    pure = np.eye(len(centroids))
    suggested = np.argsort(-profile.agreement(pure))[:3]
    spread = np.sqrt(
        (scores**2).sum(axis=1).mean() / (balance @ (centroids**2).sum(axis=1) + TINY)
    )
    gain, variance = max(spread, profile.min_gain), (scores**2).mean() / 2 + TINY
    starts = [balance, *(0.98 * pure[suggested] + 0.02 * balance)]
    climbs = [
        _climb(scores, centroids, Composition(shares, gain, variance), profile.min_gain)
        for shares in starts
    ]
    # The assays may be further apart than usual. A clear arrangement then wins with a low gain.
    climbs.append(
        _climb(scores, centroids, Composition(balance, spread, variance), profile.shown_gain)
    )
    # A sorted type can be varied enough to pass for several. Keep the fits that say it is one.
    for shares in starts[1:]:
        start = Composition(shares, profile.min_gain, variance)
        climbs.append(_climb(scores, centroids, start, profile.min_gain, pinned=True))
    fits = [fit for fit, _ in climbs]
    support = np.maximum(profile.agreement(np.array([fit.shares for fit in fits])), 0) ** 2
    # The profile is worth about one nat a cell, so it decides only where the arrangement cannot.
    # One that a fit explains almost wholly is worth up to four.
    worth = 1 + 3 * support.max() / len(profile.residual)
    merit = np.array([score for _, score in climbs]) + worth * support / (support.max() + 10)
    return replace(fits[int(merit.argmax())], doubt=_doubt(scores, centroids, fits, merit))
