"""Plots of the results in a MuData.

Every plot takes these keywords, the last three as in scanpy:

``key``
    The prefix of the results, such as ``"gcnsc"``. Needed only if the MuData has several.
``show``
    Whether to show the figure; by default ``scanpy.settings.autoshow``. A plot that is not shown
    returns its axes, or a list of them if it has several panels.
``save``
    True, or a suffix such as ``"_pbmc.png"``, to write the figure to ``scanpy.settings.figdir``.
    It has at least 300 dpi, and the text of a PDF or an SVG file can be edited.
``ax``
    Axes to draw on, one for each panel.
"""

from scbridge.pl._colors import palette
from scbridge.pl._composition import confusion, proportions
from scbridge.pl._evidence import explain
from scbridge.pl._findings import compare_proportions, differential_peaks, links
from scbridge.pl._markers import markers
from scbridge.pl._training import reliability, rounds
from scbridge.pl._umap import umap

__all__ = [
    "compare_proportions",
    "confusion",
    "differential_peaks",
    "explain",
    "links",
    "markers",
    "palette",
    "proportions",
    "reliability",
    "rounds",
    "umap",
]
