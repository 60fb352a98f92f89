"""The default recipe's input to the network."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import ortho_group

from scbridge._align import linalg
from scbridge._align.adapter import Cells
from scbridge.base import TrainingData
from scbridge.models.scbridge._module import N_LATENT

#: Added to each type's estimated share, so that a type thought absent can still be found.
_SHARE_FLOOR = 3e-3


def query_noise(data: TrainingData) -> np.ndarray:
    """Give the covariance of the noise that makes reference cells scatter as query cells do."""
    projection = data.reference.projection
    scatters = []
    for query in data.queries:
        types = query.adapter.first_guess(query.cells, projection)
        scatters.append(linalg.scatter(query.cells.aligned, types, projection.centroids))
    return linalg.matrix_power(np.mean(scatters, axis=0) - projection.within, 1)


def _fit_whitener(data: TrainingData) -> np.ndarray:
    """Whiten the spread within types halfway, and bring the columns to a mean square of one."""
    projection = data.reference.projection
    within = projection.within + query_noise(data)
    floor = 1e-2 * np.trace(within) / len(within) + linalg.TINY
    whitener = linalg.matrix_power(within, -0.25, floor)
    spread = within + (projection.centroids.T * projection.balance) @ projection.centroids
    return whitener / np.float32(
        np.sqrt(np.trace(whitener @ spread @ whitener) / len(within)) + linalg.TINY
    )


@dataclass
class Inputs:
    """How cells become the network's input, and each query's composition as logit offsets."""

    whitener: np.ndarray
    #: Carries the shared columns past the encoder, into the embedding. The classifier discards the
    #: variation within a type, and this brings it back.
    skip: np.ndarray
    #: Where each query's own columns end, among the private ones.
    ends: list[int]
    offsets: np.ndarray

    @classmethod
    def fit(cls, data: TrainingData, trained: "Inputs | None" = None) -> "Inputs":
        """Fit to the training data. A network that is `trained` keeps its shared columns."""
        ends = np.cumsum([query.cells.own.shape[1] + 1 for query in data.queries]).tolist()
        shares = np.array([query.adapter.composition.shares for query in data.queries])
        offsets = np.log(shares + _SHARE_FLOOR).astype(np.float32)
        if trained is not None:
            return cls(trained.whitener, trained.skip, ends, offsets)
        whitener = _fit_whitener(data)
        rotation = ortho_group.rvs(max(len(whitener), N_LATENT), random_state=data.seed)
        skip = rotation[: len(whitener), :N_LATENT]
        skip *= np.sqrt(N_LATENT) / np.linalg.norm(skip)  # as much spread as the encoder gives
        return cls(whitener, skip.astype(np.float32), ends, offsets)

    def with_skip(self, embedding: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Add the shared columns of the input `x` to the encoder's output."""
        return embedding + x[:, : len(self.skip)] @ self.skip

    def __call__(self, cells: Cells, query: int | None) -> np.ndarray:
        """Give the shared columns, then a block for each query that is zero for other cells."""
        private = np.zeros((len(cells), self.ends[-1]), dtype=np.float32)
        if query is not None:
            last = self.ends[query] - 1
            private[:, last - cells.own.shape[1] : last] = cells.own
            private[:, last] = 1
        return np.hstack([cells.aligned @ self.whitener, private])
