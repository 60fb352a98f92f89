"""scBridge (Li et al. 2023): learn from the most reliable query cells first."""

from scbridge._naming import NamingSettings
from scbridge.models.scbridge._model import SCBRIDGE
from scbridge.models.scbridge.default import DefaultRecipe
from scbridge.models.scbridge.paper import PaperRecipe

__all__ = ["SCBRIDGE", "DefaultRecipe", "NamingSettings", "PaperRecipe"]
