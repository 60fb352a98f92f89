"""Finding groups of query cells that no reference type explains.

One cell is too noisy to judge, so the query is cut into small clusters. A cluster differs from
the others in some genes, and its assigned type predicts which. The cosine between the observed
and the predicted differences is about the same for all clusters of known types, at a level set by
the gap between the assays. Novelty is the share of that level that a cluster falls short by.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import softmax
from sklearn.cluster import KMeans

from scbridge._align import linalg
from scbridge._align.adapter import Adapter, Cells
from scbridge._align.linalg import TINY
from scbridge._align.projection import Projection

#: Cells with a higher novelty are novel, unless the user says otherwise.
THRESHOLD = 0.24
_MAX_CLUSTERS = 60
_CELLS_PER_CLUSTER = 30
_CLUSTERING_CELLS = 10_000
#: Something must link a query to the reference: a high level, or a profile that matches.
_MIN_LEVEL, _MIN_PROFILE_CORRELATION = 0.35, 0.3
#: Between RNA and ATAC both are low even for a true match, so being better than chance is enough.
#: More is asked where not even the genes' overall levels agree.
_MIN_STRUCTURE_Z, _MIN_PROFILE_Z, _MIN_Z_IF_UNRELATED = 2.5, 3.0, 5.0
UNRELATED = 0.03


@dataclass
class Novelty:
    """The novelty of each cluster, which cells inherit from the clusters near them."""

    centres: np.ndarray
    width: float
    scores: np.ndarray
    #: Clusters with similar genes share a group; group 0 has the most novel cells.
    groups: np.ndarray
    #: The cosine that clusters of known types reach, and its z-score against unrelated genes.
    level: float
    structure_z: float
    #: Whether nothing links the query to the reference, which makes every cell novel.
    failed: bool

    def __call__(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each cell's novelty and group."""
        points = own[:, : self.centres.shape[1]].astype(np.float64)
        closeness = (2 * points @ self.centres.T - (self.centres**2).sum(axis=1)) / self.width
        return (softmax(closeness, axis=1) @ self.scores).astype(np.float32), self.groups[
            closeness.argmax(axis=1)
        ]


def _pairwise(products: np.ndarray) -> np.ndarray:
    """Turn the products of clusters' vectors into the products of their differences."""
    own = np.diag(products)
    return own[:, None] + own - products - products.T


class Clusters:
    """The clusters of one query, with their gene profiles, ready to judge any labelling."""

    def __init__(self, projection: Projection, adapter: Adapter, cells: Cells, seed: int) -> None:
        assert cells.counts is not None
        points = cells.own[:, : adapter.n_structure]
        sample = points[:: max(1, len(points) // _CLUSTERING_CELLS)]
        n = min(
            _MAX_CLUSTERS, len(points) // _CELLS_PER_CLUSTER + 2, len(np.unique(sample, axis=0))
        )
        kmeans = KMeans(n, n_init=1, max_iter=30, random_state=seed).fit(sample)
        self.centres = kmeans.cluster_centers_.astype(np.float64)
        self.width = float(2 * kmeans.inertia_ / sample.size + 1e-6)
        self.members = linalg.one_hot(kmeans.predict(points), n)
        self.adapter, self.projection = adapter, projection

        # Every gene counts here, since a new type's markers are not the reference's.
        used = adapter.gene_spread > 0
        ours, theirs = adapter.gene_spread[used], projection.spread[used]
        damping = (1, 0.1) if projection.even else (3, 3)
        values = adapter.normalizer(cells.counts)
        leverage = self.centres @ linalg.matrix_power(points.T @ points, -1, floor=1e-3)
        weights = 1 / (ours + damping[0] * ours.mean())
        self.profiles = leverage @ (values.T @ points)[used].T * weights
        self.sampling = _pairwise(leverage @ self.centres.T) * ((ours * weights) ** 2).sum()
        contrasts = projection.contrasts[:, used] / (theirs + damping[1] * theirs.mean())
        self.observed = np.maximum(_pairwise(self.profiles @ self.profiles.T), 0)
        self.crossed, self.expected = self.profiles @ contrasts.T, contrasts @ contrasts.T
        signal = (contrasts**2).sum(axis=0)
        # Chance alone would give cosines of 1 / sqrt(genes) if genes were independent. They are
        # not, so the count is taken halfway to the number that carry the types' differences.
        self.n_independent = np.sqrt(len(signal) * signal.sum() ** 2 / ((signal**2).sum() + TINY))

    def judge(self, probabilities: np.ndarray) -> Novelty:
        """Score the clusters under cells × types `probabilities`."""
        types = linalg.weighted_means(probabilities, self.members).astype(np.float64)
        sizes = self.members.sum(axis=0)
        predicted = np.maximum(_pairwise(types @ self.expected @ types.T), 0)
        shared = _pairwise(self.crossed @ types.T)
        # Compare each cluster with all the others, then more and more with those that fit.
        crowding = np.exp(-self.observed / (self.observed.mean() / 4 + TINY)) @ np.sqrt(sizes)
        base = weights = np.sqrt(sizes / (crowding + TINY)) + TINY
        for _ in range(4):
            weights = weights / weights.sum()
            seen, foreseen = self.observed @ weights, predicted @ weights
            sampling = np.minimum(self.sampling @ weights / (seen + TINY), 0.75)
            cosines = shared @ weights / np.sqrt(seen * foreseen + TINY)
            weights = base * (np.clip(cosines / max(cosines.max(), TINY), 0, 1) ** 4 + 1e-3)
        level = float(np.quantile(cosines, 0.6, weights=weights, method="inverted_cdf"))
        structure_z = level * float(np.sqrt(self.n_independent))
        noiseless = level / np.sqrt(1 - np.average(sampling, weights=weights))

        # In a query of nearly one type, the mean profile vouches for that type. And where there
        # are no differences to compare, there is no evidence of novelty.
        dominance = types @ (sizes @ types) / sizes.sum()
        cosines = np.maximum(cosines, self.adapter.profile_correlation * dominance)
        size = foreseen / (self.projection.balance @ np.diag(self.expected) + TINY)
        scores = np.clip(1 - cosines / max(level, 0.01), -1, 1) * size / (size + 0.1)
        # Where the known clusters fit alike, a smaller shortfall already stands out.
        usual = np.quantile(scores, 0.7, weights=sizes, method="inverted_cdf")
        scores = np.minimum(
            scores * THRESHOLD / np.clip(0.14 + 1.2 * usual, 0.17, THRESHOLD), 0.99
        )
        failed = not self._linked(noiseless, structure_z)
        if failed:
            scores = np.ones_like(scores)
        groups = self._group(scores, sizes)
        # The clusters of a novel group differ by chance, so they stand or fall together.
        together = linalg.weighted_means(
            scores[:, None], linalg.one_hot(groups, groups.max() + 1) * sizes[:, None]
        )[groups, 0]
        scores = np.where(together > THRESHOLD, np.maximum(scores, together), scores)
        return Novelty(self.centres, self.width, scores, groups, level, structure_z, failed)

    def _linked(self, level: float, structure_z: float) -> bool:
        adapter = self.adapter
        related = adapter.abundance_correlation >= UNRELATED
        if "atac" not in (adapter.normalizer.assay, self.projection.assay):
            by_chance = 2.2 / np.sqrt(self.n_independent)  # high in a small antibody panel
            return level >= np.clip(by_chance, _MIN_LEVEL, 0.75) or (
                related and adapter.profile_correlation >= _MIN_PROFILE_CORRELATION
            )
        if related:
            return structure_z >= _MIN_STRUCTURE_Z or adapter.profile_z >= _MIN_PROFILE_Z
        return max(structure_z, adapter.profile_z) >= _MIN_Z_IF_UNRELATED

    def _group(self, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        if len(scores) < 2:
            return np.zeros(len(scores), dtype=int)
        tree = linkage(linalg.unit_rows(self.profiles), "average")
        groups = fcluster(tree, 0.8, "distance") - 1
        n_novel = np.bincount(groups, sizes * (scores > THRESHOLD))
        return np.argsort(np.argsort(-n_novel, kind="stable"))[groups]
