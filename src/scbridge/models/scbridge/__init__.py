"""scBridge (Li et al. 2023): learn from the most reliable query cells first."""

from scbridge.models.scbridge._model import SCBRIDGE
from scbridge.models.scbridge._module import SCBRIDGEModule
from scbridge.models.scbridge._training_plan import SCBRIDGETrainingPlan

__all__ = ["SCBRIDGE", "SCBRIDGEModule", "SCBRIDGETrainingPlan"]
