"""The default recipe: projected cells in, and a selection that is redrawn each round."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from scbridge._align import linalg
from scbridge._align.adapter import Cells
from scbridge._align.discriminant import revise
from scbridge.base import TrainingData
from scbridge.base._calls import Thresholds
from scbridge.models.scbridge._losses import class_weights
from scbridge.models.scbridge._module import SCBRIDGEModule
from scbridge.models.scbridge._reliability import Reliability
from scbridge.models.scbridge._rounds import Batch, Rounds
from scbridge.models.scbridge._selection import select_per_class

T = dict(
    lr=3e-3,
    aw=10.0,
    sw=1.0,
    steps=100,
    pw=0.6,
    white=0.25,
    drop=0.1,
    noise=1.0,
    ns=2,
    k=5,
    own=1.0,
    gain=0.1,
)
MAX_ROUNDS, BATCH_SIZE, DROPOUT = 5, 256, 0.1
_WARM_UP_STEPS, _STEPS = 50, 100
#: The share of each class that the first rounds select; later rounds repeat the last.
_SHARES = (0.6, 0.8, 0.9, 0.95)
_SETTLED = 0.002
_NEIGHBOURS = 5


def _measurement_noise(data: TrainingData) -> np.ndarray:
    """Give the covariance by which the queries scatter about their types more than the reference."""
    projection = data.reference.projection
    centroids, n = projection.centroids, projection.n_contrasts
    covariances = []
    for query in data.queries:
        composition, aligned = query.adapter.composition, query.cells.aligned
        types = composition.posterior(
            (aligned - query.adapter.origin)[:, :n] * composition.gain, centroids[:, :n]
        )
        covariances.append(linalg.scatter(aligned, types, centroids))
    return linalg.matrix_power(np.mean(covariances, axis=0) - projection.within, 1)


@dataclass
class Inputs:
    """How cells become the network's input, and each query's composition as logit offsets."""

    whitener: np.ndarray
    #: Where each query's own columns end, among the private ones.
    ends: list[int]
    offsets: np.ndarray

    @classmethod
    def fit(cls, data: TrainingData, whitener: np.ndarray | None = None) -> "Inputs":
        """Fit to the training data. A reused network keeps its `whitener`."""
        projection = data.reference.projection
        if whitener is None:
            within = projection.within + _measurement_noise(data)
            whitener = linalg.matrix_power(
                within, -T["white"], floor=1e-2 * np.trace(within) / len(within) + linalg.TINY
            )
            spread = within + (projection.centroids.T * projection.balance) @ projection.centroids
            whitener /= np.sqrt(np.trace(whitener @ spread @ whitener) / len(within)) + linalg.TINY
        ends = np.cumsum([query.cells.own.shape[1] + 1 for query in data.queries]).tolist()
        shares = np.array([query.adapter.composition.shares for query in data.queries])
        return cls(whitener, ends, (T["pw"] * np.log(shares + 1e-4)).astype(np.float32))

    def __call__(self, cells: Cells, query: int | None) -> np.ndarray:
        """Give the shared columns, then a block for each query that is zero for all other cells."""
        private = np.zeros((len(cells), self.ends[-1]), dtype=np.float32)
        if query is not None:
            end = self.ends[query]
            private[:, end - 1 - cells.own.shape[1] : end - 1], private[:, end - 1] = (
                cells.own * T["own"],
                1,
            )
        return np.hstack([cells.aligned @ self.whitener, private])


def _mutual_neighbours(points: np.ndarray) -> np.ndarray:
    """Link the cells of a batch that are among each other's nearest, themselves included."""
    tensor = torch.from_numpy(points)
    distances = torch.addmm((tensor**2).sum(dim=1), tensor, tensor.T, alpha=-2)
    nearest = distances.topk(min(T["k"] + 1, len(points)), largest=False, sorted=False).indices
    links = torch.zeros_like(distances).scatter_(1, nearest, 1)
    return (links * links.T).numpy()


class DefaultRounds(Rounds):
    """A warm-up, then one epoch for each round, on one set of weights."""

    def __init__(
        self, data: TrainingData, inputs: Inputs, max_rounds: int | None, batch_size: int | None
    ) -> None:
        super().__init__(data, max_rounds or MAX_ROUNDS, batch_size or BATCH_SIZE)
        self.plan_defaults = {
            "lr": T["lr"],
            "alignment_weight": T["aw"],
            "structure_weight": T["sw"],
        }
        self.max_epochs = self.usual_epochs = self.max_rounds + 1
        sides = [
            inputs(data.reference.cells, None),
            *(inputs(q.cells, i) for i, q in enumerate(data.queries)),
        ]
        self.x, self.n_shared = np.vstack(sides), len(inputs.whitener)
        offsets = np.vstack([np.zeros_like(inputs.offsets[0]), inputs.offsets])
        self.offsets = np.repeat(offsets, [len(side) for side in sides], axis=0)
        self.noise = (
            linalg.matrix_power(_measurement_noise(data), 0.5) @ inputs.whitener * T["noise"]
        )
        # Draw rare types more often, and let the class weights even out the rest.
        sizes = self.progress.targets[self.reference].sum(axis=0)
        self.chances = 1 / np.sqrt(sizes.astype(np.float64))[self.labels[self.reference]]
        self.weights = class_weights(torch.from_numpy(np.sqrt(sizes))).numpy()
        self.anchor: np.ndarray | None = None
        self.revised = np.zeros_like(self.progress.targets)

    def batches(self, rng: np.random.Generator, rank: int, n_ranks: int) -> list[Batch]:
        """Draw a fixed number of batches, whatever the number of cells, from this rank's shard."""
        self.rng = rng
        steps = _WARM_UP_STEPS if self.progress.memberships is None else T["steps"]
        shape = (steps, max(2, self.batch_size // n_ranks))
        reference, queries = (
            rows[rank % len(rows) :: n_ranks]
            for rows in np.split(np.arange(len(self.x)), [self.reference.stop])
        )
        firsts = rng.choice(
            reference, shape, p=self.chances[reference] / self.chances[reference].sum()
        )
        return list(zip(firsts, rng.choice(queries, shape), strict=True))

    def learning_rate_factor(self, fraction: float) -> float:
        """Fall to zero over each round, so that every round ends with a settled network."""
        return 1.0 if self.progress.memberships is None else 1 - fraction

    def tensors(self, batch: Batch) -> dict[str, Any]:
        """Give the arrays of one step. Reference cells get the queries' measurement noise."""
        (first, second), rows, progress = batch, np.concatenate(batch), self.progress
        x, n = self.x[rows], len(first)
        x[:n, : self.n_shared] *= 1 + T["gain"] * self.rng.standard_normal(
            (n, 1), dtype=np.float32
        )
        x[:n, : self.n_shared] += (
            self.rng.standard_normal((n, self.n_shared), dtype=np.float32) @ self.noise
        )
        weights = np.concatenate(
            [self.weights[self.labels[first]], progress.selected_in[second] >= 0]
        )
        warming_up = progress.memberships is None
        return {
            "x": x,
            "n_first": n,
            "offsets": self.offsets[rows],
            "targets": progress.targets[rows],
            "weights": weights,
            "memberships": None if progress.memberships is None else progress.memberships[rows],
            "adjacency": None if warming_up else _mutual_neighbours(x[n:]),
        }

    def evaluate(self, module: SCBRIDGEModule) -> tuple[np.ndarray, np.ndarray]:
        """Give the embedding and logits of all training cells."""
        embedding, logits = module.evaluate(self.x)
        return embedding, logits + self.offsets

    def _familiar(self, probabilities: np.ndarray) -> np.ndarray:
        """Mark the cells that seem to be of a known type. No others are selected or aligned."""
        familiar = np.ones(len(probabilities), dtype=bool)
        for query, rows in zip(self.data.queries, self.queries, strict=True):
            novelty = query.clusters.judge(probabilities[rows])(query.cells.own)[0]
            familiar[rows] = novelty <= Thresholds.max_novelty
        return familiar

    def _select(self, probabilities: np.ndarray, familiar: np.ndarray) -> int:
        """Redraw the selection from the revised labels, and count the cells new to it."""
        assert self.anchor is not None
        progress, share = self.progress, _SHARES[min(self.progress.round, len(_SHARES)) - 1]
        chosen = np.zeros(len(probabilities), dtype=bool)
        for query, rows in zip(self.data.queries, self.queries, strict=True):
            labels = query.cells.labels
            progress.targets[rows] = revise(
                query.cells.own,
                probabilities[rows],
                self.anchor[rows],
                familiar[rows],
                labels,
                T["ns"],
            )
            chosen[rows] = select_per_class(
                progress.targets[rows], familiar[rows] & (labels < 0), share
            )
        new = chosen & (progress.selected_in < 0)
        progress.selected_in[new] = progress.round
        progress.selected_in[~chosen & (self.labels < 0)] = -1
        return int(new.sum())

    def advance(self, module: SCBRIDGEModule, accuracy: float) -> None:
        """Weigh each cell in the prototypes; at the end of a round, redraw the selection."""
        progress, queries = self.progress, self.all_queries
        progress.epoch += 1
        embedding, logits = self.evaluate(module)
        probabilities = softmax(logits, axis=1)
        familiar, labels = self._familiar(probabilities), logits.argmax(axis=1)
        fit = Reliability.fit(
            self.labelled_prototypes(embedding),
            embedding[queries],
            logits[queries],
            self.data.seed,
        )
        reliability = fit(embedding[queries], logits[queries])
        if progress.memberships is not None:
            if self.anchor is None:
                self.anchor = logits - self.offsets
            settled = (
                progress.round > len(_SHARES)
                and (labels != self.previous)[queries].mean() < _SETTLED
            )
            stop = (
                "reached the last round"
                if progress.round >= self.max_rounds
                else "the labels settled"
                if settled
                else ""
            )
            self.close_round(
                0 if stop else self._select(probabilities, familiar), accuracy, reliability, stop
            )
        self.previous = labels
        progress.memberships = linalg.one_hot(
            np.where(self.labels >= 0, self.labels, labels), logits.shape[1]
        )
        progress.memberships[queries] *= (reliability * familiar[queries])[:, None]
        self.start_prototypes(module, embedding, np.arange(len(labels)) < self.reference.stop)
