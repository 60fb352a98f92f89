"""Mapping one query: naming its cells, and fitting its side of a module to those answers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from scbridge._checks import InputError
from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._keys import MIN_CONFIDENCE
from scbridge._linalg import TINY, matrix_power, one_hot
from scbridge._mapping.pupil import cluster_logits, learn
from scbridge._mapping.side import Seen, Side
from scbridge._moments import Moments
from scbridge._naming import Named, NamingSettings, name_cells
from scbridge._naming.groups import Groups, kinds_of
from scbridge._naming.namer import Types
from scbridge._tensors import as_tensor
from scbridge.reference._normalize import TOTAL
from scbridge.reference._profiles import Profiles

_MIN_GENES = 3


def as_types(reference: Profiles, genes: np.ndarray, n_axes: int) -> Types:
    """Give a reference's types on some `genes`, with their main axes of variation there."""
    moments = reference.moments.on(genes)
    axes = matrix_power(reference.within, 0.5) @ reference.axes[:, genes]
    scaled = axes / moments.scale
    axes = np.linalg.eigh(scaled @ scaled.T)[1][:, ::-1][:, :n_axes].T @ axes
    axes = np.pad(axes, ((0, n_axes - len(axes)), (0, 0)))
    return Types(moments, axes, reference.assay == "atac")


def _target(reference: Profiles, counts: Counts, source: Source, present: np.ndarray) -> float:
    """Choose the total to scale to, so that the shared genes get as much as in the reference.

    ATAC keeps its own depth, since its counts are nearly binary.
    """
    if source.assay == "atac":
        return float(max(np.median(counts.totals), np.median(np.diff(counts.genes.indptr))))
    if reference.assay != "rna" or reference.scale != "counts":
        return TOTAL
    levels = reference.moments.balance @ np.expm1(reference.means)
    ours = counts.genes.sum() / (counts.totals.sum() + TINY)
    return float(TOTAL * levels[present].sum() / levels.sum() / ours)


@dataclass(frozen=True)
class Mapped:
    """The fitted cells of a query, with the namer's answers."""

    reference: Profiles
    source: Source
    side: Side
    seen: Seen
    #: The given labels. Those of new types are -1 in `counts`, since no model can learn them.
    given: np.ndarray
    #: Which of the reference's genes it has, which give its structure, and which are compared.
    present: np.ndarray
    varying: np.ndarray
    used: np.ndarray
    named: Named

    @property
    def counts(self) -> Counts:
        """The cells' counts."""
        return self.seen.counts

    @property
    def settings(self) -> NamingSettings:
        """The settings that it was named with."""
        return self.named.viewing.settings

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Each cell's chances of the types, if the reference has it. A given label is certain."""
        chances, labels = self.named.chances[:, :-1] + TINY, self.counts.labels
        chances = chances / chances.sum(axis=1, keepdims=True)
        return np.where(labels[:, None] >= 0, one_hot(labels, chances.shape[1]), chances)

    @cached_property
    def groups(self) -> Groups:
        """Its clusters, joined where they touch and share a name."""
        clusters = self.named.clusters.clusters
        seen = self.seen
        return Groups.of(
            seen.structure, clusters, seen.nearness, self.named.chances, self.settings
        )

    @cached_property
    def cell_groups(self) -> np.ndarray:
        """The group of each cell."""
        kinds = kinds_of(self.named.chances, self.settings.max_novelty)
        return self.groups.place(self.seen.nearness, kinds)

    @property
    def failed(self) -> bool:
        """Whether "none of these" is the likeliest for most cells, and hardly any is sure."""
        chances = self.named.chances
        sure = chances[:, :-1].max(axis=1) >= MIN_CONFIDENCE
        is_none = chances.argmax(axis=1) == chances.shape[1] - 1
        return bool(sure.mean() < self.settings.failed_share and is_none.mean() > 0.5)

    @property
    def familiar(self) -> np.ndarray:
        """Which cells to learn from: those likely of a known type, or all if none is."""
        familiar = self.named.chances[:, -1] < self.settings.max_novelty
        familiar |= self.counts.labels >= 0
        familiar &= self.given == self.counts.labels
        return familiar | ~familiar.any()

    def teach_side(self, n_answers: int) -> None:
        """Fit all of the side that depends on the answers. With new types, it has `n_answers`."""
        side, seen, settings, seed = self.side, self.seen, self.settings, self.named.viewing.seed
        weights = learn(seen.features, self.named.chances, settings.pupil_steps)
        side.pupil.weight.data = as_tensor(weights.T)
        side.keep(groups=self.groups.of_clusters, kinds=self.groups.kinds, failed=self.failed)
        side.number_groups(self.cell_groups)
        side.placement.fit(self.reference, self.used, self.named, self.probabilities)
        side.residual.fit(side.viewer, seen.cells, seen.structure, self.varying, seed)
        members = one_hot(self.cell_groups, len(self.groups.kinds))
        votes = members.T @ one_hot(self.given, n_answers)
        found = Moments.of(self.named.chances, self.cell_groups, len(votes))
        side.new_types.fit(self.groups, found, votes)


def map_query(
    side: Side,
    reference: Profiles,
    counts: Counts,
    source: Source,
    present: np.ndarray,
    usable: np.ndarray,
    settings: NamingSettings,
    seed: int,
) -> Mapped:
    """Name non-empty cells that have the `present` genes, of which the `usable` are compared."""
    given, n_types = counts.labels, len(reference.sizes)
    counts = replace(counts, labels=np.where(given < n_types, given, -1))
    side.normalizer.keep(target=_target(reference, counts, source, present), measured=present)
    side.batches = [] if counts.batches is None else sorted(set(counts.batches))
    cells = replace(side.normalized(counts, present), usable=usable)
    varying = usable & (cells.moments[1] > 0)
    used = varying & (np.ptp(reference.means, axis=0) > 0)
    if len(genes := np.flatnonzero(used)) < _MIN_GENES:
        raise InputError(
            f"Only {len(genes)} genes vary both in modality {source.modality!r} and between "
            "the reference's types, too few to compare them. Keep more genes in both."
        )
    types = as_types(reference, genes, settings.n_axes)
    hints = one_hot(counts.labels, n_types + 1)
    named = name_cells(side.viewer, cells, types, genes, hints, settings, seed)

    view, medians = named.view, pd.Series(side.depths(counts)).groupby(cells.batches).median()
    centres, biases = cluster_logits(
        view.structure, named.clusters.clusters, settings.max_clusters
    )
    side.keep(centres=centres, biases=biases, usual_depth=cells.depth.mean())
    side.keep(shallow=settings.shallow_share * medians)
    seen = side.seen(counts, cells, view.structure, *view.scores)
    return Mapped(reference, source, side, seen, given, present, varying, used, named)
