"""Changes in composition, peaks that differ, and peaks linked to a gene."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, PercentFormatter

from scbridge._checks import InputError
from scbridge._checks import show as listed
from scbridge._results import Data, Results
from scbridge.pl._colors import GREY, REFERENCE_COLOR
from scbridge.pl._figure import FONT_SIZE, Drawn, Panels, finish, legend, panels, text, text_width
from scbridge.pp._intervals import parse_intervals
from scbridge.tl._composition import FOUND, compared, untestable
from scbridge.tl._design import Design

_UP, _DOWN = "#c8553d", "#2f6fad"
_COLUMNS = 4


def compare_proportions(
    mdata: Data,
    sample_key: str,
    condition_key: str,
    level: str | None = None,
    *,
    conditions: Sequence[object] | None = None,
    query: str | None = None,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw each sample's shares by condition, with the q-values of the test.

    Parameters
    ----------
    mdata, sample_key, condition_key, level, conditions, query
        As in :func:`scbridge.tl.compare_proportions`.
    key, show, save, ax
        See :mod:`scbridge.pl`.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    design = Design.of(results.mdata, query, sample_key, condition_key, conditions)
    table, counts = compared(results, query, design, level)
    shares, rows = counts.div(counts.sum(axis=1), axis=0), np.arange(len(table))
    (panel,) = axes = panels(ax, (1, 1), (6 + text_width(list(counts)), 0.4 * len(rows) + 1.1))
    colors = dict(zip(design.conditions, (_DOWN, _UP), strict=True))
    for is_second, color in enumerate(colors.values()):
        own, at = shares[design.second == is_second], rows + 0.36 * is_second - 0.18
        panel.barh(at, own.mean(), 0.34, color=color, alpha=0.3)
        panel.scatter(own, np.broadcast_to(at, own.shape), 14, color, linewidths=0, clip_on=False)
    notes = [f"q = {q:.2g}" for q in table["q_value"]]
    beside = panel.secondary_yaxis("right")
    beside.set_yticks(rows, np.where(untestable(table), "depth differs", notes))
    beside.tick_params(length=0, labelsize=FONT_SIZE)
    beside.spines[:].set_visible(False)
    for note, q in zip(beside.get_yticklabels(), table["q_value"], strict=True):
        note.set_fontweight("bold" if q < FOUND else "normal")
    panel.set_yticks(rows, [*map(text, counts)])
    panel.set(xlim=(0, None), ylim=(len(rows) - 0.5, -0.5), xlabel="Share of a sample's cells")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    legend(panel, colors, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return finish(axes, f"{results.key}_compare_proportions", show, save)


def _rows_of(table: pd.DataFrame, column: str, wanted: Sequence[str], source: str) -> None:
    if not isinstance(table, pd.DataFrame) or not {column, "q_value"} <= set(table):
        raise InputError(f"Pass the table that `{source}` gives.")
    if table.empty:
        raise InputError("The table has no rows to draw. Pass it whole.")
    if missing := set(wanted) - set(table[column]):
        raise InputError(
            f"The table lacks {listed(missing)}. It has {listed(table[column].unique())}."
        )


def differential_peaks(
    table: pd.DataFrame,
    cell_types: str | Sequence[str] | None = None,
    *,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw a volcano plot for each type, with the peaks under a q-value of 0.05 in colour.

    Parameters
    ----------
    table
        What :func:`scbridge.tl.differential_peaks` gave.
    cell_types
        The types to draw. By default all.
    show, save, ax
        See :mod:`scbridge.pl`.
    """
    wanted = [cell_types] if isinstance(cell_types, str) else list(cell_types or ())
    _rows_of(table, "cell_type", wanted, "tl.differential_peaks")
    wanted = wanted or list(table["cell_type"].unique())
    width = min(len(wanted), _COLUMNS)
    shape = (ceil(len(wanted) / width), width) if ax is None else (1, len(wanted))
    axes = panels(ax, shape, (2.7 * width, 2.6 * shape[0]))
    for spare in axes[len(wanted) :]:
        spare.remove()
    for panel, name in zip(axes, wanted, strict=False):
        own = table[table["cell_type"] == name].sort_values("p_value", ascending=False)
        found, ratios = own["q_value"] < FOUND, own["log2_ratio"]
        heights = -np.log10(own["p_value"].clip(1e-300))
        for rows, color in (
            (~found, GREY),
            (found & (ratios < 0), _DOWN),
            (found & (ratios > 0), _UP),
        ):
            panel.scatter(ratios[rows], heights[rows], 4, color, linewidths=0, rasterized=True)
        panel.set_title(f"{text(name)}: {found.sum():,} peaks", fontsize=FONT_SIZE + 1)
        panel.set(xlabel="log₂ ratio", ylabel="−log₁₀ p")
    return finish(axes[: len(wanted)], "differential_peaks", show, save)


def links(
    table: pd.DataFrame,
    gene: str,
    *,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw an arc from a gene's start to each peak, as high as their correlation.

    Parameters
    ----------
    table
        What the model's ``link_peaks`` gave. Links under a q-value of 0.05 are in colour.
    gene
        The gene.
    show, save, ax
        See :mod:`scbridge.pl`.
    """
    _rows_of(table, "gene", [gene], "link_peaks")
    own = table[table["gene"] == gene].sort_values("q_value", ascending=False)
    own = own[own["gene_start"] == own["gene_start"].iloc[-1]]
    peaks, start = parse_intervals(own["peak"]), own["gene_start"].iloc[0]
    centres, turn = (peaks["start"] + peaks["end"]) / 2, np.linspace(0, np.pi, 60)
    (panel,) = axes = panels(ax, (1, 1), (7, 2.6))
    for centre, height, q in zip(centres, own["correlation"], own["q_value"], strict=True):
        along = start + (centre - start) * (1 - np.cos(turn)) / 2
        panel.plot(along, height * np.sin(turn), color=_UP if q < FOUND else GREY, linewidth=1)
    panel.scatter(centres, 0 * centres, 40, REFERENCE_COLOR, marker="|", zorder=3)
    panel.axvline(start, color=REFERENCE_COLOR, linewidth=0.8, linestyle=":")
    panel.set_title(text(gene), style="italic", fontsize=FONT_SIZE + 2)
    panel.xaxis.set_major_formatter(FuncFormatter(lambda at, _: f"{at / 1000:,.10g}"))
    panel.set(xlabel=f"{text(peaks['chrom'].iloc[0])} (kb)", ylabel="Correlation")
    return finish(axes, "links", show, save)
