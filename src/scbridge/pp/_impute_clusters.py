"""Which cells are alike, for imputation: principal components, outliers and spectral clusters.

Everything is fitted on at most `MAX_FITTED` cells and then extended to the others, so time and
memory grow linearly with the number of cells.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from scbridge.pp._dropout import FLOOR

OUTLIER = -1
MAX_FITTED = 2000

_BLOCK = 1024
_WIDTH_NEIGHBOR = 7  # Zelnik-Manor and Perona's choice for a local kernel width.


def variable_genes(values: sparse.csr_matrix) -> np.ndarray:
    """Return the genes on which cells are compared, given ``x - FLOOR``."""
    n_genes = values.shape[1]
    detected = np.bincount(values.indices, minlength=n_genes)
    mean = np.bincount(values.indices, values.data, n_genes) / np.maximum(detected, 1)
    squares = np.bincount(values.indices, (values.data - mean[values.indices]) ** 2, n_genes)
    mean += FLOOR
    variation = np.sqrt(squares / np.maximum(detected - 1, 1)) / mean
    genes = np.flatnonzero((mean >= 1) & (variation >= np.quantile(variation, 0.25)))
    return genes if len(genes) >= 500 else np.arange(n_genes)


def principal_components(
    values: sparse.csr_matrix, *, at_least: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the cells' scores on as many centred, unscaled components as scImpute keeps."""
    values = values.astype(np.float32)
    fitted = values[_sample(values.shape[0], rng)].toarray()
    centre = fitted.mean(axis=0)
    fitted -= centre
    wide = fitted.shape[1] > fitted.shape[0]
    variance, axes = linalg.eigh(fitted @ fitted.T if wide else fitted.T @ fitted, driver="evd")
    variance, axes = variance[::-1].clip(min=0), axes[:, ::-1]

    explained = np.cumsum(variance, dtype=np.float64)
    goal = 0.4 * explained[-1] if values.shape[0] < 5000 else 0.6 * explained[:1000][-1]
    wanted = max(at_least, int(np.searchsorted(explained, goal, side="right")) + 1)
    rank = max(1, int(np.count_nonzero(variance > 1e-5 * variance[0])))
    axes = axes[:, : min(wanted, rank)]
    if wide:
        axes = normalize(fitted.T @ axes, axis=0)
    return values @ axes - centre @ axes


def spectral_clusters(
    scores: np.ndarray, *, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each cell's cluster, or `OUTLIER` for a cell that is far from its nearest neighbour.

    This is Ng, Jordan and Weiss's clustering, with the kernel ``exp(-d_ij² / (s_i s_j))``, where
    ``s_i`` is the distance from cell i to its seventh neighbour. Cells outside the fitted sample
    are placed by Nyström's extension.
    """
    landmarks = _sample(len(scores), rng)
    nearest, width = _neighbor_distances(scores, landmarks)
    lower, upper = np.quantile(nearest, [0.25, 0.75])
    inlier = nearest <= upper + 1.5 * (upper - lower)
    landmarks = landmarks[inlier[landmarks]]
    clusters = np.where(inlier, 0, OUTLIER)
    if n_clusters == 1 or not width.any():
        return clusters
    width = np.maximum(width, 1e-2 * width.mean())  # Copies of a cell are at distance zero.

    def kernel(cells: np.ndarray) -> np.ndarray:
        squared = euclidean_distances(scores[cells], scores[landmarks], squared=True)
        return np.exp(-squared / width[cells, None] / width[landmarks])

    affinity = kernel(landmarks)
    scale = affinity.sum(axis=1) ** -0.5
    affinity *= np.outer(scale, scale)
    top = [max(0, len(landmarks) - n_clusters), len(landmarks) - 1]
    strength, vectors = linalg.eigh(affinity, subset_by_index=top, overwrite_a=True)
    real = strength > 1e-5
    strength, vectors = strength[real], vectors[:, real]

    kmeans = KMeans(len(strength), n_init=10, random_state=int(rng.integers(2**31)))
    kmeans.fit(normalize(vectors))
    extension = scale[:, None] * vectors / strength
    for cells in _blocks(np.flatnonzero(inlier)):
        clusters[cells] = kmeans.predict(normalize(kernel(cells) @ extension))
    return clusters


def _neighbor_distances(
    scores: np.ndarray, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's distance to its first and its seventh landmark, itself aside."""
    rank = min(_WIDTH_NEIGHBOR, len(landmarks) - 1) - 1
    found = np.empty((len(scores), 2), scores.dtype)
    for cells in _blocks(np.arange(len(scores))):
        squared = euclidean_distances(scores[cells], scores[landmarks], squared=True)
        squared[cells[:, None] == landmarks] = np.inf
        found[cells, 0] = squared.min(axis=1)
        found[cells, 1] = np.partition(squared, rank, axis=1)[:, rank]
    return np.sqrt(found[:, 0]), np.sqrt(found[:, 1])


def _sample(n_cells: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(n_cells, min(n_cells, MAX_FITTED), replace=False))


def _blocks(cells: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(cells), _BLOCK):
        yield cells[start : start + _BLOCK]
