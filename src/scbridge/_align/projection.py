"""The reference's space: a few directions in gene space that hold its types and their spread."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._align import linalg
from scbridge._align.discriminant import Discriminant
from scbridge._align.linalg import TINY

N_WITHIN_TYPE_AXES = 28
_AXES_CELLS = 4_000


@dataclass
class Projection:
    """What is kept of the reference's genes."""

    assay: str
    scale: str
    #: Whether genes are weighted evenly, as suits ATAC, or by how well they mark a type.
    even: bool
    sizes: np.ndarray
    #: Types × genes mean and variance of the normalised values, and each gene's overall spread.
    means: np.ndarray
    variances: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    #: Genes × dimensions, orthonormal. The first `n_contrasts` span the differences between types.
    basis: np.ndarray
    n_contrasts: int
    #: Types × dimensions, and the covariance of cells about them.
    centroids: np.ndarray
    within: np.ndarray
    batch_offsets: dict[str, np.ndarray]
    #: The share of the reference's own labels that a linear rule in this space reproduces.
    reproducibility: float

    @property
    def balance(self) -> np.ndarray:
        """A composition between the reference's own and an even one; the origin of the space."""
        return _balance(self.sizes)

    @property
    def contrasts(self) -> np.ndarray:
        """Types × genes differences from the origin."""
        return self.means - self.balance @ self.means

    def project(self, values: sparse.csr_matrix, batches: np.ndarray | None) -> np.ndarray:
        """Place normalised reference cells that the space was not fitted to."""
        loadings = self.basis * self.weights[:, None]
        cells = values @ loadings - (self.balance @ self.means @ loadings).astype(np.float32)
        for name, offset in self.batch_offsets.items():
            cells[batches == name] -= offset
        return cells


def _balance(sizes: np.ndarray) -> np.ndarray:
    return np.sqrt(sizes) / np.sqrt(sizes).sum()


def _marker_weights(means: np.ndarray, within: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Weight genes by their spread between types, beyond what sampling explains."""
    balance = _balance(sizes)
    between = balance @ (means - balance @ means) ** 2
    sampling = (within + 0.1 * within.mean()) * (balance / sizes).sum() / 2
    signal = np.maximum(between - sampling, 1e-4 * between)
    return np.sqrt(np.sqrt(signal) / (within + 0.3 * within.mean() + TINY))


def _within_type_axes(
    weighted: sparse.csr_matrix, labels: np.ndarray, contrasts: np.ndarray, seed: int
) -> np.ndarray:
    """Find the main directions of variation that are orthogonal to the `contrasts`."""
    rows = np.random.default_rng(seed).permutation(len(labels))[:_AXES_CELLS]
    sample = weighted[np.sort(rows)]
    axes = linalg.leading_subspace(
        sample, N_WITHIN_TYPE_AXES + min(contrasts.shape[1], 20), 2, seed
    )
    left, lengths, _ = np.linalg.svd(axes - contrasts @ (contrasts.T @ axes), full_matrices=False)
    axes = left[:, lengths > 1e-2]
    return axes @ linalg.principal_axes(sample @ axes, min(N_WITHIN_TYPE_AXES, len(rows) // 15))


def fit_projection(
    values: sparse.csr_matrix,
    labels: np.ndarray,
    batches: np.ndarray | None,
    *,
    n_classes: int,
    usable: np.ndarray,
    assay: str,
    scale: str,
    even: bool,
    seed: int,
) -> tuple[Projection, np.ndarray]:
    """Fit the space to labelled reference cells, and place them in it.

    A cell is part of its own type's centroid, so it lies closer to it than any new cell would.
    Its place is therefore computed with that centroid made from the other cells alone.
    """
    sizes = np.bincount(labels, minlength=n_classes).astype(np.float64)
    balance = _balance(sizes)
    means, variances = linalg.group_moments(values, labels, n_classes)
    spread = linalg.moments(values)[1]
    usable = usable & (spread > 0)
    if even:
        weights = usable / (spread + 0.1 * spread[usable].mean())
    else:
        weights = usable * _marker_weights(means, sizes @ variances / sizes.sum(), sizes)
    weighted = linalg.scale_columns(values, weights)
    origin = balance @ means * weights
    left, lengths, right = np.linalg.svd(means * weights - origin, full_matrices=False)
    rank = max(1, int((lengths > 1e-5 * lengths[0]).sum()))
    contrasts = right[:rank].T.astype(np.float32)
    basis = np.hstack([contrasts, _within_type_axes(weighted, labels, contrasts, seed)])
    cells = weighted @ basis - (origin @ basis).astype(np.float32)

    to_own = (cells[:, :rank] * (left[:, :rank] * lengths[:rank])[labels]).sum(axis=1)
    to_self = linalg.squared_row_norms(weighted) - 2 * (weighted @ origin) + origin @ origin
    excess = (to_self - to_own) / np.maximum(sizes - 1, 1)[labels] * (sizes[labels] > 1)
    types = linalg.one_hot(labels, n_classes)
    cells[:, :rank] -= (excess[:, None] * (types - balance[labels, None])) @ (
        left[:, :rank] / (lengths[:rank] + TINY)
    )

    offsets = {}
    if batches is not None:
        codes, names = pd.factorize(batches)
        shifts = linalg.batch_offsets(cells, types, codes, len(names))
        cells -= shifts[codes]
        offsets = dict(zip(names, shifts, strict=True))
    centroids = linalg.weighted_means(cells, types)
    projection = Projection(
        assay,
        scale,
        even,
        sizes,
        means=means.astype(np.float32),
        variances=variances.astype(np.float32),
        spread=spread.astype(np.float32),
        weights=weights.astype(np.float32),
        basis=basis,
        n_contrasts=rank,
        centroids=centroids,
        within=linalg.scatter(cells, types, centroids),
        batch_offsets=offsets,
        reproducibility=float((Discriminant.fit(cells, types).classify(cells) == labels).mean()),
    )
    return projection, cells
