"""The namer's networks, and what they are given.

They were trained on simulated transfers alone, by ``training/build.py`` in the repository.
"""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.cluster import KMeans

from scbridge._linalg import TINY, unit_rows
from scbridge._moments import Moments
from scbridge._naming.cell_network import CellNetwork, Cells
from scbridge._naming.cluster_network import Case, ClusterNetwork
from scbridge._naming.gene_network import FLOOR, Groups
from scbridge._naming.settings import NamingSettings
from scbridge._tensors import as_tensor


@dataclass(frozen=True)
class Types:
    """A reference's types, on the genes that a query is compared on."""

    moments: Moments
    #: Axes × genes: one standard deviation along each main direction of variation within types.
    axes: np.ndarray
    chromatin: bool

    def on(self, genes: np.ndarray) -> "Types":
        """Keep some of the genes."""
        return replace(self, moments=self.moments.on(genes), axes=self.axes[:, genes])


@dataclass(frozen=True)
class View:
    """A query's cells, as the namer sees them."""

    #: Cells × genes normalised values, the genes that the types are on, and the logarithm of each
    #: cell's number of genes.
    values: Any
    genes: np.ndarray
    depth: np.ndarray
    chromatin: bool
    #: The query's own PCA or LSI, and each cell's nearest cells there.
    structure: np.ndarray
    neighbours: np.ndarray
    #: Under each of two weightings of the genes, the cells' scores and the types'.
    scores: list[np.ndarray]
    centroids: list[np.ndarray]


def cut(points: np.ndarray, n: int, sample: int, seed: int) -> np.ndarray:
    """Give each cell its cluster, of at most `n` that k-means finds in a `sample` of them."""
    some = points[:: -(-len(points) // sample)]
    n = min(n, len(np.unique(some @ np.arange(1, points.shape[1] + 1))))
    kmeans = KMeans(n, n_init=1, tol=FLOOR, random_state=seed).fit(some)
    return np.unique(kmeans.predict(points), return_inverse=True)[1]


def cluster_counts(n_cells: int, settings: NamingSettings) -> np.ndarray:
    """Give the number of clusters in each cut, from the most down to half as many."""
    most = min(settings.max_clusters, 2 * n_cells**settings.cluster_growth)
    return np.linspace(most, most / 2, settings.n_cuts).astype(int)


def telling_genes(clusters: Moments, types: Moments, n: int) -> np.ndarray:
    """Choose `n` genes: every type's best markers and, half as many, every cluster's."""

    def ranks(groups: Moments) -> np.ndarray:
        effects = (groups.contrasts - groups.errors) / groups.scale
        best = np.argsort(-effects, axis=1)[:, : n // len(effects) * 2 + 1].T.ravel()
        found = np.full(effects.shape[1], np.inf)
        found[best[::-1]] = np.arange(len(best))[::-1]
        return np.lexsort([-effects.max(axis=0), found]).argsort()

    return np.sort(np.argsort(np.minimum(ranks(types), 2 * ranks(clusters)), kind="stable")[:n])


def _likely_types(clusters: Moments, types: Moments, n: int) -> np.ndarray:
    """Choose the `n` types that come closest to some cluster, in its contrasts or its levels."""
    cosines = [
        unit_rows(ours / clusters.scale) @ unit_rows(theirs / types.scale).T
        for ours, theirs in ((clusters.contrasts, types.contrasts), (clusters.means, types.means))
    ]
    ranks = rankdata(-np.vstack(cosines), axis=1).min(axis=0)
    return np.sort(np.argsort(ranks, kind="stable")[:n])


def as_case(view: View, codes: np.ndarray, clusters: Moments, types: Types) -> Case:
    """Give what the cluster network takes, for the `clusters` that the cells' `codes` make."""
    points = Moments.of(np.column_stack([view.structure, view.depth]), codes)
    centres, spreads = points.means[:, :-1], points.variances[:, :-1].sum(axis=1)
    gaps = cdist(centres, centres, "sqeuclidean")
    traits = np.broadcast_arrays(
        np.log1p(spreads / (spreads.mean() + TINY)),
        points.means[:, -1] - np.median(view.depth),
        view.chromatin,
        types.chromatin,
    )
    nearness = np.exp(-gaps / (np.median(np.sort(gaps)[:, 1]) + TINY) / 2)
    ours, theirs = (
        Groups(*(as_tensor(x)[None] for x in (side.sizes, side.means, side.variances)))
        for side in (clusters, types.moments)
    )
    return Case(
        ours, theirs, *(as_tensor(x)[None] for x in (types.axes, nearness, np.stack(traits, 1)))
    )


def as_cells(view: View, types: Types, names: "Names", hints: np.ndarray) -> Cells:
    """Give what the cell network takes, once the clusters have their `names`."""
    return Cells(
        as_tensor(view.structure),
        [*map(as_tensor, view.scores)],
        [*map(as_tensor, view.centroids)],
        torch.from_numpy(view.neighbours),
        torch.from_numpy(names.clusters),
        as_tensor(view.depth),
        as_tensor(names.chances),
        as_tensor(hints),
        as_tensor(types.moments.sizes),
        as_tensor([view.chromatin, types.chromatin]),
    )


@dataclass(frozen=True)
class Names:
    """Cells × (types + 1) probabilities, the last for "none of these"; and each cell's cluster."""

    chances: np.ndarray
    clusters: np.ndarray


@dataclass(frozen=True)
class Namer:
    """Several networks that name clusters, which take turns, and one that refines the cells."""

    cluster_networks: list[ClusterNetwork]
    cell_network: CellNetwork

    @classmethod
    @cache
    def shipped(cls) -> "Namer":
        """Read the weights that come with the package."""
        with files(__package__).joinpath("weights.npz").open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        sizes = json.loads(arrays.pop("sizes").tobytes())
        with torch.random.fork_rng(devices=[]):
            members = [ClusterNetwork(**sizes["clusters"]) for _ in range(sizes["members"])]
            namer = cls(members, CellNetwork(**sizes["cells"]))
        namer.networks.load_state_dict({name: as_tensor(x) for name, x in arrays.items()})
        return namer

    @property
    def networks(self) -> torch.nn.Module:
        """All of its networks."""
        return torch.nn.ModuleList([*self.cluster_networks, self.cell_network])

    @torch.no_grad()
    def name_clusters(
        self, view: View, types: Types, settings: NamingSettings, seed: int
    ) -> Names:
        """Cut the query several times, and give each cell the mean of its clusters' answers.

        Each cut is compared on fewer genes than the last, so that their errors differ.
        """
        cuts = [
            cut(view.structure, n, settings.graph_cells, seed + i)
            for i, n in enumerate(cluster_counts(len(view.depth), settings))
        ]
        n_types, finest = len(types.moments.sizes), Moments.of(view.values, cuts[0]).on(view.genes)
        listed = _likely_types(finest, types.moments, settings.max_types)
        types = replace(types, moments=types.moments[listed])
        chances = np.zeros((len(view.depth), n_types + 1), dtype=np.float32)
        marking = np.argsort(-types.moments.marking * types.moments.scale, kind="stable")
        for i, codes in enumerate(cuts):
            n = settings.n_genes * (len(cuts) - i) // len(cuts)
            # In chromatin, a cluster's own genes are often just the longest, so one cut sees them.
            own = not (view.chromatin and i)
            genes = telling_genes(finest, types.moments, n) if own else np.sort(marking[:n])
            found = Moments.of(view.values[:, view.genes[genes]], codes) if i else finest.on(genes)
            case = as_case(view, codes, found, types.on(genes))
            answer = self.cluster_networks[i % len(self.cluster_networks)](case)[-1][0]
            chances[:, [*listed, n_types]] += answer.exp().numpy()[codes] / len(cuts)
        return Names(chances, cuts[0])

    @torch.no_grad()
    def refine(self, view: View, types: Types, names: Names, hints: np.ndarray) -> Names:
        """Give each cell its own answer. It draws on other cells' `hints`, never on its own.

        The network fits classifiers to the very cells that they judge, and so grows too sure on
        real data. The cluster therefore keeps half of the say, which it shares among its types if
        there are more of those than clusters. In its answer, each hint speaks for one cell.
        """
        answer = self.cell_network(as_cells(view, types, names, hints))[-1].exp().numpy()
        found = Moments.of(hints, names.clusters)
        sizes = found.sizes[names.clusters, None]
        told = (found.means[names.clusters] * sizes - hints).clip(0) / sizes
        coarse = told + (1 - told.sum(axis=1, keepdims=True)) * names.chances
        n_types = 1 / np.square(answer.mean(axis=0)).sum()
        say = 1 / (1 + max(n_types / len(found.sizes), 1))
        return replace(names, chances=(say * coarse + (1 - say) * answer).astype("f4"))
