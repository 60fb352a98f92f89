"""Genes that support a call, for a biologist to check."""

import numpy as np
import pandas as pd

from scbridge._moments import Moments, top_genes

#: How many genes of each type or group go into the record of a run.
N_MARKERS = 10


def rank_shared_markers(
    reference: Moments,
    query: Moments,
    classes: list[str],
    genes: np.ndarray,
    usable: np.ndarray,
    n_genes: int,
) -> pd.DataFrame:
    """Rank each type's `usable` genes by the geometric mean of their effects on both sides."""
    tables = []
    for k, name in enumerate(classes):
        ours, theirs = reference.effects(k), query.effects(k)
        score = np.sqrt(np.maximum(ours, 0) * np.maximum(theirs, 0)) * usable
        top = top_genes(score, n_genes)
        columns = {"score": score[top], "reference_effect": ours[top], "query_effect": theirs[top]}
        tables.append(pd.DataFrame({"cell_type": name, "gene": genes[top], **columns}))
    return pd.concat(tables, ignore_index=True)


def group_name(group: int) -> str:
    """Name a group of novel cells."""
    return f"Novel {group + 1}"


def rank_group_markers(groups: Moments, genes: np.ndarray, usable: np.ndarray) -> pd.DataFrame:
    """Rank the `usable` genes that each non-empty group raises most."""
    rows = []
    for k in range(len(groups.sizes)):
        effect = groups.effects(k) * usable
        rows += [(group_name(k), genes[i], float(effect[i])) for i in top_genes(effect, N_MARKERS)]
    table = pd.DataFrame(rows, columns=["group", "gene", "effect"])
    return table.astype({"group": str, "gene": str, "effect": float})
