"""Groups of clusters that touch and share a name, and types that fall into several groups."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from scbridge._linalg import TINY, one_hot
from scbridge._moments import Moments
from scbridge._naming.settings import NamingSettings


def separations(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Give the gap between each two clusters' means, in standard deviations along their line."""
    means = Moments.of(points, clusters).means
    along = Moments.of(points @ means.T, clusters)
    own = Moments.of((points * means[clusters]).sum(axis=1)[:, None] - points @ means.T, clusters)
    squares = np.diag(along.means)[:, None] + np.diag(along.means) - along.means - along.means.T
    return squares / (np.sqrt((own.variances + own.variances.T) / 2) + TINY)


@dataclass(frozen=True)
class Split:
    """A group that was called the same type as a clearly separate one, which is surer of it."""

    cell_type: int
    group: int
    #: The cells in this group, and in the surer one.
    rows: np.ndarray
    main_rows: np.ndarray


@dataclass(frozen=True)
class Groups:
    """Each cluster's group. The groups with the most novel cells come first."""

    of_clusters: np.ndarray
    splits: list[Split]

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        clusters: np.ndarray,
        chances: np.ndarray,
        settings: NamingSettings,
    ) -> "Groups":
        """Join the `clusters` of cells with these `points`, and `chances` of each type or none."""
        n_types, means = chances.shape[1] - 1, Moments.of(chances, clusters).means
        calls = np.where(
            means[:, -1] > settings.max_novelty, n_types, means[:, :-1].argmax(axis=1)
        )
        touching = separations(points, clusters) <= settings.group_gap
        groups = connected_components(touching & (calls[:, None] == calls), directed=False)[1]
        novel = np.bincount(groups[clusters], chances[:, -1] > settings.max_novelty)
        groups = np.argsort(np.argsort(-novel, kind="stable"))[groups]

        found, splits = Moments.of(chances, groups[clusters]), []
        kinds = (one_hot(groups, len(novel)).T @ one_hot(calls, n_types + 1)).argmax(axis=1)
        for kind in np.unique(kinds[kinds < n_types]):
            rivals = np.flatnonzero((kinds == kind) & (found.sizes >= settings.group_cells))
            if len(rivals) > 1:
                main = rivals[found.means[rivals, kind].argmax()]
                rows = {group: np.flatnonzero(groups[clusters] == group) for group in rivals}
                splits += [Split(kind, int(g), rows[g], rows[main]) for g in rivals if g != main]
        return cls(groups, splits)
