"""What the two recipes have in common: the cross-entropy, and the rounds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from scbridge._linalg import TINY
from scbridge.base._plan import Progress, Schedule

STOPPED_EARLY = "the trainer stopped early"


def weighted_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Average the cross-entropy against cells × types `targets`, weighting cells (Eq. 1)."""
    return (functional.cross_entropy(logits, targets, reduction="none") * weights).sum() / (
        weights.sum() + TINY
    )


@dataclass(kw_only=True)
class RoundsProgress(Progress):
    """The state of the rounds. Its arrays have a row for each cell that can be trained on."""

    #: The round that selected each cell: 0 if its label was given, -1 if none has.
    selected_in: np.ndarray
    round: int = 1
    #: The epochs that the current round has run.
    epochs: int = 0
    #: One row for each finished round.
    table: list[dict[str, Any]] = field(default_factory=list)

    def close_round(
        self, accuracy: float, reliability: np.ndarray, n_new: int, share: float, stop: str
    ) -> None:
        """Record a finished round, and stop if there is a reason to."""
        self.table.append(
            {
                "round": self.round,
                "epochs": self.epochs,
                "labelled_accuracy": accuracy,
                "mean_reliability": float(reliability.mean()),
                "newly_selected": n_new,
                "share_selected": share,
                "stop_reason": stop,
            }
        )
        self.stopped = bool(stop)
        if not stop:
            self.round, self.epochs = self.round + 1, 0


class Rounds(Schedule):
    """A schedule of rounds. In its progress, the queries' cells are the `query_rows`."""

    progress: RoundsProgress
    query_rows: Any = slice(None)

    @property
    def share_selected(self) -> float:
        """The share of query cells in the labelled set."""
        return float((self.progress.selected_in[self.query_rows] >= 0).mean())

    @property
    def status(self) -> str:
        """What the progress bar shows."""
        return f"round {self.progress.round}, {self.share_selected:.0%} of cells selected"

    @property
    def marks(self) -> dict[str, float]:
        """The round."""
        return {"round": self.progress.round}
