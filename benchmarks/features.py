"""Preprocessing for the peers and the scores, independent of the package's own."""

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from data import Task
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.sparsefuncs import mean_variance_axis

N_VARIABLE = 2_000


def shared_counts(task: Task) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Return both sides' counts of the features that they share, or of one-to-one orthologs."""
    reference, query = task.reference, task.query
    if task.orthologs is None:
        left = right = reference.var_names.intersection(query.var_names)
    else:
        pairs = task.orthologs[task.orthologs["homology_type"] == "ortholog_one2one"]
        left, right = pairs.iloc[:, 0], pairs.iloc[:, 1]
        usable = left.isin(reference.var_names) & right.isin(query.var_names)
        usable &= ~left.duplicated() & ~right.duplicated()
        left, right = left[usable], right[usable]
    return _columns(reference, left), _columns(query, right)


def log_normalize(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """Scale each cell to 10,000 counts and take log(1 + x)."""
    values = normalize(sparse.csr_matrix(counts, dtype=np.float32), norm="l1")
    values.data = np.log1p(1e4 * values.data)
    return values


def normalize_for(assay: str, counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """Take centred log-ratios of proteins, and log-normalise anything else."""
    if counts.max() < 25 and (counts.data % 1).any():  # logged already
        return sparse.csr_matrix(counts, dtype=np.float32)
    if assay != "protein":
        return log_normalize(counts)
    values = np.log1p(sparse.csr_matrix(counts, dtype=np.float32).toarray())
    return sparse.csr_matrix(values - values.mean(axis=1, keepdims=True))


def variable_genes(*sides: sparse.csr_matrix) -> np.ndarray:
    """Mark the 2,000 genes that scanpy finds most variable within log-normalised `sides`."""
    if sides[0].shape[1] <= N_VARIABLE:
        return np.ones(sides[0].shape[1], bool)
    table = sc.pp.highly_variable_genes(
        stack(*sides), n_top_genes=N_VARIABLE, batch_key="side", inplace=False
    )
    return table["highly_variable"].to_numpy()


def stack(*sides: sparse.csr_matrix) -> ad.AnnData:
    """Join the cells of `sides`, with their origin in `obs["side"]`."""
    adata = ad.AnnData(sparse.vstack(sides, format="csr"))
    sizes = [side.shape[0] for side in sides]
    adata.obs["side"] = pd.Categorical(np.repeat(np.arange(len(sides)), sizes).astype(str))
    return adata


def standardize(values: sparse.csr_matrix) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Return z-scores, capped at 10, as a sparse matrix and the row to subtract from it."""
    mean, variance = mean_variance_axis(values, axis=0)
    spread = np.where(variance > 0, np.sqrt(variance), 1)
    offset = mean / spread
    scaled = values.copy()
    scaled.data = np.minimum(values.data / spread[values.indices], 10 + offset[values.indices])
    return scaled, offset


def principal_components(*sides: sparse.csr_matrix, n_components: int, seed: int) -> np.ndarray:
    """Standardise each of `sides`, and return the components of all their cells.

    This is the randomised SVD, with the centring kept out of the matrix so that it stays sparse.
    """
    scaled, offsets = zip(*map(standardize, sides), strict=True)
    matrix, offsets = sparse.vstack(scaled, format="csr"), np.stack(offsets)
    sizes = [side.shape[0] for side in sides]
    member = np.repeat(np.eye(len(sides), dtype=np.float32), sizes, axis=0)

    def project(axes: np.ndarray) -> np.ndarray:
        return matrix @ axes - member @ (offsets @ axes)

    rng = np.random.default_rng(seed)
    axes = rng.standard_normal((matrix.shape[1], n_components + 10), dtype=np.float32)
    for _ in range(7):  # The number of iterations that scikit-learn picks for such shapes.
        cells = project(axes)
        axes = np.linalg.qr(matrix.T @ cells - offsets.T @ (member.T @ cells)).Q
    cells, singular_values, _ = np.linalg.svd(project(axes), full_matrices=False)
    return (cells * singular_values)[:, :n_components]


def _columns(adata: ad.AnnData, names: pd.Index | pd.Series) -> sparse.csr_matrix:
    counts = sparse.csr_matrix(adata.X)
    if adata.var_names.equals(names):
        return counts
    return counts[:, adata.var_names.get_indexer(names)]
