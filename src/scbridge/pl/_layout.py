"""UMAP coordinates for a bounded sample of the cells, computed once and kept with the results."""

import warnings

import numpy as np
import pandas as pd
import scanpy
from anndata import AnnData
from scipy.sparse import SparseEfficiencyWarning
from sklearn.decomposition import PCA

from scbridge._results import Results

_NEIGHBORS = 15
_CELLS_OF_EACH_TYPE = 30


def choose_cells(types: list[pd.Series], max_cells: int) -> list[np.ndarray]:
    """Choose `max_cells` rows: some of every type, then at random, evenly by modality."""
    rng, ranks = np.random.default_rng(0), []
    for labels in types:
        order = rng.permutation(len(labels))
        shuffled = pd.Series(pd.factorize(labels)[0][order])
        in_type = shuffled.groupby(shuffled).cumcount().clip(upper=_CELLS_OF_EACH_TYPE)
        ranks.append(np.argsort(order[np.argsort(in_type.to_numpy(), kind="stable")]))
    chosen = np.zeros(sum(map(len, ranks)), dtype=bool)
    chosen[np.argsort(np.concatenate(ranks), kind="stable")[:max_cells]] = True
    return [np.flatnonzero(part) for part in np.split(chosen, np.cumsum([*map(len, ranks)])[:-1])]


def run_umap(embedding: np.ndarray) -> np.ndarray:
    """Lay out cells in two dimensions."""
    cells = AnnData(embedding)
    neighbors = min(_NEIGHBORS, len(embedding) - 1)
    # At this size an exact search takes less time than pynndescent needs to compile.
    # With no principal components, it searches `X` as it is. Identical cells make scanpy warn.
    with warnings.catch_warnings(action="ignore", category=SparseEfficiencyWarning):
        scanpy.pp.neighbors(cells, neighbors, n_pcs=0, metric="cosine", transformer="sklearn")
    start = PCA(2, random_state=0).fit_transform(embedding)
    scanpy.tl.umap(cells, min_dist=0.4, maxiter=200, init_pos=start)
    return cells.obsm["X_umap"]


def coordinates(results: Results, max_cells: int) -> dict[str, np.ndarray]:
    """Give each modality's coordinates, which are NaN for the cells that were not chosen."""
    parts = {name: results.mdata[name] for name in results.modalities}
    key = f"{results.keys.embedding}_umap"
    # Training writes a new record, so coordinates of an earlier embedding are never reused.
    current = results.record.get("umap_max_cells") == max_cells
    if not current or any(key not in adata.obsm for adata in parts.values()):
        chosen = choose_cells([results.cell_types(name) for name in parts], max_cells)
        pairs = list(zip(parts.values(), chosen, strict=True))
        found = run_umap(np.vstack([a.obsm[results.keys.embedding][rows] for a, rows in pairs]))
        placed = {}
        for name, (adata, rows) in zip(parts, pairs, strict=True):
            placed[name] = np.full((adata.n_obs, 2), np.nan, dtype=np.float32)
            placed[name][rows], found = found[: len(rows)], found[len(rows) :]
        if any(adata.is_view for adata in parts.values()):  # writing would copy its counts
            return placed
        for name, adata in parts.items():
            adata.obsm[key] = placed[name]
        results.record["umap_max_cells"] = max_cells
    return {name: np.asarray(adata.obsm[key]) for name, adata in parts.items()}
