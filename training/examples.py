"""Simulated transfers as the two networks take them, each with its right answer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from biology import Dice
from torch import Tensor
from transfers import SETTINGS, Transfer, draw_hints, transfers

from scbridge._moments import Moments
from scbridge._naming.namer import Namer, Types, View, as_case, as_cells, cut, telling_genes
from scbridge._naming.view import Viewer
from scbridge._tensors import as_tensor

#: Cases of one shape are trained on together, so their sizes come from short lists.
GENE_COUNTS = np.array([4, 8, 12, 20, 32, 50, 80, 128, 200, 320, 500, 750, 1100, 1500, 2000])
CLUSTER_COUNTS = np.array([3, 7, 12, 18, 26, 36, 50, 72])


def nested(function: Any, *parts: Any) -> Any:
    """Apply a function to the tensors or arrays in the same place of some nested tuples."""
    if not isinstance(parts[0], tuple):
        return function(*parts)
    found = (nested(function, *items) for items in zip(*parts, strict=True))
    return parts[0]._make(found) if hasattr(parts[0], "_make") else tuple(found)


def _viewed(transfer: Transfer, settings: Any = SETTINGS) -> tuple[View, Types] | None:
    query, types = transfer.query, transfer.types
    varies = (np.ptp(x, axis=0) > 0 for x in (types.moments.means, query.cells.values))
    if len(genes := np.flatnonzero(np.logical_and(*varies))) < GENE_COUNTS[0]:
        return None
    types, viewer = types.on(genes), Viewer(chromatin=query.chromatin)
    return viewer.fit(query.cells, types, genes, settings, 0).view(), types


def cluster_examples(dice: Dice) -> Iterator[tuple[Any, np.ndarray]]:
    """Give the cases of one world, compactly, with the cells of each type in each cluster."""
    last, unused = None, replace(SETTINGS, graph_cells=2, n_scores=1)
    for transfer in transfers(dice, n_references=3):
        if transfer.query is not last:
            if (viewed := _viewed(transfer, unused)) is None:
                continue
            last, view, n = transfer.query, viewed[0], len(transfer.truth)
            wanted = min(2 * n**SETTINGS.cluster_growth, CLUSTER_COUNTS[-1]) * dice.size(0.5, 1.25)
            n_clusters = CLUSTER_COUNTS[np.abs(np.log(CLUSTER_COUNTS / wanted)).argmin()]
            codes = cut(view.structure, n_clusters, SETTINGS.graph_cells, 0)
            clusters = Moments.of(last.cells.values, codes)
        types = transfer.types
        genes = np.flatnonzero(
            np.ptp(types.moments.means, axis=0) * np.ptp(clusters.means, axis=0)
        )
        if len(genes) < GENE_COUNTS[0] or len(clusters.sizes) < 2:
            continue
        wanted = len(genes) * (min(dice.uniform(0.4, 1.3), 1) if len(genes) > 300 else 1)
        n_genes = GENE_COUNTS[wanted >= GENE_COUNTS][-1]
        genes = genes[telling_genes(clusters.on(genes), types.moments.on(genes), n_genes)]
        answer = np.zeros((1, len(clusters.sizes), len(types.moments.sizes) + 1), "f4")
        np.add.at(answer[0], (codes, transfer.truth), 1)
        case = as_case(view, codes, clusters.on(genes), types.on(genes))
        yield nested(lambda x: x.half().numpy(), case), answer


def cell_examples(dice: Dice, namer: Namer) -> Iterator[tuple[Any, Tensor]]:
    """Give the cells of one world, once the `namer` has named their clusters, and their types."""
    for transfer in transfers(dice, n_references=2):
        if (viewed := _viewed(transfer)) is not None:
            names = namer.name_clusters(*viewed, SETTINGS, 0)
            hints = draw_hints(transfer, names.chances.argmax(axis=1), dice)
            yield as_cells(*viewed, names, hints), as_tensor(transfer.truth).long()
