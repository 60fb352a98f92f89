"""The recipe as published: everything happens on log-normalised variable genes."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from scbridge._align.adapter import Cells
from scbridge._align.linalg import one_hot
from scbridge._align.normalize import log_normalize
from scbridge._checks import InputError
from scbridge.base import TrainingData
from scbridge.models.gcnsc._anchors import Lesson, Targets, weigh
from scbridge.models.gcnsc._graph import mutual_pairs
from scbridge.models.gcnsc._imputation import imputed_genes, variable_genes
from scbridge.models.gcnsc._recipe import Outputs, Settings

PAPER = Settings(
    n_neighbors=3,
    max_nodes=None,
    n_hidden=None,
    dropout=0.4,
    published=True,
    epochs=100,
    lr=1e-3,
    weight_decay=5e-4,
)
_PLACE_NEIGHBOURS, _TYPE_NEIGHBOURS = 5, 24
_MIN_GENES, _RANK = 2, 600


def _logged(cells: Cells, normalized: bool) -> sparse.csr_matrix:
    """Log-normalise. Values that already are lose any negative part, which NMF cannot take."""
    assert cells.counts is not None
    genes = cells.counts.genes
    return genes.maximum(0) if normalized else log_normalize(genes, cells.counts.totals)


@dataclass
class GeneSpace:
    """The genes that are variable in the reference and in every query."""

    genes: np.ndarray
    #: Whether the values come normalised: the reference's, then each query's.
    normalized: list[bool]
    n_classes: int
    impute: bool
    seed: int

    @classmethod
    def fit(cls, data: TrainingData, impute: bool) -> "GeneSpace":
        """Choose the genes."""
        sides = [data.reference.cells, *(query.cells for query in data.queries)]
        normalizers = [data.reference.normalizer, *(q.adapter.normalizer for q in data.queries)]
        normalized = [normalizer.scale == "normalized" for normalizer in normalizers]
        genes = reduce(np.intersect1d, map(variable_genes, map(_logged, sides, normalized)))
        if len(genes) < _MIN_GENES:
            raise InputError(
                f"The reference and the queries have too few variable genes in common "
                f"({len(genes)}), and the paper recipe uses no others. Use the default recipe, "
                "or one query at a time."
            )
        return cls(genes, normalized, data.n_classes, impute, data.seed)

    @property
    def rank(self) -> int:
        """The most factors of NMF."""
        return _RANK

    def reference(self, cells: Cells) -> np.ndarray:
        """Give R."""
        if not self.impute:
            return _logged(cells, self.normalized[0])[:, self.genes].toarray()
        assert cells.counts is not None
        imputed = imputed_genes(cells.counts, self.genes, self.seed)
        return log_normalize(imputed, cells.counts.totals).toarray()

    def features(self, cells: Cells, query: int) -> tuple[np.ndarray, int]:
        """Give X, all of which the graph is built on."""
        return _logged(cells, self.normalized[query + 1])[:, self.genes].toarray(), len(self.genes)

    def start(self, cells: Cells, query: int) -> Outputs:
        """Give zeros: the networks' outputs stand alone."""
        zeros = np.zeros((len(cells), 1), dtype=np.float32)
        return zeros, zeros

    def lesson(
        self, data: TrainingData, reference: np.ndarray, query: int, rows: np.ndarray
    ) -> Lesson:
        """Anchor by distance alone, except where that contradicts a given label."""
        cells, labels = data.queries[query].cells, data.reference.cells.labels
        points, given = self.features(cells, query)[0][rows], cells.labels[rows]
        allowed = np.where(given[:, None] >= 0, one_hot(given, self.n_classes), 1)
        near = weigh(mutual_pairs(points, reference, _PLACE_NEIGHBOURS), allowed, labels)
        wide = mutual_pairs(points, reference, _TYPE_NEIGHBOURS)
        types = Targets.of(wide, one_hot(labels, self.n_classes)).with_given(given)
        return Lesson(Targets.of(near, reference), types)

    def fit_finish(self, data: TrainingData, reference: np.ndarray, found: list[Outputs]) -> None:
        """Fit nothing: no stage lies between the networks and NMF."""

    def finish(self, cells: Cells, query: int, found: Outputs) -> Outputs:
        """Give the networks' outputs as they are."""
        return found

    def non_negative(self, places: np.ndarray) -> np.ndarray:
        """Give the places, which are never negative."""
        return places
