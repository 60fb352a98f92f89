"""Running a training plan with Lightning."""

import inspect
import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import scvi
import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch import Trainer as LightningTrainer
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from scvi.train import Trainer
from tqdm.auto import tqdm

from scbridge._checks import InputError, at_least
from scbridge.base._keywords import is_habit, refuse
from scbridge.base._plan import Plan


class _Progress(Callback):
    """A bar that counts epochs, and shows the schedule's `status`."""

    def __init__(self, plan: Plan) -> None:
        self.schedule = plan.schedule

    def on_train_start(self, trainer: LightningTrainer, plan: LightningModule) -> None:
        total = trainer.max_epochs if self.schedule.runs_all_epochs else None
        self.bar = tqdm(
            total=total, desc="Training", unit="epoch", disable=not trainer.is_global_zero
        )

    def on_train_epoch_start(self, trainer: LightningTrainer, plan: LightningModule) -> None:
        self.bar.update(trainer.current_epoch - self.bar.n)
        self.bar.set_postfix_str(self.schedule.status)

    def on_train_end(self, trainer: LightningTrainer, plan: LightningModule) -> None:
        self.bar.total = self.bar.n = trainer.current_epoch
        self.bar.set_postfix_str(self.schedule.status)
        self.bar.close()


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's notes on hardware, and two warnings that no user could act on."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            # scvi-tools says this under DDP even when early stopping is off.
            warnings.filterwarnings("ignore", "early_stopping was automatically", UserWarning)
            # Lightning calls something that PyTorch has deprecated.
            warnings.filterwarnings("ignore", ".*LeafSpec", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _interruptible(trainer: Trainer) -> Iterator[None]:
    """Keep Ctrl-C as it was, and let SIGTERM end the process with the usual status.

    Lightning turns Ctrl-C into an exit and ignores it from then on. On SIGTERM it exits with 0.
    """
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
        if trainer.received_sigterm:  # it came after Lightning's last check
            raise SIGTERMException
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise error.__context__ from None


def _check_devices(accelerator: str, devices: int | list[int] | str) -> None:
    """Let Lightning refuse hardware before the long work."""
    try:
        with _quiet_lightning():
            plugins: list[Any] = [LightningEnvironment()]
            LightningTrainer(
                accelerator=accelerator, devices=devices, plugins=plugins, logger=False
            )
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot train with accelerator={accelerator!r} and devices={devices!r} ({error}). "
            "Leave both out to use one GPU if there is one, or else the CPU."
        ) from error


def _trainer_keywords() -> set[str]:
    names = {
        name for cls in (Trainer, LightningTrainer) for name in inspect.signature(cls).parameters
    }
    return {name for name in names if not is_habit(name)}


class Runner:
    """The user's choices for training, and the means to run a plan under them."""

    def __init__(
        self,
        accelerator: str = "cpu",
        devices: int | list[int] | str = "auto",
        max_epochs: int | None = None,
        **options: Any,
    ) -> None:
        allowed = _trainer_keywords() | (
            {"learning_rate_monitor"} if options.get("logger") else set()
        )
        refuse(options, "train", allowed)
        if options.get("precision") not in (None, 32, "32", "32-true"):
            raise InputError(
                f"`precision` is {options['precision']!r}, but a model is stored and applied in "
                "32 bits, and is small enough to train in them. Leave it out."
            )
        if accelerator == "auto":  # as in scvi-tools, Apple's GPU is used only on request
            accelerator = "cuda" if torch.cuda.is_available() else "cpu"
        if devices == "auto" or (accelerator == "cpu" and str(devices) == "-1"):
            devices = 1  # one process uses all the cores
        _check_devices(accelerator, devices)
        #: The number of epochs that the user asked for, if any.
        self.max_epochs = None if max_epochs is None else at_least(max_epochs, 1, "max_epochs")
        self._options: dict[str, Any] = {
            "logger": False,
            "benchmark": False,
            "log_every_n_steps": 1,
        }
        self._options |= {name: value for name, value in options.items() if name in allowed}
        self._options |= {"accelerator": accelerator, "devices": devices}
        is_single = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
        is_alone = options.get("strategy", "auto") == "auto" and options.get("num_nodes", 1) == 1
        if is_single and is_alone and not options.get("plugins"):
            # One process is not a cluster job, even inside an allocation of several tasks.
            self._options["plugins"] = [LightningEnvironment()]
        #: Whether to show no progress bars.
        self.quiet = not self._options.pop("enable_progress_bar", True)
        self.trainer: Trainer | None = None
        self.history: dict[str, list[float]] = {}

    def fit(self, plan: Plan) -> None:
        """Train until the plan's schedule is done, and leave its module on the CPU."""
        options: dict[str, Any] = dict(self._options)
        options["callbacks"] = list(options.get("callbacks") or [])
        if not self.quiet:
            options["callbacks"].append(_Progress(plan))
        if SLURMEnvironment.detect():  # Lightning resumes from any job's checkpoint in this folder
            root = options.get("default_root_dir") or scvi.settings.logging_dir
            options["default_root_dir"] = Path(root) / f"scbridge-{uuid4().hex}"
        with _quiet_lightning():
            self.trainer = Trainer(
                max_epochs=self.max_epochs or plan.schedule.max_epochs,
                enable_progress_bar=False,
                reload_dataloaders_every_n_epochs=1,
                use_distributed_sampler=False,
                **options,
            )
            with _interruptible(self.trainer):
                self.trainer.fit(plan.train())
        self.history = dict(plan.history)
        plan.cpu().eval()
