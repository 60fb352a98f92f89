"""The default recipe's input to the network."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import ortho_group

from scbridge._align import linalg
from scbridge._align.adapter import Cells
from scbridge.base import TrainingData
from scbridge.base._preparation import Query
from scbridge.models.scbridge._module import N_LATENT

#: Added to each type's estimated share, so that a type thought absent can still be found.
_SHARE_FLOOR = 3e-3
#: The spread of a query's own structure within types, relative to the rest of its embedding.
_STRUCTURE_WEIGHT = 2.0


def query_noise(data: TrainingData) -> np.ndarray:
    """Give the covariance of the noise that makes reference cells scatter as query cells do."""
    projection = data.reference.projection
    scatters = []
    for query in data.queries:
        types = query.judge.guesses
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
    #: Carries the leading columns past the encoder, into the embedding. The classifier discards
    #: the variation within a type, and this brings it back.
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
            return cls(trained.whitener, trained.skip[: len(trained.whitener)], ends, offsets)
        whitener = _fit_whitener(data)
        rotation = ortho_group.rvs(max(len(whitener), N_LATENT), random_state=data.seed)
        skip = rotation[: len(whitener), :N_LATENT]
        skip *= np.sqrt(N_LATENT) / np.linalg.norm(skip)  # as much spread as the encoder gives
        return cls(whitener, skip.astype(np.float32), ends, offsets)

    def with_skip(self, embedding: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Add the columns of the input `x` to the encoder's output."""
        return embedding + x[:, : len(self.skip)] @ self.skip

    def carry_structure(
        self, queries: list[Query], embeddings: list[np.ndarray], types: list[np.ndarray]
    ) -> None:
        """Extend the skip to each query's own structure, given its embedding and `types` weights.

        A state that only the query has is in none of the reference's axes. So the structure is
        added whole, turned to agree with the variation that the embedding has within types.
        """
        blocks = [self.skip]
        for query, embedding, weights in zip(queries, embeddings, types, strict=True):
            n, own = query.adapter.n_structure, query.cells.own
            ours, theirs = (
                points * weights.sum(axis=1, keepdims=True)
                - weights @ linalg.weighted_means(points, weights)
                for points in (own[:, :n], embedding)
            )
            left, _, right = np.linalg.svd(ours.T @ theirs, full_matrices=False)
            # A given structure, such as cluster indicators, may hardly vary within types.
            spread = max(np.linalg.norm(ours), 0.1 * np.linalg.norm(own[:, :n]), linalg.TINY)
            scale = _STRUCTURE_WEIGHT * np.linalg.norm(theirs) / spread
            blocks += [scale * left @ right, np.zeros((own.shape[1] + 1 - n, N_LATENT))]
        self.skip = np.vstack(blocks).astype(np.float32)

    def __call__(self, cells: Cells, query: int | None) -> np.ndarray:
        """Give the shared columns, then a block for each query that is zero for other cells."""
        private = np.zeros((len(cells), self.ends[-1]), dtype=np.float32)
        if query is not None:
            last = self.ends[query] - 1
            private[:, last - cells.own.shape[1] : last] = cells.own
            private[:, last] = 1
        return np.hstack([cells.aligned @ self.whitener, private])
