"""Compare the groups with Leiden clusters and with another seed's, and count their markers."""

import run  # noqa: F401  # isort: skip (first, since it sets the number of threads)

import models
import numpy as np
import pandas as pd
from peers import leiden, neighbour_graph
from tables import number, write_table
from tasks import LARGE, MERFISH, task_named

from scbridge import SCBRIDGE
from scbridge._results import Results
from scbridge._review.groups import N_GENES, Review


def purity(groups: np.ndarray, truth: np.ndarray) -> float:
    """Give the share of cells that have their group's commonest value of `truth`."""
    return pd.crosstab(groups, truth).max(axis=1).sum() / len(truth)


def as_many_clusters(points: np.ndarray, n: int) -> np.ndarray:
    """Search for Leiden's lowest resolution that gives at least `n` clusters."""
    graph, low, high, best = neighbour_graph(points), -5.0, 3.0, None
    for _ in range(8):
        found = leiden(graph, 0, np.exp(middle := (low + high) / 2))
        if found.max() + 1 == n:
            return found
        low, high, best = (middle, high, best) if found.max() + 1 < n else (low, middle, found)
    return best


def markers_shown(review: Review, truth: np.ndarray) -> dict[str, str]:
    """Give the share that a group has of its true type's markers, and of each other type's."""
    own, other = [], []
    for group, name in enumerate(review.names):
        true_type = pd.Series(truth[review.groups == name]).mode()[0]
        for kind, title in enumerate(review.types):
            found, sought = review.evidence.markers(group, kind, N_GENES)
            (own if title == true_type else other).append(len(found) / sought)
    return {
        "Markers of its type": number(np.mean(own)),
        "Markers of another": number(np.mean(other)),
    }


def main() -> None:
    """Write the table."""
    rows = {}
    for name in (*LARGE, MERFISH):
        task = task_named(name)
        fits = [models.train(SCBRIDGE, task, seed).adata for seed in (0, 1)]
        query, again = (mdata["query"] for mdata in fits)
        ours, other = (
            cells.obs["scbridge_group"].cat.codes.to_numpy() for cells in (query, again)
        )
        theirs = as_many_clusters(query.obsm["scbridge_structure"], ours.max() + 1)
        rows[name] = {
            "Groups": ours.max() + 1,
            "Purity": number(purity(ours, task.truth), 3),
            "Leiden's purity": number(purity(theirs, task.truth), 3),
            "Same under another seed": number(min(purity(ours, other), purity(other, ours))),
            **markers_shown(Review(Results(fits[0], None), "query"), task.truth),
        }
        print(name, rows[name], flush=True)
    write_table("purity", pd.DataFrame(rows).T.rename_axis("Task"))


if __name__ == "__main__":
    main()
