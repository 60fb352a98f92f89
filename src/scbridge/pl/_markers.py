"""Marker genes in both modalities."""

import warnings

import numpy as np
import pandas as pd

from scbridge._checks import InputError
from scbridge._checks import show as listed
from scbridge._results import Data, Results, in_order
from scbridge._review.groups import Review
from scbridge.pl._composition import find_groups
from scbridge.pl._dots import dot_plot
from scbridge.pl._evidence import group_markers
from scbridge.pl._figure import FONT_SIZE, Drawn, Panels, finish, panels, text, text_width
from scbridge.pl._genes import Expression, GeneList, Layer
from scbridge.pl._heatmap import heatmap, scale_bar, scaled

_USUAL_COLUMNS = 50


def markers(
    mdata: Data,
    *,
    genes: GeneList | None = None,
    groupby: str | None = None,
    n_genes: int | None = None,
    layer: Layer = None,
    query: str | None = None,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw markers by type in the reference and, below, in the query cells called that type.

    Each gene's mean is scaled from its lowest type to its highest, in each panel.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    genes
        Your own genes: a list, a mapping from types to lists, or a text or table file. They are
        read from the counts and drawn as dots, whose size is the share of cells that have the
        gene. By default the model's markers are drawn as a heat map, which needs no counts.
    groupby
        A column of the query, such as ``"scbridge_group"``, whose groups take the place of its
        types. Without `genes`, one panel shows the genes that each group raises most.
    n_genes
        The most genes for each type. By default all of `genes`, or 1 to 5 of the model's 10.
    layer
        Where to read `genes`, as in `setup_mudata`. By default the counts.
    query
        The query to draw, if there are several.
    key, show, save, ax
        See :mod:`scbridge.pl`. There are two panels, or one for `genes` without a reference.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    if n_genes is not None and n_genes < 1:
        raise InputError(f"`n_genes` is {n_genes}; it must be at least 1.")
    if genes is not None:
        names = [*results.references, query]
        expression = Expression.of(results, names, layer)
        chosen = expression.markers(genes, n_genes)
        if chosen.missing:
            warnings.warn(f"The data lacks {listed(chosen.missing, 20)}.", stacklevel=2)
        groups = {query: find_groups(results.mdata, query, groupby)} if groupby else {}
        axes = dot_plot(results, expression, chosen, ax, groups)
        return finish(axes, f"{results.key}_markers", show, save)
    if groupby is not None:
        find_groups(results.mdata, query, groupby)
        axes = group_markers(Review(results, query, groupby), n_genes, ax)
        return finish(axes, f"{results.key}_markers", show, save)
    found = results.diagnostics(query)
    table = found["markers"].reset_index(drop=True).astype({"cell_type": object, "gene": object})
    if table.empty:
        raise InputError(f"{query!r} has no markers, since fewer than two types were found in it.")
    types = in_order(table["cell_type"])
    n_genes = n_genes or int(np.clip(_USUAL_COLUMNS // len(types), 1, 5))
    top = pd.concat([table[table["cell_type"] == name].head(n_genes) for name in types])

    size = 0.18 * len(top) + text_width(types) + 1.5, 0.4 * len(types) + 1
    axes = panels(ax, (2, 1), (max(size[0], 4), size[1] + text_width(list(top["gene"]))))
    titles = {"reference": "Reference", "query": f"Query ({query})"}
    for panel, (side, title) in zip(axes, titles.items(), strict=True):
        values = found["marker_means"][side]  # types that only the user named come last
        means = pd.DataFrame(values, index=results.classes[: len(values)])[top.index]
        means = means[means.any(axis=1)]  # a type without cells has no mean
        shown = scaled(means).reindex(types).rename(index=results.renamed_types)
        mesh = heatmap(panel, shown.set_axis(list(top["gene"]), axis=1))
        for edge in np.cumsum(top.groupby("cell_type", sort=False).size())[:-1]:
            panel.axvline(edge, color="white", linewidth=2)
        panel.set_title(text(title), loc="left", fontsize=FONT_SIZE + 1)
    axes[0].tick_params(labelbottom=False)
    scale_bar(mesh, axes, size[1])
    return finish(axes, f"{results.key}_markers", show, save)
