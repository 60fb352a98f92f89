"""The default recipe: anchors in the denoised space, checked against the query's composition."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from scbridge._align import linalg
from scbridge._align.adapter import Cells
from scbridge._align.blend import Blend
from scbridge._align.composition import Composition
from scbridge._align.normalize import log_normalize
from scbridge.base import TrainingData
from scbridge.base._calls import Thresholds
from scbridge.base._preparation import Query
from scbridge.models.gcnsc._anchors import Lesson, Targets, weigh
from scbridge.models.gcnsc._graph import mutual_pairs
from scbridge.models.gcnsc._imputation import imputed_genes, variable_genes
from scbridge.models.gcnsc._recipe import Outputs, Settings

DEFAULT = Settings(
    n_neighbors=20,
    max_nodes=10_000,
    n_hidden=64,
    dropout=0.0,
    published=False,
    epochs=60,
    lr=1e-2,
    weight_decay=3e-3,
)
_ANCHOR_NEIGHBOURS = 24
#: The axes of variation within types can carry offsets between assays, so they count for less.
_WITHIN_TYPE_WEIGHT = 0.3
#: The share of the mixture's log-probabilities that the label network starts from. It keeps
#: types that are too rare to be anchored within reach.
_START_SHARE = 0.4
#: NMF has a factor for each type, and this many for the variation within them.
_EXTRA_FACTORS = 7


@dataclass
class Imputation:
    """How imputing the reference's variable genes moves its cells, less their common shift."""

    genes: np.ndarray
    loadings: np.ndarray
    seed: int

    @classmethod
    def fit(cls, data: TrainingData) -> "Imputation":
        """Choose the genes."""
        reference = data.reference
        assert reference.cells.counts is not None
        genes = variable_genes(reference.normalizer(reference.cells.counts))
        loadings = reference.projection.basis * reference.projection.weights[:, None]
        return cls(genes, loadings[genes], data.seed)

    def __call__(self, cells: Cells) -> np.ndarray:
        """Give the cells' places after imputation. A saved sample has no counts to impute."""
        counts = cells.counts
        if counts is None:
            return cells.aligned
        totals = counts.totals - counts.mitochondrial
        after = log_normalize(imputed_genes(counts, self.genes, self.seed), totals)
        shifts = (after - log_normalize(counts.genes[:, self.genes], totals)) @ self.loadings
        return cells.aligned + shifts - shifts.mean(axis=0)


def _chances(logits: np.ndarray, cells: Cells) -> np.ndarray:
    """Give cells × types probabilities. A given label is certain."""
    given = linalg.one_hot(cells.labels, logits.shape[1])
    return np.where(cells.labels[:, None] >= 0, given, softmax(logits, axis=1))


def _familiar_chances(logits: np.ndarray, query: Query) -> np.ndarray:
    """Give the fitted cells' chances, but zeros for those of no known type, unless all are."""
    cells, chances = query.cells, _chances(logits, query.cells)
    familiar = query.judge(chances)(cells.own)[0] <= Thresholds.max_novelty
    return chances * (familiar | (cells.labels >= 0))[:, None] if familiar.any() else chances


@dataclass
class Mixture:
    """One query as a mix of the reference's types."""

    composition: Composition
    centroids: np.ndarray
    #: Where the query's mean lies.
    origin: np.ndarray

    def logits(self, cells: Cells) -> np.ndarray:
        """Give cells × types log-probabilities, up to a constant for each cell."""
        logits = self.composition.logits(cells.aligned, self.centroids)
        return (logits - logits.max(axis=1, keepdims=True)).astype(np.float32)


@dataclass
class AlignedSpace:
    """The reference's projection, rescaled, and each query's first approximation in it."""

    scales: np.ndarray
    imputation: Imputation | None
    mixtures: list[Mixture]
    #: Each query's blend before the networks, and after them.
    first_blends: list[Blend]
    last_blends: list[Blend]
    #: For each query, the number of leading columns of `Cells.own` that hold its structure.
    n_structure: list[int]

    @classmethod
    def fit(
        cls, data: TrainingData, impute: bool, earlier: "AlignedSpace | None"
    ) -> "AlignedSpace":
        """Fit to the queries. The reference's part of an `earlier` space is kept."""
        projection, cells = data.reference.projection, data.reference.cells
        if earlier is None:
            scales = np.ones(cells.aligned.shape[1], dtype=np.float32)
            scales[projection.n_contrasts :] = _WITHIN_TYPE_WEIGHT
            scales /= np.sqrt((cells.aligned**2).mean()) + linalg.TINY
            space = cls(scales, Imputation.fit(data) if impute else None, [], [], [], [])
        else:
            space = cls(earlier.scales, earlier.imputation, [], [], [], [])
        centroids = projection.centroids[:, : projection.n_contrasts]
        reference = space.reference(cells), linalg.one_hot(cells.labels, data.n_classes)
        for query in data.queries:
            mixture = Mixture(query.adapter.composition, centroids, query.adapter.origin)
            places = query.cells.aligned * space.scales
            chances = _familiar_chances(mixture.logits(query.cells), query)
            space.mixtures.append(mixture)
            space.first_blends.append(Blend.fit(places, chances, *reference))
            space.n_structure.append(query.adapter.n_structure)
        return space

    @property
    def rank(self) -> int:
        """The most factors of NMF."""
        return len(self.mixtures[0].centroids) + _EXTRA_FACTORS

    def reference(self, cells: Cells) -> np.ndarray:
        """Place reference cells."""
        return (self.imputation(cells) if self.imputation else cells.aligned) * self.scales

    def features(self, cells: Cells, query: int) -> tuple[np.ndarray, int]:
        """Give the query's structure, which the graph is built on, then its scores on genes."""
        centred = (cells.aligned - self.mixtures[query].origin) * self.scales
        return np.hstack([cells.own, centred]), self.n_structure[query]

    def start(self, cells: Cells, query: int) -> Outputs:
        """Give each type the centre and spread that it has in the reference.

        Squared error pulls a cell toward the mean of its possible partners. From nothing, the
        network would therefore shrink the query into clumps that do not mix with the reference.
        """
        logits = self.mixtures[query].logits(cells)
        places = self.first_blends[query](cells.aligned * self.scales, _chances(logits, cells))
        return places, _START_SHARE * logits

    def lesson(
        self, data: TrainingData, reference: np.ndarray, query: int, rows: np.ndarray
    ) -> Lesson:
        """Weigh each anchor by the chance that its query cell has the partner's type.

        Mutual neighbours alone would pair the edge of a sorted sample with types that it lacks.
        """
        mixture, cells = self.mixtures[query], data.queries[query].cells
        chances = _familiar_chances(mixture.logits(cells), data.queries[query])[rows]
        near = mutual_pairs(self.start(cells, query)[0][rows], reference, _ANCHOR_NEIGHBOURS)
        # Labels are judged before the blend, which would only confirm the mixture's guess.
        n, labels = mixture.centroids.shape[1], data.reference.cells.labels
        points = (cells.aligned * self.scales)[rows, :n]
        wide = mutual_pairs(points, reference[:, :n], _ANCHOR_NEIGHBOURS)
        types = Targets.of(weigh(wide, chances, labels), linalg.one_hot(labels, data.n_classes))
        return Lesson(
            Targets.of(weigh(near, chances, labels), reference),
            types.with_given(cells.labels[rows]),
        )

    def fit_finish(self, data: TrainingData, reference: np.ndarray, found: list[Outputs]) -> None:
        """Fit a second blend, to the types that the label network found."""
        types = linalg.one_hot(data.reference.cells.labels, data.n_classes)
        self.last_blends = [
            Blend.fit(places, _familiar_chances(logits, query), reference, types)
            for query, (places, logits) in zip(data.queries, found, strict=True)
        ]

    def finish(self, cells: Cells, query: int, found: Outputs) -> Outputs:
        """Restore the spread that the network took from each type."""
        places, logits = found
        return self.last_blends[query](places, _chances(logits, cells)), logits

    def non_negative(self, places: np.ndarray) -> np.ndarray:
        """Split each dimension into its positive and negative parts."""
        return np.maximum(np.hstack([places, -places]), 0)
