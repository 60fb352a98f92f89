"""A few directions among the genes that hold the types, and the variation within them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._naming.structure import principal_loadings
from scbridge._tensors import product

_WITHIN_TYPE_AXES = 28
#: The axes are found in this many cells, and each needs this many.
_AXES_CELLS, _CELLS_PER_AXIS = 4_000, 15


def balance(sizes: np.ndarray) -> np.ndarray:
    """Give a mix of the types between that of `sizes` and an even one."""
    return np.sqrt(sizes) / np.sqrt(sizes).sum()


def marker_weights(means: np.ndarray, variances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Weight genes by their spread between types, beyond what sampling explains."""
    mix, within = balance(sizes), sizes @ variances / sizes.sum()
    between = mix @ (means - mix @ means) ** 2
    sampling = (within + 0.1 * within.mean()) * (mix / sizes).sum() / 2
    signal = np.maximum(between - sampling, 1e-4 * between)
    return np.sqrt(np.sqrt(signal) / (within + 0.3 * within.mean() + TINY))


def contrast_axes(contrasts: np.ndarray) -> np.ndarray:
    """Give orthonormal genes × axes that span types × genes `contrasts`."""
    _, lengths, right = np.linalg.svd(contrasts, full_matrices=False)
    return right[: max(1, int((lengths > 1e-5 * lengths[0]).sum()))].T.astype(np.float32)


def batch_offsets(
    points: np.ndarray, types: np.ndarray, batches: np.ndarray, n_batches: int
) -> np.ndarray:
    """Give each batch's shift, with cells × types `types` absorbing differences in composition.

    The shifts are shrunk by a few cells' worth, so a tiny batch, or one that shares no type with
    the others, stays where it is.
    """
    design = np.hstack([types, linalg.one_hot(batches, n_batches)]).astype(np.float64)
    penalty = np.r_[np.full(types.shape[1], 1e-3), np.full(n_batches, 5.0)]
    fitted = np.linalg.solve(design.T @ design + np.diag(penalty), design.T @ points)
    offsets = fitted[-n_batches:]
    return (offsets - offsets[batches].mean(axis=0)).astype(np.float32)


def _within_type_axes(
    values: sparse.csr_matrix, weights: np.ndarray, contrasts: np.ndarray, seed: int
) -> np.ndarray:
    """Find the main directions of variation that are orthogonal to the `contrasts`."""
    rows = np.random.default_rng(seed).permutation(values.shape[0])[:_AXES_CELLS]
    sample = linalg.scale_columns(values[np.sort(rows)], weights)
    axes = principal_loadings(sample, _WITHIN_TYPE_AXES + min(contrasts.shape[1], 20), seed, 3)
    axes = normalize(axes, axis=0)
    left, lengths, _ = np.linalg.svd(axes - contrasts @ (contrasts.T @ axes), full_matrices=False)
    axes = left[:, lengths > 1e-2]
    n = min(_WITHIN_TYPE_AXES, len(rows) // _CELLS_PER_AXIS)
    return axes @ linalg.principal_axes(product(sample, axes), n)


@dataclass
class Space:
    """The place of each cell that a reference was fitted to, and how to place others."""

    latent: np.ndarray
    #: Genes × dimensions, for normalised values; the origin; and each batch's shift.
    loadings: np.ndarray
    origin: np.ndarray
    batch_offsets: dict[str, np.ndarray]
    #: Types × dimensions. A labelled cell is part of its own type's mean, which draws it this much
    #: closer to that mean than a new cell would lie.
    own_pull: np.ndarray

    @classmethod
    def fit(
        cls,
        values: sparse.csr_matrix,
        labels: np.ndarray,
        batches: np.ndarray | None,
        means: np.ndarray,
        variances: np.ndarray,
        weights: np.ndarray,
        seed: int,
        added: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> "Space":
        """Fit to labelled cells, whose types have these moments, under the genes' `weights`.

        `added` gives each cell a group, and groups × genes that count as part of its `values`.
        """
        sizes, types = np.bincount(labels), linalg.one_hot(labels, len(means))
        mix = balance(sizes)
        centre = mix @ means * weights
        axes = contrast_axes(means * weights - centre)
        basis = np.hstack([axes, _within_type_axes(values, weights, axes, seed)])
        origin, n = (centre @ basis).astype(np.float32), axes.shape[1]
        loadings = (basis * weights[:, None]).astype(np.float32)
        latent, centroids = product(values, loadings) - origin, (means * weights - centre) @ axes
        if added is not None:
            latent += (added[1] @ loadings)[added[0]]

        noise = variances @ weights**2 / np.maximum(sizes - 1, 1)
        pull = noise[:, None] * (np.eye(len(means)) - mix[:, None]) @ np.linalg.pinv(centroids).T
        own_pull = np.pad(pull, ((0, 0), (0, basis.shape[1] - n))).astype(np.float32)
        latent -= own_pull[labels]

        offsets = {}
        if batches is not None:
            codes, names = pd.factorize(batches)
            shifts = batch_offsets(latent, types, codes, len(names))
            latent -= shifts[codes]
            offsets = dict(zip(names, shifts, strict=True))
        return cls(latent, loadings, origin, offsets, own_pull)
