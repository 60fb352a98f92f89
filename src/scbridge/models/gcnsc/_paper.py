"""The recipe as published: everything happens on log-normalised variable genes."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from scbridge._checks import InputError
from scbridge._data.counts import Counts
from scbridge._data.layout import Layout, Source
from scbridge._linalg import log_normalize, one_hot
from scbridge._mapping import Seen
from scbridge._neighbours import mutual_pairs
from scbridge._tensors import Fitted
from scbridge.base import Runner, Trained, TrainingData
from scbridge.models.gcnsc._anchors import Targets, weigh
from scbridge.models.gcnsc._graph import Graph
from scbridge.models.gcnsc._imputation import can_impute, imputed_genes, variable_genes
from scbridge.models.gcnsc._module import GraphModule, graph_tensors
from scbridge.models.gcnsc._networks import GraphRecipe, Lesson

_MIN_GENES = 2


def _logged(counts: Counts, source: Source, genes: np.ndarray) -> sparse.csr_matrix:
    """Log-normalise. Values that come normalised lose any negative part, which NMF cannot take."""
    values = counts.genes[:, genes]
    return (
        values.maximum(0) if source.scale == "normalized" else log_normalize(values, counts.totals)
    )


class PaperModule(GraphModule):
    """Runs the networks on the log-normalised variable genes."""

    def __init__(self, layout: Layout, recipe: Any) -> None:
        super().__init__(layout, recipe)
        self.layout, self.variable = layout, Fitted("genes")

    def on_genes(self, counts: Counts, source: Source) -> np.ndarray:
        """Give the input of some cells."""
        return _logged(counts, source, self.variable["genes"]).toarray()

    def embed(self, places: np.ndarray) -> np.ndarray:
        """Give the factors' usage, if there are any."""
        return self.factors(places) if self.recipe.nmf else places

    def moved(self, query: int, counts: Counts) -> dict[str, np.ndarray]:
        """Join cells to the graph, and give the networks' outputs."""
        graph = self.graphs[query](self.on_genes(counts, self.layout.queries[query]))
        return self.infer(graph_tensors(graph), query)

    def answers(self, query: int, seen: Seen) -> dict[str, np.ndarray]:
        """Give the embedding and the calls."""
        found = self.moved(query, seen.counts)
        return {"embedding": self.embed(found["places"]), "calls": found["logits"]}

    def embed_reference(self, counts: Counts, present: np.ndarray) -> np.ndarray:
        """Embed some cells of the reference."""
        return self.embed(self.on_genes(counts, self.layout.reference))


def _common_variable_genes(data: TrainingData, reference: Counts) -> np.ndarray:
    sides = [(reference, data.source), *((query.counts, query.source) for query in data.queries)]
    shared = data.shared_genes
    genes = shared[reduce(np.intersect1d, (variable_genes(_logged(*x, shared)) for x in sides))]
    if len(genes) < _MIN_GENES:
        raise InputError(
            f"The reference and the queries have too few variable genes in common "
            f"({len(genes)}), and the paper recipe uses no others. Use the default recipe, "
            "or one query at a time."
        )
    return genes


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(GraphRecipe):
    """GCN-SC as published, with the values of the authors' repository where the paper has none.

    Attributes
    ----------
    type_neighbors
        The k of the anchors that label a cell.
    """

    name: ClassVar = "paper"
    module: ClassVar = PaperModule

    lr: float = 1e-3
    weight_decay: float = 5e-4
    impute: bool = True
    n_neighbors: int = 3
    place_neighbors: int = 5
    type_neighbors: int = 24
    n_hidden: int | None = None
    dropout: float = 0.4
    n_latent: int | None = 600
    n_epochs: int = 100

    def _lesson(
        self, graph: Graph, given: np.ndarray, reference: np.ndarray, labels: np.ndarray
    ) -> Lesson:
        """Anchor by distance alone, except where that contradicts a `given` label."""
        features, n_types = graph["features"], labels.max() + 1
        allowed = np.where(given[:, None] >= 0, one_hot(given, n_types), 1)
        near = weigh(mutual_pairs(features, reference, self.place_neighbors), allowed, labels)
        wide = mutual_pairs(features, reference, self.type_neighbors)
        types = Targets.of(wide, one_hot(labels, n_types)).with_given(given)
        return Lesson(graph.whole, Targets.of(near, reference), types)

    def fit(self, module: PaperModule, data: TrainingData, runner: Runner) -> Trained:
        """Move each query onto the reference's genes, and factorise them all."""
        assert data.reference is not None
        counts, lessons = data.reference.counts, []
        module.variable.keep(genes=(genes := _common_variable_genes(data, counts)))
        reference = module.on_genes(counts, data.source)
        if self.impute and can_impute(data.source):
            imputed = imputed_genes(counts, genes, data.seed)
            reference = log_normalize(imputed, counts.totals).toarray()
        for graph, query in zip(module.graphs, data.queries, strict=True):
            graph.fit(
                module.on_genes(query.counts, query.source), len(genes), self._graph_neighbors
            )
            lessons.append(self._lesson(graph, query.counts.labels, reference, counts.labels))
        self._train(module, lessons, runner, data.seed)
        if self.nmf:
            moved = [module.moved(i, q.counts)["places"] for i, q in enumerate(data.queries)]
            rank = self.n_latent or data.n_types + self.extra_factors
            module.factors.fit(np.vstack([reference, *moved]), rank, data.seed)
        return Trained(module.embed(reference))
