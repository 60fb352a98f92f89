"""The default recipe: anchors in the denoised space, checked against the query's likely types."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._mapping import Mapped
from scbridge._naming.gene_network import FLOOR
from scbridge._neighbours import mutual_pairs
from scbridge.base import Runner, Trained, TrainingData
from scbridge.models.gcnsc._anchors import Targets, weigh
from scbridge.models.gcnsc._default_module import DefaultModule, halves, type_chances
from scbridge.models.gcnsc._imputation import can_impute, imputed_genes, variable_genes
from scbridge.models.gcnsc._networks import GraphRecipe, Lesson


def _imputed_latent(data: TrainingData) -> np.ndarray:
    """Place the reference cells after imputing their variable genes, less the common shift."""
    assert data.reference is not None
    counts = data.reference.counts
    genes = variable_genes(linalg.log_normalize(counts.genes, counts.totals))
    change = (imputed_genes(counts, genes, data.seed) - counts.genes[:, genes]).tocsr()
    change = type(change)((change.data, genes[change.indices], change.indptr), counts.genes.shape)
    places = data.reference.placer(replace(counts, genes=counts.genes + change))
    return places - (places - data.reference.latent).mean(axis=0)


def _calls(query: Mapped, chances: np.ndarray) -> np.ndarray:
    return np.where(query.familiar, chances.argmax(axis=1), -1)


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
    own_share
        The share of an ATAC cell's own genes in its first place. Its structure predicts the rest.
    structure_weight
        The spread of a query's own structure in the embedding, relative to that of its genes.
    """

    name: ClassVar = "default"
    module: ClassVar = DefaultModule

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
    own_share: float = 0.2
    structure_weight: float = 1.0

    def _lesson(
        self,
        module: DefaultModule,
        i: int,
        data: TrainingData,
        reference: np.ndarray,
        labels: np.ndarray,
    ) -> Lesson:
        """Weigh each anchor by the chance that its query cell has the partner's type.

        Mutual neighbours alone would pair the edge of a sorted sample with types that it lacks.
        """
        query, stages = data.queries[i], module.stages[i]
        own = query.side.latent(query.seen) - query.side.placement["offset"]
        stages.keep(predicted=linalg.ridge(query.seen.structure, own, FLOOR))
        # Squared error pulls a cell toward the mean of its possible partners. From nothing, the
        # network would therefore shrink the query into clumps that do not mix.
        placed, chances = module.placed(i, query.seen)
        stages.before.fit(placed, _calls(query, chances), reference, labels)
        stages.keep(centre=placed.mean(axis=0))
        rows = _nodes(query.counts.labels, self.max_nodes, data.seed)
        inputs = {name: values[rows] for name, values in module.inputs(i, query.seen).items()}
        n_spatial = query.seen.structure.shape[1]
        graph = module.graphs[i].fit(inputs.pop("x"), n_spatial, self._graph_neighbors)
        near = mutual_pairs(inputs["start"], reference, self.place_neighbors)
        anchors = weigh(near, (query.probabilities * query.familiar[:, None])[rows], labels)
        types = Targets(query.named.chances[rows], np.zeros(len(rows)), np.ones(len(rows)))
        return Lesson(graph.whole, Targets.of(anchors, reference), types, inputs)

    def fit(self, module: DefaultModule, data: TrainingData, runner: Runner) -> Trained:
        """Move each query onto the reference's own space, and factorise them all."""
        latent, labels = data.profiles.latent, data.profiles.labels
        is_contrast = np.arange(latent.shape[1]) < data.n_types - 1
        scales = np.where(is_contrast, 1, self.within_type_weight)
        scales = (scales / (np.sqrt((latent**2).mean()) + TINY)).astype(np.float32)
        for stages in module.stages:
            stages.keep(scales=scales)
        imputed = self.impute and data.reference is not None and can_impute(data.source)
        if imputed:
            latent, labels = _imputed_latent(data), data.reference.counts.labels  # type: ignore[union-attr]
        reference, positions = latent * scales, range(len(data.queries))
        lessons = [self._lesson(module, i, data, reference, labels) for i in positions]
        self._train(module, lessons, runner, data.seed)

        found = [module.moved(i, query.seen) for i, query in enumerate(data.queries)]
        moved, logits = zip(*found, strict=True)
        anchors = data.profiles.latent * scales if data.anchors is None else data.anchors
        if self.nmf and data.anchors is None:
            rank = self.n_latent or data.n_types + self.extra_factors
            module.factors.fit(halves(np.vstack([reference, *moved])), rank, data.seed)
            anchors = module.embed(anchors)
        elif isinstance(data.earlier, DefaultModule):
            module.factors.keep(components=data.earlier.factors["components"])
        module.embedder.fit(data.profiles.latent, anchors)
        embedded = module.embed(reference) if imputed else anchors
        for i, (query, stages) in enumerate(zip(data.queries, module.stages, strict=True)):
            weights = type_chances(query.seen, logits[i])
            # Only now, since a few factors that were fitted to the reference would drop it.
            z, own = module.embed(moved[i]), query.seen.structure
            stages.fit_own(z, own, weights, self.structure_weight)
            z = stages.with_own(z, own, weights)
            stages.last.fit(z, _calls(query, weights), embedded, labels)
        return Trained(embedded if imputed else None)
