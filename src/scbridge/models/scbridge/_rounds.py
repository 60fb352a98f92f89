"""What the two recipes' rounds have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch

from scbridge._align.linalg import one_hot, weighted_means
from scbridge.base import TrainingData
from scbridge.models.scbridge._module import SCBRIDGEModule

Batch = tuple[np.ndarray, np.ndarray]


@dataclass
class Progress:
    """All that is decided between epochs. One rank decides it, and sends it to the others.

    Arrays have a row for each training cell: the reference's, then each query's.
    """

    #: Cells × types targets, and the round that selected each cell: 0 if given, -1 if none has.
    targets: np.ndarray
    selected_in: np.ndarray
    #: Cells × types weights in the prototypes; None during a warm-up.
    memberships: np.ndarray | None = None
    round: int = 1
    epoch: int = 0
    fresh_weights: bool = False
    stopped: bool = False
    #: One row for each finished round.
    table: list[dict[str, Any]] = field(default_factory=list)


class Rounds(ABC):
    """A recipe's schedule: the batches of each epoch, and what changes between epochs."""

    #: AdamW's settings, and the weights of the losses.
    plan_defaults: ClassVar[dict[str, float]]
    usual_epochs: int | None = None
    max_epochs: int

    def __init__(self, data: TrainingData, max_rounds: int, batch_size: int) -> None:
        self.data, self.max_rounds, self.batch_size = data, max_rounds, batch_size
        sides = [data.reference.cells, *(query.cells for query in data.queries)]
        ends = np.cumsum([len(side) for side in sides])
        self.reference, *self.queries = (
            slice(end - len(side), end) for side, end in zip(sides, ends, strict=True)
        )
        self.all_queries = slice(self.reference.stop, ends[-1])
        self.labels = np.concatenate([side.labels for side in sides])
        self.progress = Progress(
            one_hot(self.labels, data.n_classes), np.where(self.labels >= 0, 0, -1)
        )

    @property
    def share_selected(self) -> float:
        """The share of query cells in the labelled set."""
        return float((self.progress.selected_in[self.all_queries] >= 0).mean())

    @abstractmethod
    def batches(self, rng: np.random.Generator, rank: int, n_ranks: int) -> list[Batch]:
        """Give this rank's rows for both parts of each step; all ranks get equally many steps."""

    @abstractmethod
    def tensors(self, batch: Batch) -> dict[str, Any]:
        """Give the arrays of one step, as `SCBRIDGEModule` describes them."""

    @abstractmethod
    def evaluate(self, module: SCBRIDGEModule) -> tuple[np.ndarray, np.ndarray]:
        """Give the embedding and logits of all training cells."""

    @abstractmethod
    def advance(self, module: SCBRIDGEModule, accuracy: float) -> None:
        """Update `progress` after an epoch that had this `accuracy` on the labelled cells."""

    def learning_rate_factor(self, fraction: float) -> float:
        """Give the share of the full learning rate, a `fraction` of the way through an epoch."""
        return 1.0

    def labelled_prototypes(self, embedding: np.ndarray) -> np.ndarray:
        """Give each type's mean embedding over the labelled set (Eq. 2)."""
        labelled = self.progress.selected_in >= 0
        return weighted_means(embedding[labelled], self.progress.targets[labelled])

    def start_prototypes(
        self, module: SCBRIDGEModule, embedding: np.ndarray, first: np.ndarray
    ) -> None:
        """Start both sets of prototypes from all cells; `first` marks the labelled side."""
        memberships = self.progress.memberships
        assert memberships is not None
        for buffer, rows in (
            (module.labelled_prototypes, first),
            (module.query_prototypes, ~first),
        ):
            buffer.copy_(torch.from_numpy(weighted_means(embedding[rows], memberships[rows])))

    def close_round(self, n_new: int, accuracy: float, reliability: np.ndarray, stop: str) -> None:
        """Record a finished round, and stop if there is a reason to."""
        progress = self.progress
        progress.table.append(
            {
                "round": progress.round,
                "epochs": progress.epoch,
                "labelled_accuracy": accuracy,
                "mean_reliability": float(reliability.mean()),
                "newly_selected": n_new,
                "share_selected": self.share_selected,
                "stop_reason": stop,
            }
        )
        progress.stopped = bool(stop)
        if not stop:
            progress.round, progress.epoch = progress.round + 1, 0
