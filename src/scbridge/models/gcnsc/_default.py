"""The default recipe: anchors in the denoised space, checked against the query's likely types."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._mapping import Mapped
from scbridge._neighbours import mutual_pairs
from scbridge._predictor import Cells, Predictor, Step, steps
from scbridge.base import Runner, Trained, TrainingData
from scbridge.models.gcnsc._anchors import Targets, weigh
from scbridge.models.gcnsc._blend import blend
from scbridge.models.gcnsc._imputation import can_impute, imputed_genes, variable_genes
from scbridge.models.gcnsc._networks import GraphRecipe, Lesson, Task
from scbridge.models.gcnsc._nmf import Factors


def _imputed_latent(data: TrainingData) -> np.ndarray:
    """Place the reference cells after imputing their variable genes, less the common shift."""
    assert data.reference is not None
    counts, place = data.reference.counts, data.reference.place
    genes = variable_genes(linalg.log_normalize(counts.genes, counts.totals))
    change = (imputed_genes(counts, genes, data.seed) - counts.genes[:, genes]).tocsr()
    change.indices, shape = genes[change.indices].astype(change.indices.dtype), counts.genes.shape
    cells = Cells.of(counts, data.n_types)
    cells[steps.GENES] = counts.genes + type(change)(
        (change.data, change.indices, change.indptr), shape
    )
    shifts = cells[place] - data.reference.latent
    return data.reference.latent + shifts - shifts.mean(axis=0)


def _chances(query: Mapped, logits: Step) -> Step:
    """Give cells × types probabilities, without "none of these". A given label is certain."""
    chances = steps.softmax(logits[:, : len(query.reference.sizes)])
    return steps.LABELS + (1 - steps.row_sum(steps.LABELS)) * chances


def _blended(
    query: Mapped, places: Step, logits: Step, reference: np.ndarray, labels: np.ndarray
) -> Step:
    chances = _chances(query, logits)
    types = np.where(query.familiar, query.cells[chances].argmax(axis=1), -1)
    return blend(places, chances, query.cells[places], types, reference, labels)


def _nodes(labels: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Choose at most `limit` cells for the graph, those with a given label first."""
    order = np.random.default_rng(seed).permutation(len(labels))
    return np.sort(order[np.argsort(labels[order] < 0, kind="stable")][:limit])


@dataclass(frozen=True, kw_only=True)
class DefaultRecipe(GraphRecipe):
    """GCNSC's default recipe.

    Attributes
    ----------
    max_nodes
        The most cells in a query's graph.
    within_type_weight
        The weight of the axes of variation within types, which can carry offsets between assays.
    structure_weight
        The spread of a query's own structure in the embedding, relative to that of its genes.
    """

    name: ClassVar = "default"

    lr: float = 1e-2
    weight_decay: float = 3e-3
    impute: bool = False
    n_neighbors: int = 20
    place_neighbors: int = 24
    n_hidden: int | None = 64
    dropout: float = 0.0
    n_latent: int | None = None
    n_epochs: int = 60
    max_nodes: int = 10_000
    within_type_weight: float = 0.3
    structure_weight: float = 1.0

    def _lesson(
        self,
        query: Mapped,
        placed: Step,
        start: Step,
        reference: np.ndarray,
        labels: np.ndarray,
        seed: int,
    ) -> Lesson:
        """Weigh each anchor by the chance that its query cell has the partner's type.

        Mutual neighbours alone would pair the edge of a sorted sample with types that it lacks.
        """
        cells = query.cells
        rows = _nodes(query.counts.labels, self.max_nodes, seed)
        features = steps.join(query.own, placed - cells[placed].mean(axis=0))
        graph = self._graph(cells, features, cells[query.structure].shape[1], rows)
        chances = (query.probabilities * query.familiar[:, None])[rows]
        near = mutual_pairs(cells[start][rows], reference, self.place_neighbors)
        types = Targets(query.named.chances[rows], np.zeros(len(rows)), np.ones(len(rows)))
        return Lesson(
            graph,
            features,
            Task(
                graph.whole,
                cells[start][rows],
                Targets.of(weigh(near, chances, labels), reference),
            ),
            Task(graph.whole, cells[query.logits][rows], types),
        )

    def _with_structure(self, query: Mapped, places: Step, logits: Step) -> Step:
        """Add the query's own variation within types, which the reference's axes may lack."""
        chances = _chances(query, logits)
        weights = query.cells[chances]
        own, theirs = (
            step - chances @ linalg.weighted_means(query.cells[step], weights)
            for step in (query.structure, places)
        )
        wanted = query.cells[theirs]
        own = own @ linalg.principal_axes(query.cells[own], wanted.shape[1])
        ours = query.cells[own]
        # A given structure, such as cluster indicators, may hardly vary within types.
        spread = max(
            np.linalg.norm(ours), 0.1 * np.linalg.norm(query.cells[query.structure]), TINY
        )
        scale = self.structure_weight * np.linalg.norm(wanted) / spread
        return places + own @ (scale * linalg.best_rotation(ours, wanted))

    def _embedder(self, scales: np.ndarray, stacked: np.ndarray, data: TrainingData) -> Predictor:
        places = steps.LATENT * scales
        if not self.nmf:
            return Predictor({"embedding": places})
        halves = steps.maximum(steps.join(places, 0 - places), 0)  # NMF takes no negative value
        rank = self.n_latent or data.n_types + self.extra_factors
        factors = Factors.fit(Cells({"latent": stacked / scales})[halves], rank, data.seed)
        # A row's length follows the strength of the signal, which differs between assays.
        return Predictor({"embedding": steps.unit_rows(factors(halves))})

    def fit(self, data: TrainingData, runner: Runner) -> Trained:
        """Move each query onto the reference's own space, and factorise them all."""
        latent, labels = data.profiles.latent, data.profiles.labels
        scales = np.where(
            np.arange(latent.shape[1]) < data.n_types - 1, 1, self.within_type_weight
        )
        scales = (scales / (np.sqrt((latent**2).mean()) + TINY)).astype(np.float32)
        imputed = self.impute and data.reference is not None and can_impute(data.source)
        if imputed:
            latent, labels = _imputed_latent(data), data.reference.counts.labels  # type: ignore[union-attr]
        reference, lessons, starts = latent * scales, [], []
        for query in data.queries:
            # Squared error pulls a cell toward the mean of its possible partners. From nothing,
            # the network would therefore shrink the query into clumps that do not mix.
            placed = query.latent * scales
            starts.append(_blended(query, placed, query.logits, reference, labels))
            lessons.append(self._lesson(query, placed, starts[-1], reference, labels, data.seed))
        module, outputs = self._train(lessons, runner, data.seed)

        moved, scores = [], []
        for query, start, (places, logits) in zip(data.queries, starts, outputs, strict=True):
            scores.append(logits + query.logits)
            query.cells[places], query.cells[logits] = query.cells.compute(
                {"0": places, "1": logits}
            ).values()
            moved.append(_blended(query, places + start, scores[-1], reference, labels))
        stacked = [query.cells[step] for query, step in zip(data.queries, moved, strict=True)]
        embedder = data.embedder or self._embedder(scales, np.vstack([reference, *stacked]), data)
        embedded, queries = embedder(Cells({"latent": latent}))["embedding"], []
        for query, z, logits in zip(data.queries, moved, scores, strict=True):
            # Only now, since a few factors that were fitted to the reference would drop it.
            z = embedder.applied_to(latent=z / scales)["embedding"]
            z = _blended(query, self._with_structure(query, z, logits), logits, embedded, labels)
            z = steps.unit_rows(steps.maximum(z, 0)) if self.nmf else z
            queries.append({"embedding": z, "logits": logits})
        return Trained(
            module, queries, embedder, reference_embedding=embedded if imputed else None
        )
