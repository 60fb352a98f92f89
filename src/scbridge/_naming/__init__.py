"""The namer: from a query's cells and a reference's types to one distribution for each cell.

It works on plain arrays, and runs only while a model trains. `pipeline` shows the whole method.
"""

from scbridge._naming.pipeline import Named, name_cells
from scbridge._naming.settings import NamingSettings

__all__ = ["Named", "NamingSettings", "name_cells"]
