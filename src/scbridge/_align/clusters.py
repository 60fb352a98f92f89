"""A query cut into small clusters, since one cell's genes are too noisy to judge."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans

from scbridge._align import linalg
from scbridge._align.adapter import AdapterFitter
from scbridge._align.linalg import TINY
from scbridge._align.profile import lifted

_MAX_CLUSTERS = 60
_CELLS_PER_CLUSTER = 30
_CLUSTERING_CELLS = 10_000
#: An axis of the query that holds this share of its variance is damped to half of its weight.
_DAMPED_SHARE = 0.5


def pairwise(products: np.ndarray) -> np.ndarray:
    """Turn the products of clusters' vectors into the products of their differences."""
    own = np.diag(products)
    return own[:, None] + own - products - products.T


@dataclass
class Products:
    """The inner products of gene profiles: all that is needed to judge any labelling."""

    #: Clusters × clusters, clusters × types and types × types.
    observed: np.ndarray
    crossed: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, clusters: np.ndarray, types: np.ndarray) -> "Products":
        """Multiply clusters × genes and types × genes profiles."""
        return cls(clusters @ clusters.T, clusters @ types.T, types @ types.T)

    def damped(self, weights: np.ndarray) -> "Products":
        """Shrink the main axes of the clusters, which have these `weights`."""
        root = np.sqrt(weights / (weights @ np.diag(self.observed) + TINY))
        inner = root[:, None] * self.observed * root + _DAMPED_SHARE * np.eye(len(root))
        removed = root[:, None] * np.linalg.inv(inner) * root
        return Products(
            self.observed - self.observed @ removed @ self.observed,
            self.crossed - self.observed @ removed @ self.crossed,
            self.expected - self.crossed.T @ removed @ self.crossed,
        )


class Clusters:
    """The clusters of one query, from the cells × components `points` of its own structure."""

    def __init__(self, fitter: AdapterFitter, points: np.ndarray, seed: int) -> None:
        sample = points[:: max(1, len(points) // _CLUSTERING_CELLS)]
        n = min(
            _MAX_CLUSTERS, len(points) // _CELLS_PER_CLUSTER + 2, len(np.unique(sample, axis=0))
        )
        kmeans = KMeans(n, n_init=1, max_iter=30, random_state=seed).fit(sample)
        self.centres = kmeans.cluster_centers_.astype(np.float64)
        self.width = float(2 * kmeans.inertia_ / sample.size + 1e-6)
        self.members = linalg.one_hot(kmeans.predict(points), n)
        self.sizes = self.members.sum(axis=0)

        # A cluster's genes are those that its place predicts, which is steadier than their mean.
        leverage = self.centres @ linalg.matrix_power(points.T @ points, -1, floor=1e-3)
        means = fitter.means + leverage @ (fitter.values.T @ points).T
        profiler, projection = fitter.profiler, fitter.projection
        #: The uncentred profiles against the types'.
        self.absolute = Products.of(profiler.residuals(means), profiler.contrasts)

        # Every gene counts here, since a new type's markers are not the reference's.
        used = profiler.used
        ours, theirs, noise = means[:, used], projection.means[:, used], fitter.spread[used]
        if profiler.logged:
            noise = noise / (fitter.means[used] + fitter.means[used].mean())
            ours, theirs = np.log(lifted(ours)), np.log(lifted(theirs))
        else:
            damping = 1 / (noise + 3 * noise.mean())
            ours, noise, spread = ours * damping, noise * damping, projection.spread[used]
            theirs = theirs / (spread + 3 * spread.mean())
        contrasts = theirs - projection.balance @ theirs
        #: The clusters' differences against the types'.
        self.plain = Products.of(ours - ours.mean(axis=0), contrasts)
        self.distances = np.maximum(pairwise(self.plain.observed), 0)
        #: The part of each squared distance that sampling noise explains.
        self.sampling = pairwise(leverage @ self.centres.T) * (noise**2).sum()
        #: The share of it that is left.
        self.signal = np.maximum(1 - self.sampling / (self.distances + TINY), 0.25)
        closeness = np.exp(-self.distances / (self.distances.mean() / 4 + TINY))
        #: Weights that give each distinct group of cells about the same say, whatever its size.
        self.weights = np.sqrt(self.sizes / (closeness @ np.sqrt(self.sizes) + TINY)) + TINY
        #: The same with less weight on the main lineages, which would hide a smaller misfit.
        self.damped = self.plain.damped(self.weights)

        # Chance alone would give cosines of 1 / sqrt(genes) if genes were independent. They are
        # not, so the count is taken halfway to the number that carry the types' differences.
        signal = (contrasts**2).sum(axis=0)
        self.n_independent = np.sqrt(len(signal) * signal.sum() ** 2 / ((signal**2).sum() + TINY))
