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
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from mudata import MuData

from scbridge import pl, tl
from scbridge._checks import InputError, percent
from scbridge._data.columns import look_up, renamed
from scbridge._files import staged_file
from scbridge._keys import MODEL_LABEL, UNKNOWN
from scbridge._results import Data, Results, in_order
from scbridge.pl._colors import STATUS_COLORS
from scbridge.pl._composition import find_groups
from scbridge.pl._dots import dot_plot
from scbridge.pl._figure import Drawn, figure_of
from scbridge.pl._genes import Expression, GeneList, Layer, Markers
from scbridge.pl._layout import has_own_layout
from scbridge.pl._umap import MAX_CELLS
from scbridge.report import _groups, _tables
from scbridge.tl._composition import untestable
from scbridge.tl._design import Design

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


def compared_queries(mdata: MuData, queries: list[str], compare: str | None) -> list[str]:
    """Name the queries that have the column `compare`, which at least one must."""
    if compare is None:
        return []
    having = [name for name in queries if look_up(mdata, name, compare) is not None]
    for name in having or queries:
        find_groups(mdata, name, compare, "compare")
    return having


def tested_queries(
    mdata: MuData, batch_keys: dict[str, str], condition_key: str | None, sample_key: str | None
) -> dict[str, dict[str, str]]:
    """Give the two columns of each query that has the condition, which at least one must."""
    if condition_key is None:
        return {}
    having = [name for name in batch_keys if look_up(mdata, name, condition_key) is not None]
    samples = {name: sample_key or batch_keys[name] for name in having or batch_keys}
    for name, column in samples.items():
        if not column:
            raise InputError("A condition is tested between samples. Name them in `sample_key`.")
        Design.of(mdata, name, column, condition_key)
    return {n: {"sample_key": s, "condition_key": condition_key} for n, s in samples.items()}


def _change(results: Results, query: dict[str, Any], keys: Any) -> dict[str, Any] | None:
    """Test a query's composition between the conditions."""
    if keys is None or query["grade"] == "failed":
        return None
    table = tl.compare_proportions(results.mdata, **keys, query=query["name"], key=results.key)
    image = _image(results, pl.compare_proportions, **keys, query=query["name"])
    return {
        "rows": table.assign(untestable=untestable(table)).to_dict("records"),
        "image": image,
        **table.attrs,
        **keys,
    }


def _own_markers(results: Results, name: str, markers: Markers, layer: Layer) -> tuple[str, int]:
    """Draw the user's genes for one query."""
    expression = Expression.of(results, [*results.references, name], layer)
    return _image(results, lambda *_, **__: dot_plot(results, expression, markers, None))


def _query(results: Results, name: str, compare: str | None) -> dict[str, Any]:
    calls, found = results.calls(name), results.diagnostics(name)
    image = partial(_image, results, query=name)
    # A cell with a coarser label may be of its best match, unless the user has named it otherwise.
    kept = (calls.get(MODEL_LABEL, calls["label"]) != UNKNOWN) & (results.given_names(name) == "")
    matched = renamed(calls["best_match"][kept].dropna().to_numpy(object), results.renamed_types)
    called = {*calls["label"].unique(), *matched}
    listed = renamed(np.array(results.classes, dtype=object), results.renamed_types)
    types, groups = _tables.by_type(results, name), _groups.groups(results, name)
    own = {"groupby": results.keys.column("group"), "color": ["cell_type", "confidence"]}
    own = own if groups else {}
    found_types = [t for t in types if not t["doubtful"] and not t["unrated"]]
    return {
        **found,
        "name": name,
        "all": _tables.summary(calls, len(calls)),
        "types": types,
        "weak": [t["name"] for t in found_types if t["statuses"]["confident"] < 0.5],
        "doubtful": [t["name"] for t in types if t["doubtful"]],
        "confusions": _tables.confusions(results, name),
        "groups": groups,
        "named": _groups.named(results, name),
        "splits": [] if groups else _tables.split_types(results, name),
        "own_image": image(pl.umap, basis="query", **own)
        if has_own_layout(results, name)
        else None,
        "absent": in_order(set(listed) - called),
        "samples": _tables.by_sample(results, name),
        "proportions": _tables.proportions(results, name),
        "novel": [] if groups else _tables.novel_groups(results, name),
        "n_empty": int(((calls["status"] == "low_quality") & (calls["confidence"] == 0)).sum()),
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
    condition_key: str | None = None,
    sample_key: str | None = None,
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
    batch_keys = {name: results.diagnostics(name)["batch_key"] for name in results.queries}
    designs = tested_queries(results.mdata, batch_keys, condition_key, sample_key)
    for query in queries:
        query["change"] = _change(results, query, designs.get(query["name"]))
    if "rounds" in results.record and results.record["parameters"]["recipe"] == "paper":
        plots |= {"rounds": pl.rounds, "reliability": pl.reliability}
    templates = Environment(
        loader=PackageLoader("scbridge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "count": "{:,}".format}
    return templates.get_template("report.html").render(
        title=title,
        record=results.record,
        key=results.key,
        n_types=results.n_reference_types,
        new_types=results.classes[results.n_reference_types :],
        about=results.record.get("about", {}),
        renamed_types=results.renamed_types,
        is_renamed=bool(results.renamed_types) or any(query["named"] for query in queries),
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
    condition_key: str | None = None,
    sample_key: str | None = None,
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
    condition_key, sample_key
        Columns for :func:`scbridge.tl.compare_proportions`, whose result is then shown. By default
        the samples are the query's batches.
    """
    shown: dict[str, Any] = {"compare": compare, "markers": markers, "layer": layer}
    shown |= {"condition_key": condition_key, "sample_key": sample_key}
    page = render(mdata, key=key, title=title, **shown)
    with staged_file(Path(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")
