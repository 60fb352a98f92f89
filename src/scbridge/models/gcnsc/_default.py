"""The default recipe: anchors in the denoised space, checked against the query's composition."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from scbridge._align import linalg
from scbridge._align.adapter import Cells
from scbridge._align.composition import Composition
from scbridge._align.normalize import log_normalize
from scbridge.base import TrainingData
from scbridge.base._calls import Thresholds
from scbridge.models.gcnsc._anchors import Lesson, Targets, weigh
from scbridge.models.gcnsc._graph import mutual_pairs
from scbridge.models.gcnsc._imputation import imputed_genes, variable_genes
from scbridge.models.gcnsc._recipe import Settings

DEFAULT = Settings(
    n_neighbors=10,
    max_nodes=10_000,
    n_hidden=64,
    dropout=0.0,
    published=False,
    epochs=60,
    lr=1e-2,
    weight_decay=5e-4,
    max_rank=64,
)
_PLACE_NEIGHBOURS, _TYPE_NEIGHBOURS = 5, 24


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


@dataclass
class AlignedSpace:
    """The reference's projection, scaled so that its cells have a mean square of one."""

    scale: float
    centroids: np.ndarray
    imputation: Imputation | None
    #: Each query's estimated mix of types, and where its mean lies.
    compositions: list[Composition]
    origins: list[np.ndarray]

    @classmethod
    def fit(
        cls, data: TrainingData, impute: bool, earlier: "AlignedSpace | None"
    ) -> "AlignedSpace":
        """Fit to the queries. The reference's part of an `earlier` space is kept."""
        projection = data.reference.projection
        scale = float(np.sqrt((data.reference.cells.aligned**2).mean()) + linalg.TINY)
        return cls(
            earlier.scale if earlier else scale,
            projection.centroids[:, : projection.n_contrasts],
            earlier.imputation if earlier else Imputation.fit(data) if impute else None,
            [query.adapter.composition for query in data.queries],
            [query.adapter.origin for query in data.queries],
        )

    def reference(self, cells: Cells) -> np.ndarray:
        """Place reference cells."""
        return (self.imputation(cells) if self.imputation else cells.aligned) / self.scale

    def features(self, cells: Cells, query: int) -> tuple[np.ndarray, int]:
        """Give the query's own view, which the graph is built on, then its aligned places."""
        centred = (cells.aligned - self.origins[query]) / self.scale
        return np.hstack([cells.own, centred]), cells.own.shape[1]

    def _log_posterior(self, cells: Cells, query: int) -> np.ndarray:
        composition, n = self.compositions[query], self.centroids.shape[1]
        scores = (cells.aligned - self.origins[query])[:, :n] * composition.gain
        likelihood = composition.log_likelihood(scores, self.centroids)[0]
        return (likelihood + np.log(composition.shares + 1e-4)).astype(np.float32)

    def start(self, cells: Cells, query: int) -> tuple[np.ndarray, np.ndarray]:
        """Start from the aligned places."""
        return cells.aligned / self.scale, np.zeros((len(cells), 1), dtype=np.float32)

    def lesson(
        self, data: TrainingData, reference: np.ndarray, query: int, rows: np.ndarray
    ) -> Lesson:
        """Anchor in the dimensions that tell types apart, and weigh each anchor by its chance."""
        fitted, labels = data.queries[query], data.reference.cells.labels
        cells, n = fitted.cells, self.centroids.shape[1]
        chances = softmax(self._log_posterior(cells, query), axis=1)
        familiar = fitted.clusters.judge(chances)(cells.own)[0] <= Thresholds.max_novelty
        chances *= familiar[:, None] if familiar.any() else 1
        given = cells.labels[rows]
        chances = np.where(
            given[:, None] >= 0, linalg.one_hot(given, data.n_classes), chances[rows]
        )
        points = cells.aligned[rows, :n] / self.scale
        near = weigh(mutual_pairs(points, reference[:, :n], _PLACE_NEIGHBOURS), chances, labels)
        wide = weigh(mutual_pairs(points, reference[:, :n], _TYPE_NEIGHBOURS), chances, labels)
        types = Targets.of(wide, linalg.one_hot(labels, data.n_classes)).with_given(given)
        return Lesson(Targets.of(near, reference), types)

    def non_negative(self, places: np.ndarray) -> np.ndarray:
        """Split each dimension into its positive and negative parts."""
        return np.maximum(np.hstack([places, -places]), 0)
