"""Filling in the report's template."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from jinja2 import Environment, PackageLoader, StrictUndefined
from mudata import MuData

from scbridge import pl
from scbridge._data.columns import look_up
from scbridge._files import staged_file
from scbridge._keys import UNKNOWN
from scbridge._results import Data, Results, in_order
from scbridge.pl._colors import STATUS_COLORS
from scbridge.pl._composition import find_groups
from scbridge.pl._dots import dot_plot
from scbridge.pl._figure import Drawn, figure_of
from scbridge.pl._genes import Expression, GeneList, Layer, Markers
from scbridge.pl._layout import has_own_layout
from scbridge.pl._umap import MAX_CELLS
from scbridge.report import _tables

_LEGIBLE_DPI = 65
_GRADES = ("good", "caution", "failed")
# The browser sets the text, so that it has every script's letters.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "scbridge", "axes.labelsize": 9.5}


def _image(results: Results, plot: Callable[..., Drawn], **options: Any) -> tuple[str, int]:
    """Draw a plot. Gives an address that holds the image, and the pixels of width it needs."""
    with plt.ioff(), plt.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = figure_of(plot(results.mdata, key=results.key, show=False, **options))
        image = BytesIO()
        try:
            # Laid out here, since savefig would draw every point twice to do it.
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine(None)
            box = figure.get_tightbbox().padded(0.1)
            figure.savefig(image, format="svg", dpi=170, bbox_inches=box, metadata={"Date": None})
        finally:
            plt.close(figure)
    source = f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
    return source, int(figure.get_figwidth() * _LEGIBLE_DPI)


def _percent(share: float) -> str:
    """Write a share, without rounding some cells to none or most of them to all."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def compared_queries(mdata: MuData, queries: list[str], compare: str | None) -> list[str]:
    """Name the queries that have the column `compare`, which at least one must."""
    if compare is None:
        return []
    having = [name for name in queries if look_up(mdata, name, compare) is not None]
    for name in having or queries:
        find_groups(mdata, name, compare, "compare")
    return having


def _own_markers(results: Results, name: str, markers: Markers, layer: Layer) -> tuple[str, int]:
    """Draw the user's genes for one query."""
    expression = Expression.of(results, [*results.references, name], layer)
    return _image(results, lambda *_, **__: dot_plot(results, expression, markers, None))


def _query(results: Results, name: str, compare: str | None) -> dict[str, Any]:
    calls, found = results.calls(name), results.diagnostics(name)
    image = partial(_image, results, query=name)
    called = {*calls["label"].unique(), *calls["best_match"][calls["label"] != UNKNOWN].unique()}
    types = _tables.by_type(results, name)
    found_types = [t for t in types if not t["doubtful"] and t["name"] != UNKNOWN]
    return {
        **found,
        "name": name,
        "all": _tables.summary(calls, len(calls)),
        "types": types,
        "weak": [t["name"] for t in found_types if t["statuses"]["confident"] < 0.5],
        "doubtful": [t["name"] for t in types if t["doubtful"]],
        "confusions": _tables.confusions(results, name),
        "splits": _tables.split_types(results, name),
        "own_image": image(pl.umap, basis="query") if has_own_layout(results, name) else None,
        "absent": in_order(set(results.classes) - called),
        "samples": _tables.by_sample(results, name),
        "proportions": _tables.proportions(results, name),
        "novel": _tables.novel_groups(results, name),
        "n_empty": int(((calls["label"] == UNKNOWN) & (calls["status"] != "novel")).sum()),
        "markers_image": image(pl.markers) if len(found["markers"]) else None,
        "confusion_image": image(pl.confusion, groupby=compare) if compare else None,
    }


def render(
    mdata: Data,
    *,
    key: str | None = None,
    title: str = "Cell type report",
    compare: str | None = None,
    markers: GeneList | None = None,
    layer: Layer = None,
) -> str:
    """Give the report as HTML. The arguments are those of :func:`write`."""
    results = Results(mdata, key)
    compared = compared_queries(results.mdata, results.queries, compare)
    genes, dots = None, {}
    if markers is not None:
        genes = Expression.of(results, results.modalities, layer).markers(markers)
        dots = {name: _own_markers(results, name, genes, layer) for name in results.queries}
    queries = [_query(results, q, compare if q in compared else None) for q in results.queries]
    plots: dict[str, Callable[..., Drawn]] = {"umap": pl.umap, "proportions": pl.proportions}
    if "rounds" in results.record:
        plots |= {"rounds": pl.rounds, "reliability": pl.reliability}
    templates = Environment(
        loader=PackageLoader("scbridge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": _percent, "count": "{:,}".format}
    return templates.get_template("report.html").render(
        title=title,
        record=results.record,
        grade=max((query["grade"] for query in queries), key=_GRADES.index),
        queries=queries,
        reference=results.references,
        reference_cells=sum(results.mdata[name].n_obs for name in results.references),
        n_cells=sum(results.mdata[name].n_obs for name in results.modalities),
        max_drawn=MAX_CELLS,
        compare=compare,
        genes=genes,
        dots=dots,
        found_from=(_tables.MIN_CONFIDENT_CELLS, _tables.MIN_CONFIDENT_SHARE),
        colors=pl.palette(mdata, key=key),
        status_colors=STATUS_COLORS,
        images={name: _image(results, plot) for name, plot in plots.items()},
    )


def write(
    mdata: Data,
    path: str | PathLike[str],
    *,
    key: str | None = None,
    title: str = "Cell type report",
    compare: str | None = None,
    markers: GeneList | None = None,
    layer: Layer = None,
) -> None:
    """Write the report: one HTML file that needs no network and runs no script.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results. It gains UMAP coordinates, as from
        :func:`scbridge.pl.umap`.
    path
        The file to write, whole or not at all.
    key
        The prefix of the results. Needed only if there are several.
    title
        The heading.
    compare
        A column of the queries with clusters or known labels, to plot the calls against.
    markers
        Your own genes to show by type, as `genes` of :func:`scbridge.pl.markers`.
    layer
        Where to read `markers`, as in `setup_mudata`. By default the counts.
    """
    page = render(mdata, key=key, title=title, compare=compare, markers=markers, layer=layer)
    with staged_file(Path(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")
