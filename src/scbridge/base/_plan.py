"""The Lightning side of training: a recipe's whole schedule in one fit, on any device."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scvi.module.base import BaseModuleClass
from scvi.train import TrainingPlan
from torch import Tensor

from scbridge._saved.plain import to_arrays, to_tensors


@dataclass
class Progress:
    """All that a schedule decides between epochs. One rank decides it, and tells the others."""

    stopped: bool = False
    #: Whether the weights were drawn afresh, so that the optimiser must forget them.
    fresh_weights: bool = False


class Schedule(ABC):
    """The batches of each epoch, and what changes between epochs."""

    progress: Progress
    #: The most epochs that it may take, and whether it always takes that many.
    max_epochs: int
    runs_all_epochs = True

    @abstractmethod
    def batches(self, epoch: int, rank: int, n_ranks: int) -> list[Any]:
        """Describe this rank's batches. All ranks get equally many."""

    @abstractmethod
    def tensors(self, batch: Any) -> Any:
        """Give one batch as the module's `forward` takes it; arrays become tensors."""

    def advance(self, epoch: int, means: dict[str, float]) -> None:  # noqa: B027
        """Update `progress` after an epoch, given the mean of each of its metrics."""

    def learning_rate_factor(self, epochs: float) -> float:
        """Give the share of the full learning rate after so many `epochs`."""
        return 1.0

    @property
    def status(self) -> str:
        """What the progress bar shows."""
        return ""

    @property
    def marks(self) -> dict[str, float]:
        """What the history notes of the current epoch, beside its losses."""
        return {}


@dataclass
class _Batches:
    schedule: Schedule
    batches: list[Any]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        return map(self.schedule.tensors, self.batches)


def as_tensors(batch: Any, device: torch.device) -> Any:
    """Turn the arrays in nested lists and dictionaries into float32 tensors on a device."""
    if isinstance(batch, np.ndarray | Tensor):
        return torch.as_tensor(batch, dtype=torch.float32, device=device)
    if isinstance(batch, Mapping):
        return {name: as_tensors(value, device) for name, value in batch.items()}
    return [as_tensors(value, device) for value in batch] if isinstance(batch, list) else batch


class Plan(TrainingPlan):
    """Trains a module's networks through a schedule."""

    validation_step = None  # a query has no labels to validate on

    def __init__(
        self, module: BaseModuleClass, schedule: Schedule, optimizer: str, **settings: float
    ) -> None:
        super().__init__(module, optimizer=optimizer, **settings)
        self.schedule = schedule
        #: The mean of each loss in each epoch.
        self.history: dict[str, list[float]] = defaultdict(list)
        self._steps: dict[str, list[Tensor]] = defaultdict(list)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Use the fused optimiser, which is many times faster on a wide layer."""
        return getattr(torch.optim, self.optimizer_name)(
            self.module.networks.parameters(),
            lr=self.lr,
            eps=self.eps,
            weight_decay=self.weight_decay,
            fused=True,
        )

    def train_dataloader(self) -> _Batches:
        """Give this rank's batches for the coming epoch."""
        batches = self.schedule.batches(
            self.current_epoch, self.global_rank, self.trainer.world_size
        )
        return _Batches(self.schedule, batches)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """Turn the batch's arrays into tensors on the device."""
        return as_tensors(batch, device)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Compute the losses of one batch."""
        epochs = self.current_epoch + batch_idx / self.trainer.num_training_batches
        factor = self.schedule.learning_rate_factor(epochs)
        self.trainer.optimizers[0].param_groups[0]["lr"] = self.lr * factor
        output = self.module(batch)[-1]
        for name, value in {"train_loss": output.loss, **output.extra_metrics}.items():
            self._steps[name].append(value.detach())
        return output.loss

    def on_train_epoch_end(self) -> None:
        """Let the first rank decide what comes next, and send its choice and weights to all."""
        strategy, schedule = self.trainer.strategy, self.schedule
        means = {k: float(strategy.reduce(torch.stack(v).mean())) for k, v in self._steps.items()}
        self._steps.clear()
        for name, value in (schedule.marks | means).items():
            self.history[name].append(value)
        self.log_dict(means, logger=self.trainer.logger is not None, rank_zero_only=True)
        if self.trainer.is_global_zero:
            schedule.advance(self.current_epoch, means)
        if self.trainer.world_size > 1:
            weights = {
                name: tensor.cpu() for name, tensor in self.module.networks.state_dict().items()
            }
            schedule.progress, weights = strategy.broadcast((schedule.progress, weights))
            self.module.networks.load_state_dict(weights)
        if schedule.progress.fresh_weights:
            self.trainer.optimizers[0].state.clear()
        self.trainer.should_stop |= schedule.progress.stopped

    def get_extra_state(self) -> dict[str, Any]:
        """Ride along with the weights, which is all that a forked process sends back."""
        return to_tensors({"progress": vars(self.schedule.progress), "history": self.history})

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Undo `get_extra_state`."""
        state = to_arrays(state)
        self.schedule.progress = replace(self.schedule.progress, **state["progress"])
        self.history = state["history"]
