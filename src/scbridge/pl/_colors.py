"""One colour for each cell type, the same in every plot."""

from collections.abc import Iterable
from itertools import cycle

from matplotlib.colors import rgb_to_hsv, to_hex, to_rgb
from scanpy.plotting import palettes

from scbridge._keys import STATUSES, UNKNOWN
from scbridge._results import Data, Results, in_order

GREY = "#a6abb3"
#: Unlike the first colours of the types, which stand beside them.
REFERENCE_COLOR = "#1d2b45"
QUERY_COLORS = ("#62c3d6", "#f2c14e", "#e88ba8", "#9ccc65", "#b39ddb", "#c9a27e")
STATUS_COLORS = dict(zip(STATUSES, ("#24796c", "#e9b13c", GREY, "#8a5fbf"), strict=True))


def _is_vivid(color: str) -> bool:
    """Tell whether a colour stands out from both the page and the grey of unknown cells."""
    red, green, blue = rgb = to_rgb(color)
    _, saturation, value = rgb_to_hsv(rgb)
    return bool(saturation > 0.14 and value > 0.15 and 0.3 * red + 0.6 * green + 0.1 * blue < 0.88)


_SCANPY = (*palettes.default_20, *palettes.default_28, *palettes.default_102)
_COLORS = [color for color in dict.fromkeys(map(to_hex, _SCANPY)) if _is_vivid(color)]


def colors_for(names: Iterable[str]) -> dict[str, str]:
    """Give each of `names` a colour, in the order given."""
    return dict(zip(dict.fromkeys(names), cycle(_COLORS)))


def palette(mdata: Data, *, key: str | None = None) -> dict[str, str]:
    """Give the colour of each cell type, to pass as `palette` to scanpy's plots.

    The colours depend on the reference's types alone, so all runs on one reference share them.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    key
        The prefix of the results. Needed only if there are several.

    Returns
    -------
    A colour for each type, for each coarser label, and grey for ``"Unknown"``.
    """
    results = Results(mdata, key)
    labels = [
        str(name)
        for query in results.queries
        for heading, column in results.calls(query).items()
        if str(heading).startswith("label")
        for name in column.astype("category").cat.categories
    ]
    labels += results.renamed_types.values()
    return colors_for([*in_order(results.classes), *in_order(labels)]) | {UNKNOWN: GREY}
