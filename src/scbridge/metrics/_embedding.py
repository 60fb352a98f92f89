"""Scores of a joint embedding that rest on distances between cells."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

from scbridge._checks import InputError
from scbridge.metrics._input import as_labels, as_points, check_same_cells, sample

BLOCK_CELLS = 512


def type_silhouette(
    embedding: ArrayLike, labels: ArrayLike, *, max_cells: int = 5_000, seed: int = 0
) -> float:
    """Return the mean silhouette width of the cell types, by Euclidean distance.

    Parameters
    ----------
    embedding
        Cells × dimensions.
    labels
        Each cell's true type.
    max_cells, seed
        Larger data are scored on this many cells, drawn with this seed.

    Returns
    -------
    From -1 to 1; higher when types lie further apart. NaN for a single type.
    """
    check_same_cells(embedding=embedding, labels=labels)
    points = as_points(embedding, "embedding")
    return _silhouette(points, as_labels(labels, "labels"), max_cells, seed)


def silhouette_f1(
    embedding: ArrayLike,
    labels: ArrayLike,
    modality: ArrayLike,
    *,
    max_cells: int = 5_000,
    seed: int = 0,
) -> float:
    """Return the scBridge paper's joint score of mixed modalities and separate types.

    It is the harmonic mean of `1 - (modality silhouette + 1) / 2` and
    `(type silhouette + 1) / 2`.

    Parameters
    ----------
    embedding
        Cells × dimensions, for the reference and the query together.
    labels, modality
        Each cell's true type, and the modality that it comes from.
    max_cells, seed
        Larger data are scored on this many cells, drawn with this seed.

    Returns
    -------
    About 2/3 for tight types in which the modalities mix fully, and 1/2 for noise. NaN for a
    single type or modality.
    """
    check_same_cells(embedding=embedding, labels=labels, modality=modality)
    points = as_points(embedding, "embedding")
    mixed = 1 - (_silhouette(points, as_labels(modality, "modality"), max_cells, seed) + 1) / 2
    apart = (_silhouette(points, as_labels(labels, "labels"), max_cells, seed) + 1) / 2
    return 2 * mixed * apart / (mixed + apart)


def foscttm(
    first: ArrayLike, second: ArrayLike, *, max_cells: int = 10_000, seed: int = 0
) -> float:
    """Return the fraction of samples closer than the true match, for paired cells.

    It is averaged over the cells and over both directions. A cell exactly as close as the true
    match counts half, so that collapsing cells onto one point earns nothing.

    Parameters
    ----------
    first, second
        The same cells in the same order, embedded in one space from either modality.
    max_cells, seed
        Larger data are scored on this many cells, drawn with this seed.

    Returns
    -------
    0 when every cell is closest to its match; 0.5 is chance. NaN for a single cell.
    """
    check_same_cells(first=first, second=second)
    first, second = as_points(first, "first"), as_points(second, "second")
    if first.shape != second.shape:
        raise InputError(
            f"`first` has {first.shape[1]} dimensions and `second` has {second.shape[1]}. "
            "Pass both modalities' parts of one joint embedding."
        )
    cells = sample(np.arange(len(first)), max_cells, np.random.default_rng(seed))
    if len(cells) < 2:
        return np.nan
    first, second = first[cells].astype(float), second[cells].astype(float)
    blocks = [slice(start, start + BLOCK_CELLS) for start in range(0, len(cells), BLOCK_CELLS)]
    # One routine computes every distance, so that equal distances are exactly equal.
    match = np.concatenate([cdist(first[rows], second[rows]).diagonal() for rows in blocks])
    lead = 0.0  # Closer cells minus farther cells.
    for rows in blocks:
        distances = cdist(first[rows], second)
        lead += np.sign(match[rows, None] - distances).sum() + np.sign(match - distances).sum()
    return float(0.5 + lead / (4 * len(cells) * (len(cells) - 1)))


def _silhouette(points: np.ndarray, groups: np.ndarray, max_cells: int, seed: int) -> float:
    cells = sample(np.arange(len(points)), max_cells, np.random.default_rng(seed))
    if not 1 < len(np.unique(groups[cells])) < len(cells):
        return np.nan
    return float(silhouette_score(points[cells], groups[cells]))
