"""What the review of a query's groups adds to its diagnostics."""

from typing import Any

import pandas as pd

from scbridge._moments import top_genes
from scbridge._review.groups import N_GENES, Review

#: A group that needs a look rules out a good grade from this share of the cells.
_LARGE = 0.05


def group_tables(review: Review) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the markers of the novel groups, and the split types."""
    evidence, novel = review.required_evidence(), []
    genes, sizes = evidence.genes, review.votes["cells"]
    for group, name in enumerate(review.names):
        for title in review.cells[name]["novel_group"].dropna().unique():
            effects = evidence.apart(group)
            novel += [(title, genes[i], effects[i]) for i in top_genes(effects, N_GENES)]
    splits: list[Any] = []
    for name, main in review.splits.items():
        effects = evidence.groups.effects(review.names.index(name), [review.names.index(main)])
        listed = (", ".join(genes[top_genes(x, N_GENES)]) for x in (effects, -effects))
        splits.append((review.votes.loc[name, "label"], sizes[name], sizes[main], *listed))
    columns = ["cell_type", "cells", "other_cells", "raised", "lowered"]
    markers = pd.DataFrame(novel, columns=["group", "gene", "effect"]).astype({"effect": float})
    return markers, pd.DataFrame(splits, columns=columns)


def large_doubts(review: Review) -> list[str]:
    """Say which large groups need a look, if any does."""
    sizes = review.votes["cells"]
    doubts = {name: review.doubt(name) for name in sizes.index[sizes >= _LARGE * sizes.sum()]}
    listed = ", ".join(f"{name!r} ({doubt})" for name, doubt in doubts.items() if doubt)
    return [f"Of the large groups, look at {listed}."] if listed else []
