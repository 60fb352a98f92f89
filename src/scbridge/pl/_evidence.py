"""The genes behind the groups' labels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from scbridge._checks import at_least
from scbridge._results import Data, Results
from scbridge._review.groups import Review
from scbridge.pl._colors import GREY, REFERENCE_COLOR, STATUS_COLORS
from scbridge.pl._figure import FONT_SIZE, Drawn, Panels, finish, legend, panels, text, text_width
from scbridge.pl._heatmap import heatmap, scale_bar, scaled

_FOR, _AGAINST = STATUS_COLORS["confident"], "#c8553d"
_USUAL_COLUMNS = 60


def explain(
    mdata: Data,
    group: str | int,
    versus: str | None = None,
    groupby: str | None = None,
    *,
    n_genes: int = 8,
    query: str | None = None,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
) -> Drawn:
    """Draw why a group has its label and not another, beside the genes' levels.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    group, versus, groupby, query
        As in the model's ``explain``.
    n_genes
        The most genes to show on each side.
    key, show, save, ax
        See :mod:`scbridge.pl`. There are three panels.
    """
    results, n_genes = Results(mdata, key), at_least(n_genes, 1, "n_genes")
    table = Review(results, results.one_query(query), groupby).explain(group, versus)
    group, label, versus = (text(table.attrs[name]) for name in ("group", "label", "versus"))
    weights = table["weight"]
    table = pd.concat([table[weights > 0].head(n_genes), table[weights < 0].tail(n_genes)])
    rows, size = (
        np.arange(len(table)),
        (8 + text_width(list(table.index)), 0.22 * len(table) + 1.7),
    )
    bars, ours, theirs = axes = panels(ax, (1, 3), size)
    bars.barh(rows, table["weight"], color=np.where(table["weight"] > 0, _FOR, _AGAINST))
    bars.axvline(0, color=GREY, linewidth=0.8)
    ours.barh(rows, table["in_group"], color=REFERENCE_COLOR)
    theirs.barh(rows - 0.2, table["in_label"].fillna(0), 0.4, color=_FOR)
    theirs.barh(rows + 0.2, table["in_versus"], 0.4, color=_AGAINST)
    titles = ("Weight of evidence", f"Level in group {group}", "Level in the reference")
    for panel, title in zip(axes, titles, strict=True):
        panel.set_yticks(rows, [*map(text, table.index)], style="italic")
        panel.set(ylim=(len(rows) - 0.4, -0.6), xlabel=title)
        panel.tick_params(labelleft=panel is bars)
    ours.set_title(f"Group {group}: {label} or {versus}?", fontsize=FONT_SIZE + 2)
    colors = {table.attrs.get("label", label): _FOR, table.attrs.get("versus", versus): _AGAINST}
    legend(theirs, colors, loc="lower right", bbox_to_anchor=(1, 1))
    return finish(axes, f"{results.key}_explain", show, save)


def group_markers(review: Review, n_genes: int | None, ax: Panels) -> list[Axes]:
    """Draw the genes that each group raises most over the others."""
    evidence = review.required_evidence()
    n_genes = n_genes or int(np.clip(_USUAL_COLUMNS // len(review.names), 1, 5))
    effects = [evidence.groups.effects(group) for group in range(len(review.names))]
    top = pd.unique(np.argsort(-np.array(effects), axis=1)[:, :n_genes].ravel())
    names = [f"{name}: {label}" for name, label in review.votes["label"].items()]
    means = pd.DataFrame(evidence.groups.means[:, top], names, evidence.genes[top])
    height = 0.2 * len(names) + text_width(list(means)) + 0.8
    axes = panels(ax, (1, 1), (0.18 * len(top) + text_width(names) + 2, height))
    scale_bar(heatmap(axes[0], scaled(means)), axes, height)
    return axes
