"""Mapping one query, from its counts to the namer's answers and the steps that give them again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scbridge._checks import InputError
from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._linalg import TINY, one_hot
from scbridge._mapping import pupil, view
from scbridge._mapping.placement import place
from scbridge._moments import column_moments
from scbridge._naming import Named, NamingSettings, name_cells
from scbridge._naming.groups import Groups
from scbridge._naming.settings import MIN_CONFIDENCE
from scbridge._predictor import Cells, Step, steps
from scbridge.reference._profiles import Profiles

_MIN_GENES = 3


@dataclass(frozen=True)
class Mapped:
    """A query as the models get it. `cells` evaluates each step on the cells that were fitted."""

    reference: Profiles
    source: Source
    counts: Counts
    #: The given labels. Those of new types are -1 in `counts`, since no model can learn them.
    given: np.ndarray
    cells: Cells
    #: Which of the reference's genes it has, and which of those are compared.
    present: np.ndarray
    used: np.ndarray
    named: Named
    viewed: view.Viewed

    @property
    def settings(self) -> NamingSettings:
        """The settings that it was named with."""
        return self.named.viewing.settings

    @property
    def structure(self) -> Step:
        """Its own PCA or LSI."""
        return self.viewed.structure

    @cached_property
    def own(self) -> Step:
        """The structure, and beside it the scores on the types' genes."""
        return steps.join(self.structure, *self.viewed.scores)

    @cached_property
    def nearness(self) -> Step:
        """Cells × clusters weights, by which a cell takes on what is known of nearby clusters."""
        return pupil.nearness(
            self.structure, self.named.view.structure, self.named.clusters.clusters
        )

    @cached_property
    def logits(self) -> Step:
        """Cells × (types + 1): a linear copy of the namer, which a model's network improves."""
        depth = steps.log1p(steps.DETECTED) - self.named.view.depth.mean()
        features = steps.join(self.own, depth, self.nearness)
        return features @ pupil.learn(
            self.cells[features], self.named.chances, self.settings.pupil_steps
        )

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The fitted cells' types, if the reference has them. Given ones are certain."""
        chances, labels = self.named.chances[:, :-1] + TINY, self.counts.labels
        chances = chances / chances.sum(axis=1, keepdims=True)
        return np.where(labels[:, None] >= 0, one_hot(labels, chances.shape[1]), chances)

    @cached_property
    def latent(self) -> Step:
        """Where its genes put it in the reference's own space."""
        genes = np.flatnonzero(self.used)
        return place(self.reference, genes, self.named, self.viewed, self.probabilities)

    @cached_property
    def groups(self) -> Groups:
        """Its clusters, joined where they touch and share a name."""
        named = self.named
        return Groups.of(
            named.view.structure, named.clusters.clusters, named.chances, self.settings
        )

    @property
    def cell_groups(self) -> np.ndarray:
        """The group of each fitted cell."""
        return self.groups.of_clusters[self.named.clusters.clusters]

    @property
    def failed(self) -> bool:
        """Whether most cells are likely of none of the types, and hardly any surely of one."""
        chances = self.named.chances
        sure = chances[:, :-1].max(axis=1) >= MIN_CONFIDENCE
        return bool(chances[:, -1].mean() > 0.5 and sure.mean() < self.settings.failed_share)

    @property
    def familiar(self) -> np.ndarray:
        """Which fitted cells to learn from: those likely of a known type, or all if none is."""
        familiar = (self.named.chances[:, -1] < 0.5) | (self.counts.labels >= 0)
        familiar &= self.given == self.counts.labels
        return familiar | ~familiar.any()


def map_query(
    reference: Profiles,
    counts: Counts,
    source: Source,
    present: np.ndarray,
    usable: np.ndarray,
    settings: NamingSettings,
    seed: int,
) -> Mapped:
    """Map non-empty cells that have the `present` genes, of which the `usable` are compared."""
    given, n_types = counts.labels, len(reference.sizes)
    counts = replace(counts, labels=np.where(given < n_types, given, -1))
    cells = Cells.of(counts, n_types, present)
    values = view.normalization(reference, counts, source, present)
    normalized = view.as_normalized(cells, values, counts)
    varies = column_moments(normalized.values)[1] > 0
    used = usable & varies & (np.ptp(reference.means, axis=0) > 0)
    if len(genes := np.flatnonzero(used)) < _MIN_GENES:
        raise InputError(
            f"Only {len(genes)} genes vary both in modality {source.modality!r} and between "
            "the reference's types, too few to compare them. Keep more genes in both."
        )
    types, hints = (
        view.as_types(reference, genes, settings.n_axes),
        one_hot(counts.labels, n_types + 1),
    )
    named = name_cells(
        normalized, types, genes, hints, settings, seed, chromatin=source.assay == "atac"
    )
    viewed = view.Viewed.of(named.viewing, cells, values, counts)
    return Mapped(reference, source, counts, given, cells, present, used, named, viewed)
