"""What the commands do, from the user's files to a folder of results."""

from scbridge.cli._steps.commands import fit_reference, predict, report, run
from scbridge.cli._steps.demo import demo
from scbridge.cli._steps.rename import rename

__all__ = ["demo", "fit_reference", "predict", "rename", "report", "run"]
