"""The interpreter of formats 1 and 2, which stored a model as named arrays and general steps.

Applying operators and the functions of `steps` to the inputs computes nothing yet. `Cells` then
evaluates any step. A `Predictor` holds every number that its outputs depend on.
"""

from scbridge._saved.interpreter import steps
from scbridge._saved.interpreter.cells import Cells
from scbridge._saved.interpreter.predictor import Predictor
from scbridge._saved.interpreter.steps import Step

__all__ = ["Cells", "Predictor", "Step", "steps"]
