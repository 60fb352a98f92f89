"""Directions among a query's features: its own main ones, and those that tell the types apart."""

from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from scbridge._linalg import TINY
from scbridge._naming.gene_network import FLOOR
from scbridge._naming.namer import Types
from scbridge._tensors import product

#: The search for components makes about this many multiplications with a value, in 3 to 10 steps.
#: Shallow data has a flat spectrum, which takes more steps, and they cost it little.
_BUDGET, _STEPS = 4e7, (3, 10)


def _orthonormal(block: np.ndarray) -> np.ndarray:
    return np.linalg.qr(block).Q


def principal_loadings(
    matrix: Any, n: int, seed: int, n_steps: int | None = None, scales: tuple[Any, Any] = (1, 1)
) -> np.ndarray:
    """Give features × `n` loadings of the directions in which the rows of `matrix` vary most.

    X is the matrix, with its rows divided by the first of `scales` and its features multiplied by
    the second, and centred. Each step multiplies a block of vectors by XXᵀ, and the eigenvectors
    are found among all blocks together (block Lanczos). On a flat spectrum this converges far
    sooner than the power method.

    Most of a faint component is noise. So component j is given the variance λⱼ − λ, where λ is
    that of the strongest component that is left out.
    """
    n_rows = matrix.shape[0]
    n_steps = n_steps or int(np.clip(_BUDGET / max(matrix.size, 1), *_STEPS))
    width = min(n + 2, n_rows - 1)
    lengths, squares = scales[0], scales[1] ** 2

    def to_features(block: np.ndarray) -> np.ndarray:
        return product(matrix.T, block / lengths) * squares

    block = np.random.default_rng(seed).standard_normal((n_rows, width), dtype=np.float32)
    basis, images = np.full((n_rows, 1), n_rows**-0.5, dtype=np.float32), []
    for _ in range(min(n_steps, (n_rows - 1) // width)):
        for _ in range(2):  # once is not enough in single precision
            block = _orthonormal(block - basis @ (basis.T @ block))
        basis, block = np.hstack([basis, block]), product(matrix, to_features(block)) / lengths
        images.append(block)
    values, vectors = np.linalg.eigh(basis[:, 1:].T @ np.hstack(images))
    values, vectors = np.maximum(values[::-1][:width], 0), vectors[:, ::-1][:, :width]
    kept = np.sqrt(values - values[-1]) / (values + values[0] * FLOOR**2 + TINY)
    loadings = to_features(basis[:, 1:] @ (vectors * kept))[:, :n]
    return np.pad(loadings, ((0, 0), (0, n - loadings.shape[1])))


def softened(points: Any) -> Any:
    """Draw in the points of an array or a tensor that lie further out than one.

    A deep cell lies further out than a shallow one of its type. Giving all cells one length would
    mend that too, but would tear a continuum that runs through the centre.
    """
    return points / (1 + (points**2).sum(1)[:, None]) ** 0.5


def _row_axes(rows: np.ndarray, n: int) -> np.ndarray:
    """Give the columns × `n` directions along which `rows` lie most. Any idle ones are zero."""
    rank = min(n, *rows.shape)
    n_iter = 2 * (rank + 10 < min(rows.shape))  # or else the first pass is exact
    _, lengths, axes = randomized_svd(rows, rank, n_iter=n_iter, random_state=0)
    axes = axes.T * (lengths > 1e-4 * lengths[0])
    return np.pad(axes, ((0, 0), (0, n - rank))).astype(np.float32)


def score_loadings(types: Types, scale: np.ndarray, n: int) -> tuple[list[np.ndarray], ...]:
    """Give genes × `n` loadings for a query, the types' scores, and loadings for the reference.

    They span the differences between the types, and the variation within them. There are two
    sets. In the first, each side's genes are divided by their `scale`, since between RNA and ATAC
    each carries a little of the signal. In the second, a gene counts by how well it marks a type.
    """
    moments, loadings, centroids, of_reference = types.moments, [], [], []
    marking = moments.marking
    for ours, theirs in ((1 / scale, 1 / moments.scale), (marking, marking)):
        contrasts = moments.contrasts * theirs
        basis = _row_axes(np.vstack([contrasts, types.axes * theirs]), n)
        loadings.append(basis * ours[:, None])
        centroids.append(contrasts @ basis)
        of_reference.append(basis * theirs[:, None])
    return loadings, centroids, of_reference
