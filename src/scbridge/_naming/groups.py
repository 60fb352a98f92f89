"""A query's natural groups: its clusters, joined where they touch and share a name."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from scbridge._linalg import TINY, one_hot
from scbridge._moments import Moments
from scbridge._naming.gene_network import FLOOR
from scbridge._naming.settings import NamingSettings


def separations(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Give the gap between each two clusters' means, in standard deviations along their line.

    The errors of the two means are taken off, or a small cluster would seem to lie apart.
    """
    found = Moments.of(points, clusters)
    means, errors = found.means, found.variances.sum(axis=1) / np.maximum(found.sizes - 1, 1)
    along = Moments.of(points @ means.T, clusters)
    own = Moments.of((points * means[clusters]).sum(axis=1)[:, None] - points @ means.T, clusters)
    squares = np.diag(along.means)[:, None] + np.diag(along.means) - along.means - along.means.T
    return (squares - errors - errors[:, None]) / (
        np.sqrt((own.variances + own.variances.T) / 2) + TINY
    )


def kinds_of(chances: np.ndarray, max_novelty: float) -> np.ndarray:
    """Give each row's likeliest type or, if it is novel, the last column."""
    novel = chances[:, -1] > max_novelty
    return np.where(novel, chances.shape[1] - 1, chances[:, :-1].argmax(axis=1))


@dataclass(frozen=True)
class Groups:
    """Each cluster's group, and each group's kind: a type, or "none of these"."""

    of_clusters: np.ndarray
    kinds: np.ndarray

    def place(self, nearness: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Give each cell the nearest group. Where two meet, the cell's own kind decides."""
        near = nearness[:, : len(self.of_clusters)] @ one_hot(self.of_clusters, len(self.kinds))
        return (near * (FLOOR**2 + (kinds[:, None] == self.kinds))).argmax(axis=1)

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        clusters: np.ndarray,
        nearness: np.ndarray,
        chances: np.ndarray,
        settings: NamingSettings,
    ) -> "Groups":
        """Join the `clusters` of cells with these `points`, and `chances` of each type or none."""
        own = kinds_of(chances, settings.max_novelty)
        kinds = kinds_of(Moments.of(chances, clusters).means, settings.max_novelty)
        gaps = separations(points, clusters)
        joined = (gaps <= settings.group_gap) & (kinds[:, None] == kinds)
        labels = connected_components(joined, directed=False)[1]
        while True:
            _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
            groups = cls(labels, kinds[first])
            sizes = np.bincount(groups.place(nearness, own), minlength=len(first))
            if sizes.min() >= settings.stray_cells or len(sizes) == 1:
                return groups
            strays = labels == sizes.argmin()
            nearest = np.where(strays, np.inf, gaps[strays].min(axis=0)).argmin()
            labels[strays], kinds[strays] = labels[nearest], kinds[nearest]
