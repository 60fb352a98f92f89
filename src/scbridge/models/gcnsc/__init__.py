"""GCN-SC (Gao et al. 2023): move a query toward its anchors with a graph network."""

from scbridge.models.gcnsc._model import GCNSC
from scbridge.models.gcnsc._module import GCNSCModule
from scbridge.models.gcnsc._training_plan import GCNSCTrainingPlan

__all__ = ["GCNSC", "GCNSCModule", "GCNSCTrainingPlan"]
