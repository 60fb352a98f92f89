"""Making the cells of one modality comparable with each other."""

import numpy as np
from scipy import sparse

from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._data.reader import Reader
from scbridge._linalg import log_normalize
from scbridge._tensors import Fitted

#: Counts are scaled to this total, unless a query's own suits it better.
TOTAL = 1e4


class Normalizer(Fitted):
    """Log-normalises genes, or takes log-ratios to each cell's mean over the measured proteins."""

    def __init__(self, source: Source) -> None:
        super().__init__("target", "measured")
        self.assay, self.scale = source.assay, source.scale

    def forward(self, counts: Counts) -> sparse.csr_matrix:
        """Leave mitochondrial counts out of the total, as they tell the sample, not the type."""
        if self.scale == "normalized":
            return counts.genes
        if self.assay != "protein":
            return log_normalize(
                counts.genes, counts.totals - counts.mitochondrial, self["target"]
            )
        logged, measured = counts.genes.log1p().toarray(), self["measured"]
        return sparse.csr_matrix((logged - logged @ measured[:, None] / measured.sum()) * measured)

    @classmethod
    def of_reference(cls, reader: Reader, counts: Counts) -> "Normalizer":
        """Fit to a reference. Peaks keep their depth, as their counts are nearly binary."""
        normalizer = cls(reader.source)
        target = float(np.median(counts.totals)) if reader.source.holds_peaks else TOTAL
        normalizer.keep(target=target, measured=reader.present)
        return normalizer
