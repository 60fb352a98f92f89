"""Where a query lies in the reference's space, without assuming the same mix of types.

Each gene has an unknown offset between the assays, so a query can only be centred on its own
mean, and that mean depends on which types it holds. Two things tell the mix: the arrangement of
the query's cells, which must match that of some reference types, and its overall profile, which
is noisy but is all that a sorted sample offers.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax, xlogy

from scbridge._align.linalg import TINY, one_hot
from scbridge._align.profile import Profile

#: How much the strength of a type's profile varies from cell to cell.
STRENGTH_SPREAD = 0.15
_CELLS = 2_000
_STEPS = 20
#: Turns differences in merit into log odds.
_ODDS_PER_MERIT = 3.5
#: In nats a cell: the cost of a gain that is e times too low, and of each nat by which a mix
#: diverges from the reference's.
_LOW_GAIN_COST, _DIVERGENCE_COST = 1.25, 0.75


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

        Cells show their type more or less strongly, which stretches each type along its centroid.
        Without that, the faint cells of a sorted sample would pass for types near the centre.
        """
        axes = self.gain * centroids
        offsets = axes - self.shares @ axes
        lengths = (axes**2).sum(axis=1) + TINY
        distances = cdist(scores, offsets, "sqeuclidean")
        along = (scores @ axes.T - (offsets * axes).sum(axis=1)) ** 2 / lengths
        stretched = self.variance + STRENGTH_SPREAD**2 * lengths
        across = (distances - along) / self.variance
        return -(across + along / stretched + np.log(stretched / self.variance)) / 2, distances

    def log_joint(self, scores: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        """Give cells × types log-probabilities, up to a constant for each cell."""
        return self.log_likelihood(scores, centroids)[0] + np.log(self.shares + 1e-4)

    def logits(self, aligned: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        """Give `log_joint` for cells that are already placed in the reference's space."""
        scores = self.gain * (aligned[:, : centroids.shape[1]] - self.shares @ centroids)
        return self.log_joint(scores, centroids)


def _climb(
    scores: np.ndarray,
    centroids: np.ndarray,
    fit: Composition,
    min_gain: float,
    *,
    pinned: bool = False,
) -> tuple[Composition, float]:
    """Run expectation-maximisation, and score how well the result arranges the cells."""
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
    # Halfway between the likelihood and that of the best assignment, which rewards clean calls.
    per_cell = (joint.max(axis=1) + logsumexp(joint, axis=1)) / 2
    return fit, float(per_cell.mean() - width / 2 * np.log(fit.variance))


def _doubt(
    scores: np.ndarray, centroids: np.ndarray, fits: list[Composition], merit: np.ndarray
) -> np.ndarray:
    """Give how the best fit's calls would change under the others. Fits that agree count once."""
    n_types, order = len(centroids), np.argsort(-merit, kind="stable")
    calls = [fits[i].log_joint(scores, centroids).argmax(axis=1) for i in order]
    doubt = np.zeros((n_types, n_types))
    for rank, i in enumerate(order):
        if all((calls[rank] != better).mean() > 0.2 for better in calls[:rank]):
            changes = one_hot(calls[0], n_types).T @ one_hot(calls[rank], n_types) + 1e-3 * np.eye(
                n_types
            )
            odds = np.exp(_ODDS_PER_MERIT * (merit[i] - merit.max()))
            doubt += odds * changes / changes.sum(axis=1, keepdims=True)
    return (doubt / doubt.sum(axis=1, keepdims=True)).astype(np.float32)


def _merit(
    fits: list[Composition], arrangement: np.ndarray, balance: np.ndarray, profile: Profile
) -> np.ndarray:
    """Add to each fit's `arrangement` the evidence that decides where that one cannot.

    In a query of nearly one type, the profile is worth about one nat a cell, and up to four if a
    fit explains it almost wholly. In a mixed query the types' profiles cancel out, and a tie goes
    to the mix that is most like the reference's.
    """
    mixes, gains = np.array([fit.shares for fit in fits]), np.array([fit.gain for fit in fits])
    merit = arrangement - _LOW_GAIN_COST * np.log(np.maximum(profile.min_gain / gains, 1))
    purity = mixes[merit.argmax()].max() ** 2
    best = max(profile.agreement(mixes).max(), 0) ** 2
    worth = purity + 3 * best / len(profile.residual)
    divergence = xlogy(mixes, mixes / balance).sum(axis=1)
    return (
        merit
        + worth * profile.support(mixes) / (best + 10)
        - _DIVERGENCE_COST * (1 - purity) * divergence
    )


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
    merit = _merit(fits, np.array([score for _, score in climbs]), balance, profile)
    return replace(fits[int(merit.argmax())], doubt=_doubt(scores, centroids, fits, merit))
