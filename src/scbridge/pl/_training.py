"""How SCBRIDGE chose the query cells that it learned from."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import norm

from scbridge._checks import InputError
from scbridge._results import Data, Results
from scbridge.pl._colors import GREY, STATUS_COLORS, palette
from scbridge.pl._figure import (
    FONT_SIZE,
    Drawn,
    Panels,
    finish,
    legend_beside,
    panels,
    size_beside,
)

_RELIABLE, _UNRELIABLE = STATUS_COLORS["confident"], STATUS_COLORS["ambiguous"]
_BARS = "#d5d9de"


def _calls(results: Results) -> pd.DataFrame:
    if "rounds" not in results.record:
        raise InputError(
            f"{results.record['model']} has no rounds and no reliability; only SCBRIDGE does."
        )
    used = ["round", "best_match", "reliability"]
    return pd.concat([results.calls(q).filter(used) for q in results.queries], ignore_index=True)


def rounds(
    mdata: Data,
    *,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw the share of query cells selected by each round, and the types that each round added.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results of SCBRIDGE.
    key, show, save, ax
        See :mod:`scbridge.pl`. There are two panels.
    """
    results = Results(mdata, key)
    calls, table = _calls(results), results.record["rounds"]
    calls = calls[calls["round"] > 0]
    added = pd.crosstab(calls["round"], calls["best_match"].astype(object))
    colors = {name: c for name, c in palette(mdata, key=key).items() if name in added}
    width, height = size_beside(list(colors))
    total, by_type = axes = panels(ax, (1, 2), (7.5 + width, max(3, height)))

    total.plot(table["round"], table["share_selected"], "o-", color=_RELIABLE, clip_on=False)
    total.set(ylabel="Query cells selected", ylim=(0, 1))
    total.yaxis.set_major_formatter(PercentFormatter(1))
    bottom = np.zeros(len(added))
    for name, color in colors.items():
        by_type.bar(added.index, added[name], bottom=bottom, color=color)
        bottom = bottom + added[name].to_numpy()
    by_type.set(ylabel="Cells added")
    for panel in axes:
        panel.set(xlabel="Round", xlim=(0.4, len(table) + 0.6))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if colors:
        legend_beside(by_type, colors)
    return finish(axes, f"{results.key}_rounds", show, save)


def _draw_mixture(ax: Axes, mixture: dict[str, Any], names: tuple[str, str]) -> None:
    """Draw a histogram and its two components, which were fitted on a scale from 0 to 1."""
    low, span = mixture["low"], (mixture["high"] - mixture["low"]) or 1
    density, grid = mixture["density"], np.linspace(0, 1, 300)
    edges = low + span * np.linspace(0, 1, len(density) + 1)
    ax.stairs(density / span, edges, fill=True, color=_BARS)
    parts = (mixture[part] for part in ("means", "variances", "weights"))
    for name, mean, variance, weight in zip(names, *parts, strict=True):
        curve = weight * norm.pdf(grid, mean, np.sqrt(variance)) / span
        color = _RELIABLE if name == "Reliable" else _UNRELIABLE
        ax.plot(low + span * grid, curve, color=color, label=name)
    ax.set(ylabel="Density")
    ax.legend(frameon=False, fontsize=FONT_SIZE)


def reliability(
    mdata: Data,
    *,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw the two measures behind reliability with their mixtures, and reliability itself.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results of SCBRIDGE.
    key, show, save, ax
        See :mod:`scbridge.pl`. There are three panels.
    """
    results = Results(mdata, key)
    values, mixtures = _calls(results)["reliability"], results.record["mixtures"]
    similarity, loss, product = axes = panels(ax, (1, 3), (10.5, 2.8))
    _draw_mixture(similarity, mixtures["similarity"], ("Unreliable", "Reliable"))
    similarity.set(xlabel="Similarity to the nearest type")
    _draw_mixture(loss, mixtures["loss"], ("Reliable", "Unreliable"))
    loss.set(xlabel="Classifier's loss")
    product.stairs(*np.histogram(values, 40, (0, 1)), fill=True, color=GREY)
    product.set(xlabel="Reliability", ylabel="Cells")
    return finish(axes, f"{results.key}_reliability", show, save)
