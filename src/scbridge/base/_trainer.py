"""Running a training plan with Lightning."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch import Trainer as LightningTrainer
from scvi.model._utils import parse_device_args
from scvi.train import Trainer
from tqdm.auto import tqdm

from scbridge._checks import InputError


class _Progress(Callback):
    """A bar that counts epochs, and shows the plan's `status`."""

    def __init__(self, total: int | None) -> None:
        self.total = total

    def on_train_start(self, trainer: LightningTrainer, plan: LightningModule) -> None:
        self.bar = tqdm(
            total=self.total, desc="Training", unit="epoch", disable=not trainer.is_global_zero
        )

    def on_train_epoch_start(self, trainer: LightningTrainer, plan: LightningModule) -> None:
        self.bar.update(trainer.current_epoch - self.bar.n)
        self.bar.set_postfix_str(str(plan.status))

    def on_train_end(self, trainer: LightningTrainer, plan: LightningModule) -> None:
        self.bar.total = self.bar.n = trainer.current_epoch
        self.bar.set_postfix_str(str(plan.status))
        self.bar.close()


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's notes on hardware and data loaders, which do not apply to our batches."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            for text in (
                ".*does not have many workers",
                ".*validation_step",
                ".*LeafSpec",
                ".*in eval mode",
                ".*number of training batches",
                "early_stopping was",
            ):
                warnings.filterwarnings("ignore", text)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Keep Ctrl-C as it was. Lightning turns it into an exit, and ignores it from then on."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise error.__context__ from None


@dataclass
class Runner:
    """The user's choices for training, and the means to run a plan under them.

    A plan supplies its own `train_dataloader`, sharded by rank, and a `status` for the bar.
    """

    accelerator: str
    devices: int | list[int] | str
    batch_size: int | None
    plan_kwargs: dict[str, Any]
    trainer_kwargs: dict[str, Any]
    trainer: Trainer | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for name in ("early_stopping", "enable_checkpointing"):
            if self.trainer_kwargs.get(name):
                raise InputError(
                    f"`{name}` needs a validation loss, and a query has no labels to give one. "
                    "Leave it out: training stops by itself, and `save` writes the model."
                )
        if self.batch_size is not None and self.batch_size < 2:
            raise InputError(f"`batch_size` is {self.batch_size}; it must be at least 2.")

    def fit(
        self, plan: LightningModule, max_epochs: int, *, usual_epochs: int | None = None
    ) -> None:
        """Train until the plan stops or `max_epochs` have run; the bar expects `usual_epochs`."""
        accelerator, devices, device = parse_device_args(self.accelerator, self.devices, "torch")
        options = {"logger": False, "benchmark": False, **self.trainer_kwargs}
        options["max_epochs"] = options.get("max_epochs") or max_epochs
        options["callbacks"] = list(options.get("callbacks") or [])
        if options.pop("enable_progress_bar", True):
            options["callbacks"].append(_Progress(usual_epochs))
        with _quiet_lightning(), _interruptible():
            self.trainer = Trainer(
                accelerator=accelerator,
                devices=devices,
                enable_progress_bar=False,
                reload_dataloaders_every_n_epochs=1,
                use_distributed_sampler=False,
                **options,
            )
            self.trainer.fit(plan)
        is_distributed = self.trainer.world_size > 1
        plan.to(self.trainer.strategy.root_device if is_distributed else device).eval()


def history_tables(records: list[dict[str, float]]) -> dict[str, pd.DataFrame]:
    """Arrange one record for each epoch as scvi-tools arranges `model.history`."""
    table = pd.DataFrame(records).rename_axis("epoch")
    return {str(name): table[[name]] for name in table}
