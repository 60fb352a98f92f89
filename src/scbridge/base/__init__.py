"""What both models share: one model class, and the functions that it calls."""

from scbridge.base._model import TransferModel
from scbridge.base._module import TransferModule
from scbridge.base._plan import Plan, Progress, Schedule
from scbridge.base._recipe import Recipe, Trained, TrainingData
from scbridge.base._trainer import Runner

__all__ = [
    "Plan",
    "Progress",
    "Recipe",
    "Runner",
    "Schedule",
    "Trained",
    "TrainingData",
    "TransferModel",
    "TransferModule",
]
