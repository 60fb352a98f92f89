"""The Lightning side of training: all rounds in one fit, on one or many processes."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from scvi.train import TrainingPlan
from torch import Tensor
from torch.utils.data import DataLoader

from scbridge.base._saving import pack, unpack
from scbridge.models.scbridge._module import SCBRIDGEModule
from scbridge.models.scbridge._rounds import Progress, Rounds


class SCBRIDGETrainingPlan(TrainingPlan):
    """Trains an `SCBRIDGEModule` through a recipe's rounds.

    Parameters
    ----------
    module
        The network.
    rounds
        The recipe's schedule.
    lr, weight_decay, eps
        AdamW's settings.
    alignment_weight, structure_weight
        The weights of those losses beside the cross-entropy.
    """

    def __init__(
        self,
        module: SCBRIDGEModule,
        rounds: Rounds,
        *,
        lr: float,
        alignment_weight: float,
        structure_weight: float,
        weight_decay: float = 1e-2,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(
            module,
            optimizer="AdamW",
            lr=lr,
            weight_decay=weight_decay,
            eps=eps,
            alignment_weight=alignment_weight,
            structure_weight=structure_weight,
        )
        self.rounds = rounds
        #: The mean of each loss in each epoch.
        self.records: list[dict[str, float]] = []
        self._steps: dict[str, list[Tensor]] = defaultdict(list)

    @property
    def status(self) -> str:
        """What the progress bar shows."""
        rounds = self.rounds
        return f"round {rounds.progress.round}, {rounds.share_selected:.0%} of cells selected"

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Use the fused AdamW, which is many times faster on a wide first layer."""
        weights = [p for p in self.module.parameters() if p.requires_grad]
        return torch.optim.AdamW(
            weights, lr=self.lr, eps=self.eps, weight_decay=self.weight_decay, fused=True
        )

    def train_dataloader(self) -> DataLoader:
        """Give this rank's batches for the coming epoch."""
        rng = np.random.default_rng([self.rounds.data.seed, self.current_epoch, self.global_rank])
        batches = self.rounds.batches(rng, self.global_rank, self.trainer.world_size)
        return DataLoader(batches, batch_size=None, collate_fn=self.rounds.tensors)  # type: ignore[arg-type]

    def transfer_batch_to_device(
        self, batch: dict[str, Any], device: torch.device, dataloader_idx: int
    ) -> dict[str, Any]:
        """Turn the batch's arrays into tensors on the device."""
        return {
            k: torch.as_tensor(v, dtype=torch.float32, device=device)
            if isinstance(v, np.ndarray)
            else v
            for k, v in batch.items()
        }

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor:
        """Compute the losses of one batch."""
        factor = self.rounds.learning_rate_factor(batch_idx / self.trainer.num_training_batches)
        self.trainer.optimizers[0].param_groups[0]["lr"] = self.lr * factor
        inferred = self.module.inference(batch["x"], batch["n_first"])
        output = self.module.loss(
            batch, inferred, self.module.generative(**inferred), **self.loss_kwargs
        )
        for name, value in {"train_loss": output.loss, **output.extra_metrics}.items():
            self._steps[name].append(value.detach())
        return output.loss

    def on_train_epoch_end(self) -> None:
        """Let the first rank decide what comes next, and send its choice and weights to all."""
        strategy, rounds = self.trainer.strategy, self.rounds
        means = {
            name: float(strategy.reduce(torch.stack(values).mean()))
            for name, values in self._steps.items()
        }
        self._steps.clear()
        self.records.append({"round": rounds.progress.round, **means})
        self.log_dict(means, logger=self.trainer.logger is not None, rank_zero_only=True)
        if self.trainer.is_global_zero:
            rounds.advance(self.module, means["accuracy"])
        if self.trainer.world_size > 1:
            weights = {name: tensor.cpu() for name, tensor in self.module.state_dict().items()}
            rounds.progress, weights = strategy.broadcast((rounds.progress, weights))
            self.module.load_state_dict(weights)
        if rounds.progress.fresh_weights:
            self.trainer.optimizers[0].state.clear()
        self.trainer.should_stop |= rounds.progress.stopped

    def get_extra_state(self) -> dict[str, Any]:
        """Ride along with the weights, which is all that a forked process sends back."""
        return pack({"progress": self.rounds.progress, "records": self.records})

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Undo `get_extra_state`."""
        state = unpack(state, [Progress])
        self.rounds.progress, self.records = state["progress"], state["records"]
