"""The default recipe: projected cells in, and a selection that is redrawn each round."""

from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import softmax

from scbridge._align import linalg
from scbridge._align.composition import STRENGTH_SPREAD
from scbridge._align.discriminant import revise
from scbridge.base import TrainingData
from scbridge.models.scbridge._inputs import Inputs, query_noise
from scbridge.models.scbridge._losses import class_weights
from scbridge.models.scbridge._module import SCBRIDGEModule
from scbridge.models.scbridge._reliability import Reliability
from scbridge.models.scbridge._rounds import Batch, Rounds
from scbridge.models.scbridge._selection import select_per_class

MAX_ROUNDS, BATCH_SIZE = 5, 128
_WARM_UP_STEPS, _STEPS = 40, 80
#: The share of each class that the first rounds select; later rounds repeat the last.
_SHARES = (0.7, 0.9, 0.95, 1.0)
#: Rounds stop once fewer than this share of the labels change.
_SETTLED = 0.002
#: Cells this novel are neither selected nor aligned. Borderline ones are, since many are doublets
#: or outliers of a known type, and without them its boundary would shrink.
_CLEARLY_NOVEL = 0.33
_NEIGHBOURS = 5


def _mutual_neighbours(points: np.ndarray) -> np.ndarray:
    """Link the cells of a batch that are among each other's nearest, themselves included."""
    tensor = torch.tensor(points)
    distances = torch.addmm((tensor**2).sum(dim=1), tensor, tensor.T, alpha=-2)
    nearest = distances.topk(min(_NEIGHBOURS + 1, len(points)), largest=False, sorted=False)
    links = torch.zeros_like(distances).scatter_(1, nearest.indices, 1)
    return (links * links.T).numpy()


class DefaultRounds(Rounds):
    """A warm-up, then one epoch for each round, on one set of weights.

    The first round learns from the reference alone, and its verdict anchors all later ones. A
    `pretrained` network has that verdict already.
    """

    plan_defaults: ClassVar = {"lr": 5e-3, "alignment_weight": 10.0, "structure_weight": 10.0}

    def __init__(
        self,
        data: TrainingData,
        inputs: Inputs,
        max_rounds: int | None,
        batch_size: int | None,
        pretrained: bool,
    ) -> None:
        super().__init__(data, max_rounds or MAX_ROUNDS, batch_size or BATCH_SIZE)
        self.max_epochs = self.usual_epochs = self.max_rounds + 1
        self.inputs, self.pretrained = inputs, pretrained
        sides = [inputs(data.reference.cells, None)]
        sides += [inputs(query.cells, i) for i, query in enumerate(data.queries)]
        self.x, self.n_shared = np.vstack(sides), len(inputs.whitener)
        offsets = np.vstack([np.zeros_like(inputs.offsets[0]), inputs.offsets])
        self.offsets = np.repeat(offsets, [len(side) for side in sides], axis=0)
        self.noise = linalg.matrix_power(query_noise(data), 0.5) @ inputs.whitener
        # Draw rare types more often, and let the class weights even out the rest.
        sizes = self.progress.targets[self.reference].sum(axis=0)
        self.chances = 1 / np.sqrt(sizes.astype(np.float64))[self.labels[self.reference]]
        self.weights = class_weights(torch.from_numpy(np.sqrt(sizes))).numpy()
        self.calls = np.full(len(self.x), -1)

    def batches(self, rng: np.random.Generator, rank: int, n_ranks: int) -> list[Batch]:
        """Draw a fixed number of batches, whatever the number of cells, from this rank's shard."""
        self.rng = rng
        steps = _WARM_UP_STEPS if self.progress.memberships is None else _STEPS
        if self.pretrained and self.progress.round == 1:
            steps = 1
        shape = (steps, max(2, self.batch_size // n_ranks))
        sides = np.split(np.arange(len(self.x)), [self.reference.stop])
        reference, queries = (rows[rank % len(rows) :: n_ranks] for rows in sides)
        chances = self.chances[reference] / self.chances[reference].sum()
        firsts = rng.choice(reference, shape, p=chances)
        return list(zip(firsts, rng.choice(queries, shape), strict=True))

    def learning_rate_factor(self, fraction: float) -> float:
        """Fall to zero over each round, so that every round ends with a settled network."""
        return 1.0 if self.progress.memberships is None else 1 - fraction

    def tensors(self, batch: Batch) -> dict[str, Any]:
        """Give the arrays of one step. Reference cells get the queries' noise."""
        (first, second), rows, progress = batch, np.concatenate(batch), self.progress
        x, n = self.x[rows], len(first)
        shared = x[:, : self.n_shared]
        shared[:n] *= 1 + STRENGTH_SPREAD * self.rng.standard_normal((n, 1), dtype=np.float32)
        shared[:n] += self.rng.standard_normal((n, self.n_shared), dtype=np.float32) @ self.noise
        if progress.round == 1:  # no label tells yet what the private columns mean
            x[:, self.n_shared :] = 0
        weights = [self.weights[self.labels[first]], progress.selected_in[second] >= 0]
        memberships = progress.memberships
        return {
            "x": x,
            "n_first": n,
            "offsets": self.offsets[rows],
            "targets": progress.targets[rows],
            "weights": np.concatenate(weights),
            "memberships": None if memberships is None else memberships[rows],
            "adjacency": None if memberships is None else _mutual_neighbours(shared),
        }

    def evaluate(self, module: SCBRIDGEModule) -> tuple[np.ndarray, np.ndarray]:
        """Give the embedding and logits of all training cells."""
        embedding, logits = module.evaluate(self.x)
        return embedding, logits + self.offsets

    def familiar(self, probabilities: np.ndarray) -> np.ndarray:
        """Mark the cells that are not clearly of a type that the reference lacks."""
        familiar = np.ones(len(probabilities), dtype=bool)
        for query, rows in zip(self.data.queries, self.queries, strict=True):
            novelty, _ = query.judge(probabilities[rows])(query.cells.own)
            familiar[rows] = novelty <= _CLEARLY_NOVEL
        return familiar

    def _select(self, familiar: np.ndarray) -> int:
        """Revise the targets, redraw the selection from them, and count the cells new to it."""
        progress = self.progress
        share = _SHARES[min(progress.round, len(_SHARES)) - 1]
        chosen = np.zeros(len(familiar), dtype=bool)
        for query, rows in zip(self.data.queries, self.queries, strict=True):
            given, targets = query.cells.labels, progress.targets[rows]
            targets[:] = revise(query.cells.own, targets, self.anchor[rows], given)
            chosen[rows] = select_per_class(targets, familiar[rows] & (given < 0), share)
        new = chosen & (progress.selected_in < 0)
        progress.selected_in[new] = progress.round
        progress.selected_in[~chosen & (self.labels < 0)] = -1
        return int(new.sum())

    def _stop_reason(self, calls: np.ndarray) -> str:
        if self.progress.round >= self.max_rounds:
            return "reached the last round"
        settled = (calls != self.calls)[self.all_queries].mean() < _SETTLED
        return "the labels settled" if settled and self.progress.round > 2 else ""

    def advance(self, module: SCBRIDGEModule, accuracy: float) -> None:
        """Weigh each cell in the prototypes; at the end of a round, redraw the selection."""
        progress, queries = self.progress, self.all_queries
        progress.epoch += 1
        embedding, logits = self.evaluate(module)
        probabilities, calls = softmax(logits, axis=1), logits.argmax(axis=1)
        familiar = self.familiar(probabilities)
        judged = embedding[queries], logits[queries]
        prototypes = self.labelled_prototypes(embedding)
        reliability = Reliability.fit(prototypes, *judged, self.data.seed)(*judged)
        if progress.memberships is not None:
            if progress.round == 1:
                self.anchor = logits - self.offsets
                progress.targets[self.labels < 0] = probabilities[self.labels < 0]
            stop = self._stop_reason(calls)
            self.close_round(0 if stop else self._select(familiar), accuracy, reliability, stop)
        self.calls = calls
        types = np.where(self.labels >= 0, self.labels, calls)
        progress.memberships = linalg.one_hot(types, logits.shape[1])
        progress.memberships[queries] *= (reliability * familiar[queries])[:, None]
        self.start_prototypes(module, embedding, np.arange(len(calls)) < self.reference.stop)
