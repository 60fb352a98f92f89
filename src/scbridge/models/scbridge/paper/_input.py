"""The published input: every shared gene, standardised on each side."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scbridge._data.layout import Source
from scbridge._moments import column_moments
from scbridge._predictor import Cells, Step, steps
from scbridge.reference._normalize import log_normalized


@dataclass
class Side:
    """One side's scaled genes. They stay sparse, so `means` is still to be subtracted."""

    scaled: Step
    values: sparse.csr_matrix
    means: np.ndarray

    @classmethod
    def fit(cls, cells: Cells, source: Source, genes: np.ndarray) -> "Side":
        """Normalise as the assay needs, and scale each of `genes` to variance one."""
        values = steps.GENES[:, genes]
        if source.scale == "counts" and source.assay == "atac":
            counts = cells[values]
            idf = np.log((1 + counts.shape[0]) / (1 + counts.getnnz(axis=0))) + 1
            values = steps.unit_rows(values * idf)
        elif source.scale == "counts":
            values = log_normalized(steps.TOTALS)[:, genes]
        means, variances = column_moments(cells[values])
        spread = np.sqrt(variances)
        factors = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        scaled = values * factors
        return cls(scaled, cells[scaled], (means * factors).astype(np.float32))
