"""Scores of an embedding that rest on each cell's nearest neighbours."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors import NearestNeighbors

from scbridge._checks import InputError
from scbridge.metrics._input import as_labels, as_points, check_same_cells, sample


def modality_mixing(
    embedding: ArrayLike,
    labels: ArrayLike,
    modality: ArrayLike,
    *,
    n_neighbors: int = 15,
    max_cells: int = 500,
    seed: int = 0,
) -> float:
    """Return how well the modalities mix within the cell types that they share.

    For each type, equally many cells are drawn from every modality. Among those, the share of a
    cell's neighbours that come from another modality is divided by the share expected by chance.
    Types count equally, so unequal sizes and compositions are neither rewarded nor punished.

    Parameters
    ----------
    embedding
        Cells × dimensions, for the reference and the query together.
    labels, modality
        Each cell's true type, and the modality that it comes from.
    n_neighbors
        Size of a neighbourhood. A type needs more cells than this in every modality to count.
    max_cells, seed
        At most this many cells of a type are drawn from each modality, with this seed.

    Returns
    -------
    From 0 (apart) to 1 (mixed as by chance). NaN if no type counts.
    """
    check_same_cells(embedding=embedding, labels=labels, modality=modality)
    points, labels = as_points(embedding, "embedding"), as_labels(labels, "labels")
    codes, n_modalities = _group_codes(modality, "modality")
    rng = np.random.default_rng(seed)
    scores = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        size = min(np.bincount(codes[members], minlength=n_modalities).min(), max_cells)
        if size > n_neighbors:
            cells = _draw_equally(members, codes, size, rng)
            foreign = 1 - _share_of_own_group(points[cells], codes[cells], n_neighbors)
            scores.append(foreign / ((len(cells) - size) / (len(cells) - 1)))
    return min(float(np.mean(scores)), 1.0) if scores else np.nan


def alignment_score(
    embedding: ArrayLike, modality: ArrayLike, *, max_cells: int = 5_000, seed: int = 0
) -> float:
    """Return the alignment score of the GCN-SC paper (its Eq. 7).

    It is `1 - (x - k / N) / (k - k / N)` for `N` data sets, where `x` is the mean number of a
    cell's `k` nearest neighbours that come from its own data set, and `k` is 1% of the cells.
    The formula assumes data sets of equal size, so the larger are first subsampled. Unlike
    :func:`modality_mixing` it needs no labels, and falls when compositions differ.

    Parameters
    ----------
    embedding
        Cells × dimensions, for all data sets together.
    modality
        The data set that each cell comes from.
    max_cells, seed
        At most this many cells are drawn from each data set, with this seed.

    Returns
    -------
    0 for data sets that lie apart, and about 1 for those mixed as by chance.
    """
    check_same_cells(embedding=embedding, modality=modality)
    points = as_points(embedding, "embedding")
    codes, n_sets = _group_codes(modality, "modality")
    size = min(np.bincount(codes).min(), max_cells)
    cells = _draw_equally(np.arange(len(codes)), codes, size, np.random.default_rng(seed))
    own = _share_of_own_group(points[cells], codes[cells], max(1, round(len(cells) / 100)))
    return 1 - (own - 1 / n_sets) / (1 - 1 / n_sets)


def structure_preservation(
    embedding: ArrayLike,
    structure: ArrayLike,
    labels: ArrayLike,
    *,
    n_neighbors: int = 15,
    max_cells: int = 500,
    seed: int = 0,
) -> float:
    """Return how well an embedding keeps one modality's neighbourhoods within each type.

    A cell's nearest neighbours of its own type are found in both spaces. Their overlap is
    corrected for chance and averaged within each type, then over the types.

    Parameters
    ----------
    embedding
        Cells × dimensions, for the cells of one modality.
    structure
        The same cells in that modality's own space, such as its PCA or LSI.
    labels
        Each cell's true type.
    n_neighbors
        Size of a neighbourhood. A type needs more than twice as many cells to count.
    max_cells, seed
        At most this many cells of a type are drawn, with this seed.

    Returns
    -------
    1 for equal neighbourhoods and about 0 for unrelated ones. NaN if no type counts.
    """
    check_same_cells(embedding=embedding, structure=structure, labels=labels)
    spaces = as_points(embedding, "embedding"), as_points(structure, "structure")
    labels = as_labels(labels, "labels")
    rng = np.random.default_rng(seed)
    scores = []
    for label in np.unique(labels):
        cells = sample(np.flatnonzero(labels == label), max_cells, rng)
        if len(cells) > 2 * n_neighbors:
            found, wanted = (_neighbors(space[cells], n_neighbors) for space in spaces)
            overlap = (found[:, :, None] == wanted[:, None, :]).any(axis=2).mean()
            chance = n_neighbors / (len(cells) - 1)
            scores.append((overlap - chance) / (1 - chance))
    return float(np.mean(scores)) if scores else np.nan


def _group_codes(values: ArrayLike, name: str) -> tuple[np.ndarray, int]:
    groups, codes = np.unique(as_labels(values, name), return_inverse=True)
    if len(groups) < 2:
        raise InputError(
            f"`{name}` is {str(groups[0])!r} for every cell. Pass the reference and the query "
            "together."
        )
    return codes, len(groups)


def _draw_equally(
    cells: np.ndarray, codes: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `size` of `cells` from each group, shuffled so that ties favour no group."""
    drawn = [sample(cells[codes[cells] == code], size, rng) for code in range(codes.max() + 1)]
    return rng.permutation(np.concatenate(drawn))


def _neighbors(points: np.ndarray, n_neighbors: int) -> np.ndarray:
    """Return each point's nearest other points."""
    return NearestNeighbors(n_neighbors=n_neighbors).fit(points).kneighbors(return_distance=False)


def _share_of_own_group(points: np.ndarray, codes: np.ndarray, n_neighbors: int) -> float:
    return float(np.mean(codes[_neighbors(points, n_neighbors)] == codes[:, None]))
