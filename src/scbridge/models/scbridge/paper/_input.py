"""The published input: every shared gene, standardised on each side."""

import numpy as np
from scipy import sparse

from scbridge import _linalg as linalg
from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._moments import column_moments
from scbridge._tensors import Fitted


class Scaler(Fitted):
    """Scales one side's genes. They stay sparse, so their ``"means"`` are yet to be taken off."""

    def __init__(self, source: Source) -> None:
        super().__init__("genes", "idf", "factors", "means")
        self.assay, self.scale = source.assay, source.scale

    def _normalized(self, counts: Counts) -> sparse.csr_matrix:
        values = counts.genes[:, self["genes"]]
        if self.scale != "counts":
            return values
        if self.assay == "atac":
            return linalg.unit_rows(linalg.scale_columns(values, self["idf"]))
        return linalg.log_normalize(values, counts.totals)

    def fit(self, counts: Counts, genes: np.ndarray) -> "Scaler":
        """Normalise as the assay needs, and scale each of `genes` to variance one."""
        idf = np.log((1 + len(counts)) / (1 + counts.genes.getnnz(axis=0)[genes])) + 1
        self.keep(genes=genes, idf=idf)
        means, variances = column_moments(self._normalized(counts))
        factors = np.divide(1, np.sqrt(variances), out=np.zeros_like(means), where=variances > 0)
        self.keep(factors=factors, means=means * factors)
        return self

    def forward(self, counts: Counts) -> sparse.csr_matrix:
        """Scale some cells."""
        return linalg.scale_columns(self._normalized(counts), self["factors"])
