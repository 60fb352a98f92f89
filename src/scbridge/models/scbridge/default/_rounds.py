"""The default recipe's rounds: select the reliable cells, and learn from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scbridge.models.scbridge._shared import Rounds, RoundsProgress
from scbridge.models.scbridge.default._module import DefaultModule
from scbridge.models.scbridge.default._sides import Anchors, Learner


def select_per_class(
    reliability: np.ndarray, calls: np.ndarray, eligible: np.ndarray, share: float
) -> np.ndarray:
    """Mark the most reliable `share` of each type's `eligible` cells, so that none takes over."""
    by_type, selected = pd.Series(reliability[eligible]).groupby(calls[eligible]), eligible.copy()
    ranks = by_type.rank(method="first", ascending=False)
    selected[eligible] = ranks <= np.ceil(share * by_type.transform("size"))
    return selected


@dataclass(kw_only=True)
class DefaultProgress(RoundsProgress):
    """The state of the rounds, with a row for each cell of each query."""

    reliability: np.ndarray
    #: How many cells the current round added to the selection.
    n_new: int = 0


class DefaultRounds(Rounds):
    """A fixed number of epochs, shared out evenly among the rounds."""

    progress: DefaultProgress

    def __init__(
        self,
        module: DefaultModule,
        learners: list[Learner],
        anchors: Anchors,
        n_epochs: int,
        seed: int,
    ) -> None:
        self.module, self.learners, self.anchors, self.seed = module, learners, anchors, seed
        self.recipe = module.recipe
        self.max_epochs, self.n_rounds = n_epochs, min(self.recipe.max_rounds, n_epochs)
        given = np.concatenate([learner.query.counts.labels for learner in learners]) >= 0
        self.progress = DefaultProgress(
            selected_in=np.where(given, 0, -1),
            reliability=np.ones(len(given), dtype=np.float32),
        )
        self._start_round()

    def measure(self, query: int) -> tuple[np.ndarray, np.ndarray]:
        """Fit a query's reliability to its cells' embedding and scores, and give those."""
        found = self.module.infer({"features": self.learners[query].by_cell["features"]}, query)
        measured = found["embedding"], found["scores"]
        self.module.reliabilities[query].fit(self.anchors.prototypes, *measured, self.seed)
        return measured

    def _start_round(self) -> None:
        """Measure each cell's reliability under its network, and redraw the selection."""
        progress, recipe = self.progress, self.recipe
        share = np.linspace(1, recipe.first_share, self.n_rounds)[-progress.round]
        progress.n_new = 0
        for i, learner in enumerate(self.learners):
            query, targets = learner.query, learner.query.probabilities
            reliability = self.module.reliabilities[i](*self.measure(i)) * targets.max(axis=1)
            progress.reliability[learner.rows] = reliability * query.familiar
            selected_in, unlabelled = progress.selected_in[learner.rows], query.counts.labels < 0
            chosen = select_per_class(
                reliability, targets.argmax(axis=1), query.familiar & unlabelled, share
            )
            new = chosen & (selected_in < 0)
            selected_in[new], selected_in[~chosen & unlabelled] = progress.round, -1
            progress.n_new += int(new.sum())

    def batches(self, epoch: int, rank: int, n_ranks: int) -> list[Any]:
        """Draw a fixed number of batches, whatever the number of cells. The ranks share each."""
        shape = self.recipe.steps_per_epoch, max(2, self.recipe.batch_size // n_ranks)
        drawn = []
        for learner in self.learners:
            rng = np.random.default_rng([self.seed, epoch, rank])
            rows = learner.draw(shape, rng)
            types = learner.query.probabilities.argmax(axis=1)[rows[:, : shape[1]]]
            anchors = self.anchors.draw(types, rng)
            drawn.append(zip(rows, anchors, strict=True))
        return list(zip(*drawn, strict=True))

    def tensors(self, batch: Any) -> list[dict[str, Any]]:
        """Give each query's cells, beside reference cells of the same types."""
        return [
            {name: values[rows] for name, values in learner.by_cell.items()}
            | {
                "selected": self.progress.selected_in[learner.rows][rows] >= 0,
                "anchors": self.anchors.embedding[drawn],
            }
            for learner, (rows, drawn) in zip(self.learners, batch, strict=True)
        ]

    def learning_rate_factor(self, epochs: float) -> float:
        """Fall to zero over the whole of training, so that it ends with a settled network."""
        return 1 - epochs / self.max_epochs

    def close_round(self, accuracy: float, stop: str) -> None:
        """Record the current round."""
        progress = self.progress
        progress.close_round(
            accuracy, progress.reliability, progress.n_new, self.share_selected, stop
        )

    def advance(self, epoch: int, means: dict[str, float]) -> None:
        """Start the next round, once this one has had its share of the epochs."""
        self.progress.epochs += 1
        if (epoch + 1) * self.n_rounds >= self.progress.round * self.max_epochs:
            is_last = self.progress.round == self.n_rounds
            self.close_round(means["accuracy"], "reached the last round" if is_last else "")
            if not is_last:
                self._start_round()
