"""From the counts of a reference's cells to their places in its own space."""

from collections.abc import Iterable

import numpy as np
from torch import nn

from scbridge._data.counts import Counts
from scbridge._tensors import Fitted, product
from scbridge.reference._normalize import Normalizer
from scbridge.reference._space import Space


class Placer(Fitted):
    """Places the cells of one study or several, each of which has one of the `normalizers`."""

    def __init__(self, normalizers: Iterable[Normalizer]) -> None:
        super().__init__("loadings", "gains", "offsets", "shifts")
        self.normalizers = nn.ModuleList(normalizers)

    def fit(self, space: Space, gains: np.ndarray, additions: np.ndarray) -> "Placer":
        """Take each study's gain, and what is added to its values of each type and of no type."""
        offsets = (
            additions @ space.loadings - space.origin - np.pad(space.own_pull, ((0, 1), (0, 0)))
        )
        shifts = [*space.batch_offsets.values(), np.zeros_like(space.origin)]
        self.keep(loadings=space.loadings, gains=gains, offsets=offsets, shifts=shifts)
        self.batches = list(space.batch_offsets)
        return self

    def forward(self, counts: Counts) -> np.ndarray:
        """Place some cells. With several studies, their `latent` marks the study of each."""
        studies = np.zeros(len(counts), int) if counts.latent is None else counts.latent.argmax(1)
        places = self["offsets"][studies, counts.labels]
        for study in np.unique(studies):
            rows = np.flatnonzero(studies == study)
            values = self.normalizers[study](counts if len(rows) == len(counts) else counts[rows])
            places[rows] += self["gains"][study] * product(values, self["loadings"])
        return places - self["shifts"][self.batch_codes(counts.batches, len(counts))]
