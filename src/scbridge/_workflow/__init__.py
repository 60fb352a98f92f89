"""What the commands do, from the user's files to a folder of results."""

from scbridge._workflow.commands import predict, report, run
from scbridge._workflow.demo import demo
from scbridge._workflow.settings import Settings

__all__ = ["Settings", "demo", "predict", "report", "run"]
