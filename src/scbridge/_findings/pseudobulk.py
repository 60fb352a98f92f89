"""A quasi-likelihood test between two sets of pseudobulk samples, after Lund et al. 2012.

A count of mean μ has the variance φ(μ + αμ²). All peaks share α. Each has its own φ, which is
drawn toward that of the peaks with a like mean.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlogy

from scbridge._linalg import TINY

#: A peak is tested if it has this many counts in all, and this share of the samples has any.
_MIN_COUNTS, _MIN_SAMPLES = 15, 0.25
#: The peaks of a like mean are found in bins of at least this many, and in at most so many bins.
_BIN_PEAKS, _BINS = 200, 20
#: The prior's degrees of freedom. A few samples cannot show that all peaks are alike.
_PRIOR = 4, 30
_STEPS = 8


def _size_factors(counts: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give each sample's depth: its total, scaled so that a usual peak does not change."""
    sizes = counts.sum(axis=1) + 1
    before, after = (counts[s].sum(axis=0) / sizes[s].sum() for s in (~second, second))
    covered = before * after >= np.quantile(before * after, 0.75)
    sizes[second] *= np.median((after[covered] + TINY) / (before[covered] + TINY))
    return sizes / sizes.mean()


def _means(counts: np.ndarray, sizes: np.ndarray, alpha: float) -> np.ndarray:
    """Fit one rate to each peak, and give the samples' expected counts."""
    means = np.outer(sizes, counts.sum(axis=0) / sizes.sum())
    for _ in range(_STEPS if alpha else 0):
        weights = 1 / (1 + alpha * means)
        means = np.outer(sizes, (weights * counts).sum(axis=0) / (sizes @ weights))
    return means + TINY


def _deviance(counts: np.ndarray, means: np.ndarray, alpha: float) -> np.ndarray:
    ratio = np.log1p(alpha * (counts - means) / (1 + alpha * means))
    return 2 * (xlogy(counts, counts / means) - (counts + 1 / alpha) * ratio).sum(axis=0)


def _moderated(spreads: np.ndarray, bins: np.ndarray, df: int) -> tuple[np.ndarray, float]:
    """Shrink each peak's φ toward its bin's, as far as they vary no more than by chance.

    The estimates follow a scaled F distribution, whose variance gives the prior's weight.
    """
    usual = pd.Series(spreads).groupby(bins).transform("mean").to_numpy() + TINY
    variance = (spreads / usual).var()
    prior = (4 * df * variance + 2 * df - 4) / max(df * variance - 2, 0.01)
    prior = np.clip(prior, *_PRIOR)
    return ((prior - 2) * usual + df * spreads) / (prior + df), prior + df


def compare(counts: np.ndarray, second: np.ndarray, *, raised: bool) -> pd.DataFrame:
    """Test the `second` samples of samples × peaks `counts` against the others.

    With `raised`, only a rise counts. The table is indexed by the positions of the tested peaks.
    """
    tested = (counts.sum(axis=0) >= _MIN_COUNTS) & ((counts > 0).mean(axis=0) >= _MIN_SAMPLES)
    if tested.sum() < 2:
        return pd.DataFrame(columns=["log2_ratio", "p_value", "q_value"], dtype=float)
    counts = counts[:, tested].astype(float)
    sizes, df, level = _size_factors(counts, second), len(counts) - 2, counts.mean(axis=0)
    n_bins = np.clip(len(level) // _BIN_PEAKS, 1, _BINS)
    bins = (stats.rankdata(level, "min") - 1) * n_bins // len(level)

    def fitted(alpha: float) -> tuple[np.ndarray, np.ndarray]:
        means = np.empty_like(counts)
        for side in (second, ~second):
            means[side] = _means(counts[side], sizes[side], alpha)
        return means, ((counts - means) ** 2 / (means + alpha * means**2)).sum(axis=0) / df

    trend = pd.DataFrame({"level": level, "spread": fitted(0)[1]}).groupby(bins).mean()
    slope, floor = np.polyfit(trend["level"], trend["spread"], 1) if len(trend) > 1 else (0, 1)
    alpha = max(slope / max(floor, 0.5), 1e-6)
    means, spreads = fitted(alpha)
    spreads = np.maximum(spreads, (left := _deviance(counts, means, alpha)) / df)
    spreads, total_df = _moderated(spreads, bins, df)
    gain = _deviance(counts, _means(counts, sizes, alpha), alpha) - left
    first_rate, second_rate = (means[s].sum(axis=0) / sizes[s].sum() for s in (~second, second))
    signed = np.sign(second_rate - first_rate) * np.sqrt(np.maximum(gain, 0) / spreads)
    p_values = stats.t.sf(signed, total_df) if raised else 2 * stats.t.sf(abs(signed), total_df)
    half_count = 0.5 / min(sizes[second].sum(), sizes[~second].sum())
    columns = {
        "log2_ratio": np.log2((second_rate + half_count) / (first_rate + half_count)),
        "p_value": p_values,
        "q_value": stats.false_discovery_control(p_values),
    }
    return pd.DataFrame(columns, np.flatnonzero(tested))
