"""Telling from a few cells' values whether they are RNA or gene activity.

A cell has two copies of each gene's DNA, but any number of its transcripts. So RNA is concentrated
in its strongest genes, and these differ between cells by more than sampling explains.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

#: Fewer features than this are a panel, which gene activity never is unless it was cut down.
PANEL = 500
_WHOLE_GENOME = 5_000
# Up to the first value speaks for gene activity, and from the second for RNA.
_CONCENTRATION = (15, 18)
_DISPERSION = (1.25, 1.5)
_BEYOND_CHROMATIN = 40
_SURELY_DISPERSED = 2
_DENSE = 0.65


@dataclass
class Signature:
    """What sets the assays apart, whatever the unit of the values."""

    n_features: int
    #: With the genes in order of strength, the one at 95% of all counts over the one at 25%.
    concentration: float
    #: Variance over mean where the counts are, over that of genes which vary by sampling alone.
    dispersion: float
    #: The share of cells in which a typical feature is found.
    detection: float

    @classmethod
    def of(cls, sample: sparse.csr_matrix) -> "Signature":
        """Measure cells whose values are not logged, leaving out those that are nearly empty."""
        found = np.diff(sample.indptr)
        if not found.any():
            return cls(sample.shape[1], np.nan, np.nan, 0)
        cells = sample[found > 0.1 * np.average(found, weights=found)].astype(np.float64)
        shares = sparse.csr_matrix(cells.multiply(1 / np.asarray(cells.sum(axis=1))))
        n_cells = shares.getnnz(axis=0)
        shares, n_cells = shares[:, n_cells > 0], n_cells[n_cells > 0]
        mean = np.asarray(shares.mean(axis=0)).ravel()
        ratio = np.asarray(shares.power(2).mean(axis=0)).ravel() / mean - mean
        ratio = np.maximum(ratio, np.finfo(float).eps)
        ordered = np.sort(mean)
        weak, strong = ordered[np.searchsorted(ordered.cumsum(), [0.25, 0.95])]
        sampling = np.quantile(ratio[n_cells >= min(5, n_cells.max())], 0.25)
        dispersion = np.exp(mean @ np.log(ratio)) / sampling
        return cls(sample.shape[1], strong / weak, dispersion, np.median(n_cells) / cells.shape[0])

    @property
    def assay(self) -> str | None:
        """``"rna"`` or ``"atac"``, or None if the values could be of more than one assay."""
        is_panel = self.n_features < PANEL
        # Every antibody sticks a little to every cell, but deep RNA of strong genes is as dense.
        if is_panel and self.detection >= _DENSE:
            return None
        concentrated = _vote(self.concentration, *_CONCENTRATION)
        if self.n_features >= _WHOLE_GENOME:
            return {1: "rna", -1: "atac"}.get(concentrated)
        # A choice of genes can be flat or concentrated in either assay.
        dispersed = _vote(self.dispersion, *_DISPERSION)
        if concentrated == dispersed == -1:
            return None if is_panel else "atac"
        plain = dispersed == 1 or self.concentration >= _BEYOND_CHROMATIN
        return "rna" if plain or is_panel or concentrated + dispersed > 0 else None

    @property
    def sure_assay(self) -> str | None:
        """`assay`, if both measures agree on it, so that no choice of genes explains them."""
        votes = _vote(self.concentration, *_CONCENTRATION) + _vote(self.dispersion, *_DISPERSION)
        if self.assay == "atac":
            return "atac" if votes < 0 and self.n_features >= _WHOLE_GENOME else None
        is_sure = (votes == 2 and self.n_features >= PANEL) or self.dispersion >= _SURELY_DISPERSED
        return self.assay if is_sure else None


def _vote(value: float, low: float, high: float) -> int:
    return int(value >= high) - int(value <= low)
