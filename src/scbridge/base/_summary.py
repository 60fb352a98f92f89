"""What a model keeps of a query's genes, so that its calls can be explained without counts."""

from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from scbridge._data.genes import Genes
from scbridge._data.layout import Layout
from scbridge._mapping import Mapped
from scbridge._moments import Moments
from scbridge._naming.namer import telling_genes
from scbridge._saved.run import Summary
from scbridge.base._scoring import Scores

_EVIDENCE_GENES = 1_500
#: A failed query is told that its genes' overall levels disagree unless they pass this p-value.
_CHANCE = 0.01


def _evidence(query: Mapped, groups: np.ndarray, genes: Genes) -> dict[str, Any]:
    """Keep the best markers of the types and of the fitted cells' `groups`."""
    types, source = query.reference.moments, query.source
    found = Moments.of(query.seen.cells.values, groups, len(query.groups.kinds))
    kept = np.flatnonzero(query.varying)
    kept = kept[telling_genes(found.on(kept), types.on(kept), _EVIDENCE_GENES)]
    linked = np.isin(source.gene_map.genes, kept)
    return {
        "genes": [genes.names[i] for i in kept],
        "types": types.means[:, kept],
        "scale": types.on(kept).scale,
        "groups": asdict(found.on(kept)),
        # How to read those genes again, for the user's own clusters.
        "features": list(compress(source.gene_map.features, linked)),
        "feature_genes": np.searchsorted(kept, source.gene_map.genes[linked]),
        "column": source.gene_map.column or "",
        "layer": source.layer or "",
        "target": float(query.side.normalizer["target"]),
    }


def summarise(query: Mapped, scores: Scores, rows: np.ndarray, layout: Layout) -> Summary:
    """Describe the fitted cells, which are these `rows` of the `scores`, by type and by group."""
    present, n_types = np.flatnonzero(query.present), len(query.reference.sizes)
    calls = scores.probabilities[rows].argmax(axis=1)
    calls = np.where(query.familiar & (calls < n_types), calls, n_types)
    levels = query.side.viewer["means"], query.reference.means.mean(axis=0)
    related = layout.about.get("kind") == "markers" or (
        spearmanr(*(x[query.used] for x in levels), alternative="greater").pvalue < _CHANCE
    )
    return Summary(
        present,
        query.used[present],
        Moments.of(query.seen.cells.values, calls, n_types + 1).on(present),
        failed=query.failed,
        levels_unrelated=not related,
        largest_share=float(query.probabilities.mean(axis=0).max()),
        evidence=_evidence(query, scores.extra["cluster"][rows], layout.genes),
    )
