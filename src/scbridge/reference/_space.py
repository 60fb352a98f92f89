"""A few directions among the genes that hold the types, and the variation within them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from scbridge import _linalg as linalg
from scbridge._moments import Moments
from scbridge._naming import NamingSettings
from scbridge._naming.gene_network import FLOOR
from scbridge._naming.structure import principal_loadings
from scbridge._tensors import product

#: An axis within types needs this many cells. With fewer it is noise, which drowns the types.
_CELLS_PER_AXIS = 15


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
    n, n_cells = NamingSettings.n_components, NamingSettings.graph_cells
    rows = np.random.default_rng(seed).permutation(values.shape[0])[:n_cells]
    sample = linalg.scale_columns(values[np.sort(rows)], weights)
    axes = normalize(principal_loadings(sample, n + min(contrasts.shape[1], n), seed, 3), axis=0)
    left, lengths, _ = np.linalg.svd(axes - contrasts @ (contrasts.T @ axes), full_matrices=False)
    axes = left[:, lengths > FLOOR]
    return axes @ linalg.principal_axes(
        product(sample, axes), min(n, len(rows) // _CELLS_PER_AXIS)
    )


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
        found: Moments,
        weights: np.ndarray,
        seed: int,
        added: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> "Space":
        """Fit to labelled cells, whose types are `found`, under the genes' `weights`.

        `added` gives each cell a group, and groups × genes that count as part of its `values`.
        """
        mix, contrasts = found.balance, found.contrasts * weights
        centre, axes = mix @ found.means * weights, contrast_axes(contrasts)
        basis = np.hstack([axes, _within_type_axes(values, weights, axes, seed)])
        origin, n = (centre @ basis).astype(np.float32), axes.shape[1]
        loadings = (basis * weights[:, None]).astype(np.float32)
        latent, centroids = product(values, loadings) - origin, contrasts @ axes
        if added is not None:
            latent += (added[1] @ loadings)[added[0]]

        noise = found.variances @ weights**2 / np.maximum(found.sizes - 1, 1)
        pull = noise[:, None] * (np.eye(len(mix)) - mix[:, None]) @ np.linalg.pinv(centroids).T
        own_pull = np.pad(pull, ((0, 0), (0, basis.shape[1] - n))).astype(np.float32)
        latent -= own_pull[labels]

        offsets = {}
        if batches is not None:
            codes, names = pd.factorize(batches)
            shifts = batch_offsets(latent, linalg.one_hot(labels, len(mix)), codes, len(names))
            latent -= shifts[codes]
            offsets = dict(zip(names, shifts, strict=True))
        return cls(latent, loadings, origin, offsets, own_pull)
