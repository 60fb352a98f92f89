"""What both models share: registration, preparation, results and saving."""

from scbridge.base._model import TransferModel
from scbridge.base._prediction import Inference
from scbridge.base._preparation import TrainingData
from scbridge.base._trainer import Runner

__all__ = ["Inference", "Runner", "TrainingData", "TransferModel"]
