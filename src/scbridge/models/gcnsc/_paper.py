"""The recipe as published: everything happens on log-normalised variable genes."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import sparse

from scbridge._checks import InputError
from scbridge._data.layout import Source
from scbridge._linalg import log_normalize, one_hot
from scbridge._mapping import Mapped
from scbridge._neighbours import mutual_pairs
from scbridge._predictor import Cells, Step, steps
from scbridge.base import Runner, Trained, TrainingData
from scbridge.models.gcnsc._anchors import Targets, weigh
from scbridge.models.gcnsc._imputation import can_impute, imputed_genes, variable_genes
from scbridge.models.gcnsc._networks import GraphRecipe, Lesson, Task
from scbridge.models.gcnsc._nmf import Factors
from scbridge.reference._normalize import log_normalized

_MIN_GENES = 2


def _logged(source: Source) -> Step:
    return steps.GENES if source.scale == "normalized" else log_normalized(steps.TOTALS)


def _on_genes(source: Source, genes: np.ndarray) -> Step:
    """Values that come normalised lose any negative part, which NMF cannot take."""
    return steps.maximum(_logged(source)[:, genes], 0)


def _common_variable_genes(data: TrainingData, reference: Cells) -> np.ndarray:
    sides = [(reference, data.source), *((query.cells, query.source) for query in data.queries)]
    shared = data.shared_genes
    values: list[sparse.csr_matrix] = [
        cells[_logged(source)[:, shared]] for cells, source in sides
    ]
    genes = shared[reduce(np.intersect1d, (variable_genes(side.maximum(0)) for side in values))]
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
        self, query: Mapped, genes: np.ndarray, reference: np.ndarray, labels: np.ndarray
    ) -> Lesson:
        """Anchor by distance alone, except where that contradicts a given label."""
        features = _on_genes(query.source, genes)
        given = query.counts.labels
        n_types = labels.max() + 1
        graph = self._graph(query.cells, features, len(genes), np.arange(len(given)))
        allowed = np.where(given[:, None] >= 0, one_hot(given, n_types), 1)
        near = weigh(
            mutual_pairs(graph.features, reference, self.place_neighbors), allowed, labels
        )
        wide = mutual_pairs(graph.features, reference, self.type_neighbors)
        types = Targets.of(wide, one_hot(labels, n_types)).with_given(given)
        nothing = np.zeros((len(given), 1))
        return Lesson(
            graph,
            features,
            Task(graph.whole, nothing, Targets.of(near, reference)),
            Task(graph.whole, nothing, types),
        )

    def fit(self, data: TrainingData, runner: Runner) -> Trained:
        """Move each query onto the reference's genes, and factorise them all."""
        assert data.reference is not None
        counts = data.reference.counts
        cells = Cells.of(counts, data.n_types)
        genes = _common_variable_genes(data, cells)
        of_reference = _on_genes(data.source, genes)
        if self.impute and can_impute(data.source):
            imputed = imputed_genes(counts, genes, data.seed)
            cells[of_reference] = log_normalize(imputed, counts.totals).toarray()
        lessons = [
            self._lesson(query, genes, cells[of_reference], counts.labels)
            for query in data.queries
        ]
        module, outputs = self._train(lessons, runner, data.seed)

        places = [of_reference, *(steps.maximum(moved, 0) for moved, _ in outputs)]
        if self.nmf:
            sides = zip([cells, *(query.cells for query in data.queries)], places, strict=True)
            rank = self.n_latent or data.n_types + self.extra_factors
            factors = Factors.fit(np.vstack([side[step] for side, step in sides]), rank, data.seed)
            places = list(map(factors, places))
        return Trained(
            module,
            [
                {"embedding": z, "calls": logits}
                for z, (_, logits) in zip(places[1:], outputs, strict=True)
            ],
            reference=places[0],
            reference_embedding=cells[places[0]],
        )
