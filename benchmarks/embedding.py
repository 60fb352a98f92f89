"""Check on simulated data that the embedding keeps what the labels do not name.

A trajectory that the reference cuts into stages should stay one ordered path. A treatment of half
of one type's cells should stay visible. Subtypes drawn at random should form no clusters.
"""

import anndata as ad
import numpy as np
import pandas as pd
import variations
from data import LABELS_KEY, Task
from methods import METHODS, Method
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.stats import spearmanr
from sklearn.metrics import silhouette_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from tables import number, write_table
from tasks import PANCREAS, task_named

N_CELLS, N_GENES, N_STAGES = 1_500, 1_000, 5


def _task(logs: list[np.ndarray], labels: list[np.ndarray], rng: np.random.Generator) -> Task:
    """Draw both sides' counts from log fold changes. The query has its own bias for each gene."""
    base, sides = rng.normal(0, 1, N_GENES), []
    for name, values, bias in zip(("reference", "query"), logs, (0, 0.5), strict=True):
        rates = np.exp(base + values + rng.normal(0, bias, N_GENES))
        depths = rng.lognormal(np.log(3_000), 0.3, (len(rates), 1))
        counts = rng.poisson(depths * rates / rates.sum(axis=1, keepdims=True))
        adata = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
        adata.obs_names = [f"{name}_{row}" for row in range(len(counts))]
        adata.var_names = [f"Gene{column}" for column in range(N_GENES)]
        sides.append(adata)
    reference, query = sides
    reference.obs[LABELS_KEY], truth = (np.char.add("Type ", x.astype(str)) for x in labels)
    return Task(reference, query, None, truth)


def trajectory(method: Method) -> dict[str, float]:
    """Count the pieces of the neighbour graph, and order the cells by distance along it."""
    rng = np.random.default_rng(0)
    peaks, heights = rng.uniform(-0.1, 1.1, N_GENES), 2.0 * (rng.random(N_GENES) < 0.3)
    times = [rng.random(N_CELLS) for _ in range(2)]
    logs = [heights * np.exp(-(((t[:, None] - peaks) / 0.25) ** 2)) for t in times]
    task = _task(logs, [(t * N_STAGES).astype(int) for t in times], rng)
    graph = kneighbors_graph(method(task, 0).query_embedding, 15, mode="distance")
    along = dijkstra(graph, directed=False, indices=times[1].argmin())
    return {
        "Trajectory: pieces": connected_components(graph, directed=False)[0],
        "Trajectory: order": spearmanr(along, times[1]).statistic,
    }


def treatment(method: Method) -> dict[str, float]:
    """Tell treated from untreated cells of one type by their neighbours."""
    rng = np.random.default_rng(0)
    programmes = 1.5 * (rng.random((4, N_GENES)) < 0.08)
    types = [rng.integers(4, size=N_CELLS) for _ in range(2)]
    treated, logs = rng.random(N_CELLS) < 0.5, [programmes[kinds] for kinds in types]
    logs[1] = logs[1] + np.outer(treated & (types[1] == 0), rng.random(N_GENES) < 0.04)
    embedding = method(_task(logs, types, rng), 0).query_embedding[types[1] == 0]
    scores = cross_val_score(KNeighborsClassifier(15), embedding, treated[types[1] == 0])
    return {"Treated cells told apart": scores.mean()}


def random_subtypes(method: Method) -> dict[str, float]:
    """Give the silhouette of the called subtypes of the largest type."""
    task = variations.random_subtypes(task_named(PANCREAS))
    found = method(task, 0)
    parents = pd.Series(found.labels).str[:-2]
    rows = (parents == parents.mode()[0]).to_numpy()
    silhouette = silhouette_score(found.query_embedding[rows], found.labels[rows])
    return {"Random subtypes: silhouette": silhouette}


def main() -> None:
    """Write the table."""
    checks = (trajectory, treatment, random_subtypes)
    rows = {
        name: {score: value for check in checks for score, value in check(METHODS[name]).items()}
        for name in ("SCBRIDGE", "GCNSC", "Harmony")
    }
    table = pd.DataFrame(rows).T.map(number).replace("1.00", "1")
    print(table.to_string())
    write_table("embedding", table.rename_axis("Method"))


if __name__ == "__main__":
    main()
