"""The levels of a type's markers, which a list does not give, and so the query has to."""

from dataclasses import replace

import numpy as np

from scbridge._mapping.mapped import Mapped
from scbridge._moments import Moments
from scbridge._tensors import product


def held_to_surest(query: Mapped) -> Mapped:
    """Doubt each group as far as it shows less of its type's markers than the surest group does.

    A relative of a type has many of its markers, and a list knows nothing of its other genes.
    """
    groups, kinds, chances = query.cell_groups, query.groups.kinds, query.named.chances
    markers = (query.reference.means > 0) & query.used
    levels = Moments.of(product(query.seen.cells.values, markers.T), groups, len(kinds)).means
    sure, shown = Moments.of(chances, groups, len(kinds)).means, np.ones(len(kinds), np.float32)
    for kind in np.unique(kinds[kinds < len(markers)]):
        own = kinds == kind
        if (full := levels[own, kind][sure[own, kind].argmax()]) > 0:
            shown[own] = np.clip(levels[own, kind] / full, 0, 1)
    chances = chances * shown[groups, None]
    chances[:, -1] += 1 - shown[groups]
    return replace(query, named=replace(query.named, chances=chances))
