"""From a query's normalised values to its own structure, and to its scores on the types' genes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._moments import column_moments
from scbridge._naming.namer import Types, View
from scbridge._naming.settings import NamingSettings
from scbridge._naming.structure import principal_loadings, score_loadings, softened
from scbridge._neighbours import neighbours_in_sample
from scbridge._tensors import Fitted, product


@dataclass(frozen=True)
class Normalized:
    """Some cells of a query, with their values made comparable."""

    #: Cells × the reference's genes. One that this data lacks is zero.
    values: Any
    #: The logarithm of each cell's number of genes, and the position of its batch.
    depth: np.ndarray
    batches: np.ndarray
    #: What gives the structure in place of the genes: the logged peaks, or the user's embedding.
    peaks: sparse.csr_matrix | None = None
    embedding: np.ndarray | None = None
    #: Which genes this data lacks.
    lacking: np.ndarray | bool = False
    #: Which genes a viewer may fit the structure to.
    usable: np.ndarray | bool = True

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's mean and variance."""
        return column_moments(self.values)

    def lengths(self, weights: np.ndarray, added: Any = 0) -> np.ndarray:
        """Give the weighted lengths of the peaks, or else of the values, with a square `added`."""
        blocks = linalg.row_blocks(self.values if self.peaks is None else self.peaks)
        weights = np.square(weights, dtype="f4")
        squares = np.concatenate([linalg.squared(block) @ weights for _, block in blocks])
        return np.sqrt(squares + added + TINY)[:, None]


class Viewer(Fitted):
    """The fitted preprocessing of one query. A cell's view does not depend on any other cell.

    A cell with features x, of weights w, has the raw structure (wx / |wx|) L. Its raw scores
    are its values times the loadings of the types. Both then lose their mean, their trend with
    depth if the query is `chromatin`, and the shift of the cell's batch.
    """

    def __init__(self, *, chromatin: bool) -> None:
        super().__init__(
            *("means", "variances", "weights", "structure_loadings", "score_loadings"),
            *("trend", "shifts", "units", "centre", "spread"),
        )
        self.chromatin = chromatin

    def design(self, cells: Normalized) -> np.ndarray:
        """Give what the trend follows. In RNA and protein, depth goes with the type, and stays."""
        return np.column_stack([np.ones_like(cells.depth), cells.depth * self.chromatin])

    def times(self, cells: Normalized, loadings: np.ndarray) -> np.ndarray:
        """Multiply the values. A gene that the data lacks counts as its mean in training."""
        return product(cells.values, loadings) + self["means"] * cells.lacking @ loadings

    def _raw(self, cells: Normalized) -> np.ndarray:
        weights, loadings = self["weights"], self["structure_loadings"]
        if cells.embedding is not None:
            structure = cells.embedding
        elif cells.peaks is not None:
            structure = product(cells.peaks, loadings) / cells.lengths(weights)
        else:
            lacking = (self["variances"] + self["means"] ** 2) * cells.lacking @ weights**2
            structure = self.times(cells, loadings) / cells.lengths(weights, lacking)
        return np.hstack([structure, self.times(cells, self["score_loadings"])])

    def forward(self, cells: Normalized) -> list[np.ndarray]:
        """Give the structure and the two sets of scores."""
        return self.finish(self._raw(cells) - self.design(cells) @ self["trend"], cells.batches)

    def _split(self, centred: np.ndarray) -> list[np.ndarray]:
        n = self["score_loadings"].shape[1]
        return np.split(centred, [-n, -n // 2], axis=1)

    def finish(self, centred: np.ndarray, batches: np.ndarray) -> list[np.ndarray]:
        """Give the structure and the two sets of scores of `centred` cells."""
        parts = self._split(centred - self["shifts"][batches])
        structure, *scores = (x / unit for x, unit in zip(parts, self["units"], strict=True))
        return [(softened(structure) - self["centre"]) / self["spread"], *scores]

    def fit(
        self,
        cells: Normalized,
        types: Types,
        genes: np.ndarray,
        settings: NamingSettings,
        seed: int,
    ) -> "Viewing":
        """Fit to a query's cells. The `types` are on these `genes`."""
        means, variances = cells.moments
        self.keep(means=means, variances=variances, shifts=np.zeros((cells.batches.max() + 1, 1)))
        if cells.embedding is None:
            features, spread = cells.values, variances * cells.usable
            if cells.peaks is not None:
                features, spread = cells.peaks, column_moments(cells.peaks)[1]
            # Counting noise is evened out, but the rarest features, which are only noise, less so.
            floor = settings.variance_floor * spread.sum() / max((spread > 0).sum(), 1)
            weights = (spread > 0) / np.sqrt(spread + floor + TINY)
            scales = cells.lengths(weights), weights[:, None].astype(np.float32)
            loadings = principal_loadings(features, settings.n_components, seed, scales=scales)
            self.keep(weights=weights, structure_loadings=loadings)
        spread = np.sqrt(variances[genes])
        width = n_scores(len(types.moments.sizes), settings)
        ours, centroids, theirs = score_loadings(types, spread + spread.mean() + TINY, width)
        everywhere = np.zeros((len(means), 2 * width), dtype=np.float32)
        everywhere[genes] = np.hstack(ours)
        self.keep(score_loadings=everywhere)
        raw, design = self._raw(cells), self.design(cells)
        self.keep(trend=linalg.ridge(design.astype(float), raw, penalty=0))
        centred = raw - design @ self["trend"]
        return Viewing(self, cells, genes, centred, centroids, theirs, settings, seed)

    def rescale(self, centred: np.ndarray, batches: np.ndarray) -> None:
        """Give the structure and the scores of the fitted cells a mean square of one."""
        structure, *scores = self._split(centred - self["shifts"][batches])
        length = np.sqrt((structure**2).sum(axis=1).mean()) + TINY
        structure = softened(structure / length)
        centre = structure.mean(axis=0)
        units = [length, *(np.sqrt((x**2).mean()) + TINY for x in scores)]
        self.keep(units=units, centre=centre, spread=[(structure - centre).std() + TINY])


def n_scores(n_types: int, settings: NamingSettings) -> int:
    """Give the number of scores in each of the two sets."""
    return min(n_types - 1 + settings.n_axes, settings.n_scores)


@dataclass(frozen=True)
class Viewing:
    """The costly part of viewing the fitted cells, which is all that their batches leave alone."""

    viewer: Viewer
    cells: Normalized
    #: The compared genes, the raw structure and scores less their trend, and the types' scores.
    genes: np.ndarray
    centred: np.ndarray
    centroids: list[np.ndarray]
    #: The loadings that give a cell of the reference those scores.
    reference_loadings: list[np.ndarray]
    settings: NamingSettings
    seed: int

    def view(self, shifts: np.ndarray | None = None) -> View:
        """Finish the view, and the viewer, with these batches × columns `shifts`."""
        viewer, cells, settings = self.viewer, self.cells, self.settings
        if shifts is not None:
            viewer.keep(shifts=shifts)
        viewer.rescale(self.centred, cells.batches)
        structure, *scores = viewer.finish(self.centred, cells.batches)
        near = neighbours_in_sample(
            structure, settings.n_neighbors, settings.graph_cells, self.seed
        )
        centroids = [x / u for x, u in zip(self.centroids, viewer["units"][1:], strict=True)]
        measured = cells.values, self.genes, cells.depth
        return View(*measured, viewer.chromatin, structure, near, scores, centroids)
