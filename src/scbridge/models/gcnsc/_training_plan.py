"""The Lightning side of training: one step in each epoch, on one or many processes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scvi.train import TrainingPlan
from torch import Tensor
from torch.utils.data import DataLoader

from scbridge._align.linalg import TINY
from scbridge.models.gcnsc._anchors import Targets
from scbridge.models.gcnsc._graph import Neighbourhood
from scbridge.models.gcnsc._module import GCNSCModule, graph_tensors


@dataclass
class Task:
    """All that one network trains on."""

    graph: Neighbourhood
    start: np.ndarray
    targets: Targets

    def tensors(self, rows: np.ndarray, share: float, device: torch.device) -> dict[str, Tensor]:
        """Give a batch's entry for `rows`, which are this `share` of the anchored cells."""
        targets = self.targets[rows]
        weights = targets.weights / (share * self.targets.weights.sum() + TINY)
        arrays = vars(targets) | {"start": self.start[rows], "weights": weights}
        return graph_tensors(self.graph[rows], device) | {
            name: torch.as_tensor(values, dtype=torch.float32, device=device)
            for name, values in arrays.items()
        }


class GCNSCTrainingPlan(TrainingPlan):
    """Trains a `GCNSCModule` on the anchored cells.

    Parameters
    ----------
    module
        The networks.
    tasks
        Under ``"places"`` and ``"types"``, what each query's network trains on.
    batch_size
        How many anchored cells of each query a step draws. None takes them all.
    seed
        Fixes those draws.
    lr, weight_decay, eps
        Adam's settings.
    """

    def __init__(
        self,
        module: GCNSCModule,
        tasks: dict[str, list[Task]],
        batch_size: int | None,
        seed: int,
        *,
        lr: float,
        weight_decay: float,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(module, optimizer="Adam", lr=lr, weight_decay=weight_decay, eps=eps)
        self.tasks, self.batch_size, self.seed = tasks, batch_size, seed
        #: Each loss in each epoch.
        self.records: list[dict[str, float]] = []
        self._batch: dict[str, list[dict[str, Tensor]]] = {}

    @property
    def status(self) -> str:
        """What the progress bar shows."""
        if not self.records:
            return ""
        return "anchor loss {anchor_loss:.3g}, label loss {label_loss:.3g}".format(
            **self.records[-1]
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Use the fused Adam, which is many times faster on wide layers."""
        return torch.optim.Adam(
            self.module.parameters(),
            lr=self.lr,
            eps=self.eps,
            weight_decay=self.weight_decay,
            fused=True,
        )

    def train_dataloader(self) -> DataLoader:
        """Give the one step of an epoch; `training_step` draws its cells."""
        return DataLoader([0])  # type: ignore[arg-type]

    def _draw(self, task: Task) -> dict[str, Tensor]:
        """Give this rank's cells, weighted so that the ranks' gradients average to the whole's."""
        rows = anchored = np.flatnonzero(task.targets.weights > 0)
        if self.batch_size is not None:
            rng = np.random.default_rng([self.seed, self.current_epoch])
            rows = rng.permutation(anchored)[: self.batch_size]
        n_ranks = self.trainer.world_size
        share = len(rows) / max(len(anchored), 1) / n_ranks
        return task.tensors(rows[self.global_rank :: n_ranks], share, self.device)

    def training_step(self, batch: Tensor, batch_idx: int) -> Tensor:
        """Compute and record the losses."""
        if self.batch_size is not None or not self._batch:
            self._batch = {name: list(map(self._draw, part)) for name, part in self.tasks.items()}
        *_, output = self.module(self._batch)
        losses = {
            name: float(self.trainer.strategy.reduce(value.detach().clone()))
            for name, value in {"train_loss": output.loss, **output.extra_metrics}.items()
        }
        self.records.append(losses)
        self.log_dict(
            losses, logger=self.trainer.logger is not None, rank_zero_only=True, batch_size=1
        )
        return output.loss

    def on_train_end(self) -> None:
        """Free the training data, which the trainer would otherwise keep alive."""
        self.tasks, self._batch = {}, {}

    def get_extra_state(self) -> dict[str, Any]:
        """Ride along with the weights, which is all that a forked process sends back."""
        return {"records": self.records}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Undo `get_extra_state`."""
        self.records = state["records"]
