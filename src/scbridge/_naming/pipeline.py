"""The default method, stage by stage.

1. View the query: its own structure, and each cell's scores on the types' genes (`view`).
2. Cut it into clusters, and name each against the types' profiles (`cluster_network`).
3. With batches, shift each so that its types lie where all cells' do, and name the clusters again.
4. Refine each cell, from the opinions of simple classifiers (`cell_network`).

The result is one distribution for each cell, over the types and "none of these". A model's own
network learns it, and the label, the confidence and the novelty are all read from it.
"""

from dataclasses import dataclass, replace

import numpy as np

from scbridge._naming.batches import batch_shifts
from scbridge._naming.namer import Namer, Names, Types, View
from scbridge._naming.settings import NamingSettings
from scbridge._naming.view import Normalized, Viewer, Viewing


@dataclass(frozen=True)
class Named:
    """A query's cells, with all that the namer made of them."""

    viewing: Viewing
    view: View
    types: Types
    #: What the clusters alone say, and the cells × (types + 1) probabilities after refining.
    clusters: Names
    chances: np.ndarray

    def with_hints(self, hints: np.ndarray) -> "Named":
        """Refine the cells, of which some may have a distribution from their RNA or the user."""
        found = Namer.shipped().refine(self.view, self.types, self.clusters, hints)
        return replace(self, chances=found.chances)


def name_cells(
    viewer: Viewer,
    cells: Normalized,
    types: Types,
    genes: np.ndarray,
    hints: np.ndarray,
    settings: NamingSettings,
    seed: int,
) -> Named:
    """Fit the `viewer` to `cells`, and name them against `types`, which are on these `genes`."""
    namer = Namer.shipped()
    viewing = viewer.fit(cells, types, genes, settings, seed)
    view = viewing.view()
    names = namer.name_clusters(view, types, settings, seed)
    for _ in range(settings.batch_passes if cells.batches.any() else 0):
        view = viewing.view(batch_shifts(viewing.centred, names.chances, cells.batches, settings))
        names = namer.name_clusters(view, types, settings, seed)
    return Named(viewing, view, types, names, names.chances).with_hints(hints)
