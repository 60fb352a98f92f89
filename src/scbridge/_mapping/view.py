"""From a query's counts to what the namer takes, and the namer's view of any cell, as steps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge import _linalg as linalg
from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._linalg import TINY
from scbridge._moments import Moments
from scbridge._naming.namer import Types
from scbridge._naming.view import Normalized, Viewing
from scbridge._predictor import Cells, Step, steps
from scbridge.reference._normalize import COUNTED, TOTAL, normalized
from scbridge.reference._profiles import Profiles


def as_types(reference: Profiles, genes: np.ndarray, n_axes: int) -> Types:
    """Give a reference's types on some `genes`, with their main axes of variation there."""
    moments = Moments(reference.sizes, reference.means, reference.variances).on(genes)
    offsets = reference.latent - reference.centroids[reference.labels]
    axes = linalg.matrix_power(offsets.T @ offsets / len(offsets), 0.5) @ reference.axes[:, genes]
    scaled = axes / moments.scale
    axes = np.linalg.eigh(scaled @ scaled.T)[1][:, ::-1][:, :n_axes].T @ axes
    return Types(
        moments, np.pad(axes, ((0, n_axes - len(axes)), (0, 0))), reference.assay == "atac"
    )


def normalization(
    reference: Profiles, counts: Counts, source: Source, present: np.ndarray
) -> Step:
    """Scale each cell so that the shared genes get as much as in the reference, and take logs.

    ATAC keeps its own depth, since its counts are nearly binary.
    """
    target = TOTAL
    if source.assay == "atac":
        target = max(np.median(counts.totals), np.median(np.diff(counts.genes.indptr)))
    elif reference.assay == "rna" and reference.scale == "counts":
        levels = reference.balance @ np.expm1(reference.means)
        ours = counts.genes.sum() / (counts.totals.sum() + TINY)
        target = TOTAL * levels[present].sum() / levels.sum() / ours
    return normalized(source.assay, source.scale, present, float(target))


def as_normalized(cells: Cells, values: Step, counts: Counts) -> Normalized:
    """Give the fitted cells as the namer takes them. Batches are numbered in order of name."""
    cells[values] = sparse.csr_matrix(cells[values])
    batches = np.zeros(len(counts), int) if counts.batches is None else counts.batches
    return Normalized(
        cells[values],
        cells[steps.log1p(steps.DETECTED)][:, 0],
        pd.factorize(batches, sort=True)[0],
        None if counts.peaks is None else counts.peaks.log1p(),
        counts.latent,
    )


def relative_depth(cells: Cells, counts: Counts, source: Source) -> Step:
    """Give each cell's counts, or else its detected genes, over the median of its batch."""
    depth = COUNTED if source.scale == "counts" else steps.DETECTED
    found = pd.Series(cells[depth][:, 0])
    if counts.batches is None:
        return depth / max(found.median(), TINY)
    medians = found.groupby(counts.batches).median().clip(lower=TINY)
    return depth / (steps.batches(medians.index) @ medians.to_numpy())


@dataclass(frozen=True)
class Viewed:
    """What a fitted `Viewer` computes, for cells that it has not seen too."""

    #: The normalised values, and each gene's mean and variance in the fitted cells.
    values: Step
    means: np.ndarray
    variances: np.ndarray
    #: What the trend with depth is a function of.
    design: Step
    structure: Step
    scores: list[Step]

    def times(self, loadings: np.ndarray) -> Step:
        """Multiply the normalised values. A gene that other data lacks counts as its mean."""
        return _times(self.values, self.means, loadings)

    @classmethod
    def of(cls, viewing: Viewing, cells: Cells, values: Step, counts: Counts) -> "Viewed":
        """State the viewer as steps, whose results for the fitted `cells` are known already."""
        fitted = viewing.viewer.arrays
        means, variances = fitted["means"], fitted["variances"]
        design = steps.join(1, steps.log1p(steps.DETECTED) * viewing.viewer.chromatin)
        raw = steps.join(
            _raw_structure(fitted, values, counts), _times(values, means, fitted["score_loadings"])
        )
        centred = raw - design @ fitted["trend"]
        cells[centred] = viewing.centred
        if counts.batches is not None and viewing.cells.batches.any():
            centred = centred - steps.batches(sorted(set(counts.batches))) @ fitted["shifts"]
        columns = viewing.viewer.split(np.arange(viewing.centred.shape[1])[None])
        structure, *scores = (
            centred[:, part[0]] / unit for part, unit in zip(columns, fitted["units"], strict=True)
        )
        structure = structure / (1 + steps.row_norm(structure) ** 2) ** 0.5
        structure = (structure - fitted["centre"]) / fitted["spread"]
        return cls(values, means, variances, design, structure, scores)


def _times(values: Step, means: np.ndarray, loadings: np.ndarray) -> Step:
    loadings = loadings.astype(np.float32, copy=False)  # so that a saved model holds them once
    return values @ loadings + steps.MISSING * means @ loadings


def _raw_structure(fitted: dict[str, np.ndarray], values: Step, counts: Counts) -> Step:
    if counts.latent is not None:
        return steps.STRUCTURE
    weights, loadings = fitted["weights"], fitted["structure_loadings"]
    if counts.peaks is not None:
        peaks = steps.log1p(steps.PEAKS)
        return peaks @ loadings / (steps.row_norm(peaks * weights) ** 2 + TINY) ** 0.5
    lacking = steps.MISSING @ ((fitted["variances"] + fitted["means"] ** 2) * weights**2)
    length = (steps.row_norm(values * weights) ** 2 + lacking + TINY) ** 0.5
    return _times(values, fitted["means"], loadings) / length
