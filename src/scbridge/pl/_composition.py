"""Which types the query holds: by sample, and against clusters or known labels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from mudata import MuData

from scbridge._checks import InputError
from scbridge._data.columns import find_column
from scbridge._keys import UNKNOWN
from scbridge._results import Data, Results, in_order
from scbridge.pl._colors import GREY, QUERY_COLORS, REFERENCE_COLOR, colors_for, palette
from scbridge.pl._figure import (
    FONT_SIZE,
    Drawn,
    Panels,
    finish,
    legend_beside,
    panels,
    size_beside,
    text,
    text_width,
)
from scbridge.pl._heatmap import heatmap
from scbridge.tl._proportions import shares_by_group

MAX_GROUPS = 200


def find_groups(mdata: MuData, query: str, key: str, keyword: str = "groupby") -> pd.Series:
    """Read a column of clusters, labels or samples that is small enough to draw."""
    groups = pd.Series(find_column(mdata, query, key, keyword), dtype=object)
    if (n_groups := groups.nunique()) > MAX_GROUPS:
        raise InputError(
            f"Column {key!r} of {query!r} has {n_groups:,} values, and a plot holds {MAX_GROUPS}. "
            f"Set `{keyword}` to a column of clusters, labels or samples."
        )
    return groups.mask(groups == "", "(missing)")


def _shares(groups: pd.Series, labels: pd.Series) -> pd.DataFrame:
    counts = labels.groupby(groups).value_counts().unstack(fill_value=0)
    counts = counts.loc[in_order(counts.index), in_order(counts.columns)]
    return counts.div(counts.sum(axis=1), axis=0)


def confusion(
    mdata: Data,
    groupby: str,
    *,
    query: str | None = None,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw which labels the cells of each cluster, or of each known type, were given.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    groupby
        A column of the query with clusters or known labels. Each is a row that sums to 100%.
    query
        The query to draw, if there are several.
    key, show, save, ax
        See :mod:`scbridge.pl`.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    groups = find_groups(results.mdata, query, groupby)
    table, sizes = _shares(groups, results.cell_types(query)), groups.value_counts()
    # Known types follow their namesakes, and clusters their commonest label: a diagonal.
    own = table.columns.get_indexer(table.index)
    commonest = table.to_numpy().argmax(axis=1) + (own >= 0).any() * table.shape[1]
    table = table.iloc[np.argsort(np.where(own >= 0, own, commonest), kind="stable")]
    table.index = pd.Index([f"{name} ({sizes[name]:,})" for name in table.index])

    step = 0.34 if max(table.shape) <= 30 else 0.18
    width = step * table.shape[1] + text_width(list(table.index)) + 1.6
    height = step * len(table) + text_width(list(table.columns)) + 0.7
    (panel,) = axes = panels(ax, (1, 1), (width, height))
    mesh = heatmap(panel, table)
    for (row, column), share in np.ndenumerate(table.to_numpy()):
        if share >= 0.05 and step > 0.3:
            place, color = (column + 0.5, row + 0.5), "white" if share > 0.55 else "black"
            number = f"{100 * share:.0f}"
            panel.text(*place, number, ha="center", va="center", color=color, size=FONT_SIZE - 1)
    panel.set(xlabel="Label given", ylabel=f"{text(groupby)} (cells)")
    bar = panel.figure.colorbar(
        mesh, ax=panel, shrink=min(0.6, 2.5 / height), format=PercentFormatter(1)
    )
    bar.ax.tick_params(labelsize=FONT_SIZE)
    return finish(axes, f"{results.key}_confusion", show, save)


def _stacked_bars(ax: Panels, tables: dict[str, pd.DataFrame], colors: dict[str, str]) -> Axes:
    """Draw a bar for each group, divided between the types, which have `colors`."""
    width, height = size_beside(list(colors))
    size = 6.5 + text_width(list(tables)) + width, max(height, 0.3 * len(tables) + 0.8)
    (panel,) = panels(ax, (1, 1), size)
    left = np.zeros(len(tables))
    for name, color in colors.items():
        shares = np.array([table["share"].get(name, 0) for table in tables.values()])
        panel.barh(range(len(tables)), shares, left=left, color=color)
        left = left + shares
    panel.set_yticks(range(len(tables)), [*map(text, tables)])
    panel.set(xlim=(0, 1), ylim=(len(tables) - 0.5, -0.5), xlabel="Share of cells")
    legend_beside(panel, colors)
    return panel


def _bars_with_intervals(ax: Panels, tables: dict[str, pd.DataFrame], types: list[str]) -> Axes:
    """Draw a row for each of the `types`, with a bar and an interval for each group."""
    groups = [name for name, table in tables.items() if "low" in table]
    few = len(groups) <= len(QUERY_COLORS)
    own = dict(zip(groups, QUERY_COLORS, strict=False)) if few else colors_for(groups)
    colors = {name: own.get(name, REFERENCE_COLOR) for name in tables}
    (width, height), step = size_beside(list(tables)), 0.8 / len(tables)
    height = max(height, (0.1 + 0.1 * len(tables)) * len(types) + 0.8)
    (panel,) = panels(ax, (1, 1), (6 + text_width(types) + width, height))
    for i, (name, table) in enumerate(tables.items()):
        shown, rows = table.reindex(types, fill_value=0), np.arange(len(types)) + (i + 0.5) * step
        panel.barh(rows, shown["share"], height=step, color=colors[name])
        if "low" in shown:
            panel.hlines(rows, shown["low"], shown["high"], color="black", linewidth=0.9)
    panel.set_yticks(np.arange(len(types)) + 0.4, [*map(text, types)])
    panel.set(xlim=(0, None), ylim=(len(types), -0.2), xlabel="Share of cells, with 95% intervals")
    legend_beside(panel, colors)
    return panel


def proportions(
    mdata: Data,
    groupby: str | None = None,
    *,
    level: str | None = None,
    stacked: bool | None = None,
    query: str | None = None,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw the shares of :func:`scbridge.tl.proportions` beside those of the reference.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    groupby
        A column of the queries, with bars for each value. By default their `batch_key`, if it
        has at most 200 values.
    level
        With nested labels, one of the columns of `labels_key`. Only the finest, which is the
        default, is drawn beside the reference.
    stacked
        Whether to draw one stacked bar for each group, without intervals. By default only if
        there are more than six groups.
    query
        One of several queries. By default all.
    key, show, save, ax
        See :mod:`scbridge.pl`.
    """
    results = Results(mdata, key)
    queries = results.queries if query is None else [results.one_query(query)]
    tables: dict[str, pd.DataFrame] = {}
    for name in queries:
        groups = find_groups(results.mdata, name, groupby) if groupby else results.samples(name)
        groups = None if groups is None or groups.nunique() > MAX_GROUPS else groups
        prefix = f"{name}: " * (len(queries) > 1 and groups is not None)
        tables |= {prefix + k: v for k, v in shares_by_group(results, name, groups, level).items()}
    stacked = len(tables) > len(QUERY_COLORS) if stacked is None else stacked
    if results.references and level in (None, results.record["levels"][-1]):
        labels = pd.concat([results.cell_types(name) for name in results.references])
        counted = labels[labels != UNKNOWN].value_counts(normalize=True).to_frame("share")
        tables = {"The reference" if "Reference" in tables else "Reference": counted} | tables
    types = in_order(name for table in tables.values() for name in table.index)
    if stacked:
        colors = palette(mdata, key=key)
        panel = _stacked_bars(ax, tables, {name: colors.get(name, GREY) for name in types})
    else:
        panel = _bars_with_intervals(ax, tables, types)
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    return finish([panel], f"{results.key}_proportions", show, save)
