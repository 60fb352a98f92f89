"""Finding groups of query cells that no reference type explains.

A cluster differs from the others in some genes, and its assigned type predicts which. The cosine
between the observed and the predicted differences is about the same for all clusters of known
types, at a level set by the gap between the assays. Novelty is mostly the share of that level that
a cluster falls short by.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from scipy.special import softmax

from scbridge._align import linalg
from scbridge._align.adapter import Adapter, Cells
from scbridge._align.clusters import Clusters, Products, pairwise
from scbridge._align.linalg import TINY
from scbridge._align.projection import Projection

#: Cells with a higher novelty are novel, unless the user says otherwise.
THRESHOLD = 0.24
#: The weights of a cluster's shortfall in each of two metrics, of how much more ambiguous its
#: first guess is than usual, and of how much less than expected its profile resembles its type's.
_SHORTFALL, _AMBIGUITY, _UNLIKENESS = 0.66, 0.22, 0.2
#: Weak evidence counts less. A shortfall counts half where the predicted differences are this
#: share of a usual type's, or where the level has this z-score. Unlikeness counts half with this
#: many independent genes: the assay's bias averages out over genes, but not over a few antibodies.
_HALF_SIZE, _HALF_Z, _HALF_GENES = 0.2, 3.2, 300
#: A cluster's cosine counts as at least this share of its own profile's likeness to its type, and
#: as all of it in a query of one type.
_VOUCHING = 0.8
#: Clusters share their scores with others within this share of the usual squared distance.
_REACH = 0.18
#: In the same unit, the width of a lineage, and the gap that parts two groups in it.
_LINEAGE_REACH, _GAP = 0.5, 0.1
#: Nor is there a gap between centres within this many standard deviations of a cluster's cells.
_TOUCHING = 5
#: Something must link a query to the reference: a high level, or a profile that matches closely
#: or over many genes.
_MIN_LEVEL, _MIN_PROFILE_CORRELATION, _CLEAR_PROFILE_Z = 0.35, 0.3, 5.0
#: Between RNA and ATAC both are low even for a true match, so being better than chance is enough.
#: More is asked where not even the genes' overall levels agree.
_STRUCTURE_Z_MARGIN, _MIN_PROFILE_Z, _MIN_Z_IF_UNRELATED = 1.2, 3.0, 7.0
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


def _quantile(values: np.ndarray, q: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, q, weights=weights, method="inverted_cdf"))


@dataclass
class _Comparison:
    """How each cluster differs from the others, against how its type says that it should."""

    #: The cosine that clusters of known types reach, and the share of it that each one misses.
    level: float
    shortfalls: np.ndarray
    #: Each cluster's weight as a standard for the others, which is low if it fits badly.
    weights: np.ndarray


def _group(clusters: Clusters, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each cluster's lineage, and its group: a part of a lineage with no gap in it.

    Distances are relative to the usual one among the clusters with `weights`.
    """
    if len(weights) < 2:
        return np.zeros(1, dtype=int), np.zeros(1, dtype=int)
    # K-means cuts along noise too, so its clusters differ by more than random samples would.
    distances = np.maximum(clusters.distances - 2 * clusters.sampling, 0)
    distances /= weights @ distances @ weights + TINY
    tree = linkage(squareform(np.sqrt(distances), checks=False), "average")
    lineages = fcluster(tree, np.sqrt(_LINEAGE_REACH), "distance") - 1
    apart = pairwise(clusters.centres @ clusters.centres.T) / (clusters.width / 2)
    linked = (distances < _GAP) | (apart < _TOUCHING**2)
    links = linked & (lineages[:, None] == lineages)
    return lineages, connected_components(links)[1]


class Judge:
    """Scores the `clusters` of one query under any labelling of its `cells`."""

    def __init__(
        self, projection: Projection, adapter: Adapter, cells: Cells, clusters: Clusters
    ) -> None:
        self.projection, self.adapter, self.clusters = projection, adapter, clusters
        #: Cells × types probabilities from the reference alone. Training would hide their doubt.
        self.guesses = adapter.first_guess(cells, projection)
        ambiguity = 1 - linalg.weighted_means(self.guesses, clusters.members).max(axis=1)
        self.ambiguity = ambiguity - _quantile(ambiguity, 0.5, clusters.sizes)

    def _compare(self, products: Products, types: np.ndarray, least: np.ndarray) -> _Comparison:
        """Compare under clusters × `types` shares. No cosine counts as less than its `least`."""
        base = self.clusters.weights
        observed = np.maximum(pairwise(products.observed), 0) * self.clusters.signal
        predicted = np.maximum(pairwise(types @ products.expected @ types.T), 0)
        shared, weights = pairwise(products.crossed @ types.T), base / base.sum()
        # Compare each cluster with all the others, then more and more with those that fit.
        for _ in range(4):
            foreseen = predicted @ weights
            cosines = shared @ weights / np.sqrt(observed @ weights * foreseen + TINY)
            weights = base * (np.clip(cosines / max(cosines.max(), TINY), 0, 1) ** 4 + 1e-3)
            weights /= weights.sum()
        level = _quantile(cosines, 0.6, weights)
        shortfalls = np.clip(1 - np.maximum(cosines, least) / max(level, 0.01), -1, 1)
        size = foreseen / (self.projection.balance @ np.diag(products.expected) + TINY)
        return _Comparison(level, shortfalls * size / (size + _HALF_SIZE), weights)

    def _score(self, types: np.ndarray) -> tuple[np.ndarray, _Comparison, float]:
        """Give each cluster's own score, the plain comparison, and the z-score of its level."""
        clusters, sizes, absolute = self.clusters, self.clusters.sizes, self.clusters.absolute
        seen, matched = np.diag(absolute.observed), (absolute.crossed * types).sum(axis=1)
        foreseen = (types @ absolute.expected * types).sum(axis=1)
        likeness = matched / np.sqrt(seen * foreseen + TINY)
        vouched = likeness * np.maximum(types @ (sizes @ types) / sizes.sum(), _VOUCHING)
        plain = self._compare(clusters.plain, types, vouched)
        damped, weights = self._compare(clusters.damped, types, vouched), plain.weights
        z = plain.level * np.sqrt(clusters.n_independent * (weights @ clusters.signal @ weights))

        # The likeness of a true match follows from the slope and bias of the clusters that fit.
        slope = max(weights @ matched / (weights @ foreseen + TINY), 0)
        signal = slope**2 * foreseen
        bias = max(_quantile(seen - 2 * slope * matched + signal, 0.5, weights), TINY)
        unlikeness = np.sqrt(signal / (signal + bias)) - likeness
        many_genes = clusters.n_independent / (clusters.n_independent + _HALF_GENES)
        scores = (
            _SHORTFALL * (plain.shortfalls + damped.shortfalls) * z**2 / (z**2 + _HALF_Z**2)
            + _AMBIGUITY * self.ambiguity
            + _UNLIKENESS * unlikeness * many_genes
        )
        return scores, plain, float(z)

    def __call__(self, probabilities: np.ndarray) -> Novelty:
        """Score the clusters under cells × types `probabilities`."""
        clusters, sizes = self.clusters, self.clusters.sizes
        # A cluster is not novel just because training moved it off a type that explains it.
        types = linalg.weighted_means((probabilities + self.guesses) / 2, clusters.members)
        scores, plain, structure_z = self._score(types.astype(np.float64))
        weights = plain.weights
        reach = _REACH * (weights @ clusters.distances @ weights) + TINY
        near = np.exp(-clusters.distances / reach) * clusters.weights
        scores = np.clip(near @ scores / near.sum(axis=1), -1, 0.99)
        failed = not self._linked(plain.level, structure_z)
        if failed:
            scores = np.ones_like(scores)
        lineages, groups = _group(clusters, weights)
        # The clusters of a novel lineage differ by chance, so it carries its borderline ones.
        members = linalg.one_hot(lineages, lineages.max() + 1) * sizes[:, None]
        together = linalg.weighted_means(scores[:, None], members)[lineages, 0]
        carried = (together > THRESHOLD) & (scores > THRESHOLD / 2)
        scores = np.where(carried, np.maximum(scores, together), scores)
        n_novel = np.bincount(groups, sizes * (scores > THRESHOLD))
        groups = np.argsort(np.argsort(-n_novel, kind="stable"))[groups]
        return Novelty(
            clusters.centres, clusters.width, scores, groups, plain.level, structure_z, failed
        )

    def _linked(self, level: float, structure_z: float) -> bool:
        adapter = self.adapter
        related = adapter.abundance_correlation >= UNRELATED
        if "atac" not in (adapter.normalizer.assay, self.projection.assay):
            by_chance = 2.2 / np.sqrt(self.clusters.n_independent)  # high in a small panel
            matches = (
                adapter.profile_correlation >= _MIN_PROFILE_CORRELATION
                or adapter.profile_z >= _CLEAR_PROFILE_Z
            )
            return level >= np.clip(by_chance, _MIN_LEVEL, 0.75) or (related and matches)
        if related:
            by_chance = np.sqrt(2 * np.log(len(self.projection.sizes)))  # the best of the types
            return (
                structure_z >= by_chance + _STRUCTURE_Z_MARGIN
                or adapter.profile_z >= _MIN_PROFILE_Z
            )
        return max(structure_z, adapter.profile_z) >= _MIN_Z_IF_UNRELATED
