"""A user's genes by type, as dot plots."""

from itertools import groupby

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import sparse

from scbridge._keys import UNKNOWN
from scbridge._results import Results, in_order
from scbridge.pl._colors import GREY
from scbridge.pl._figure import FONT_SIZE, Panels, panels, text, text_width
from scbridge.pl._genes import Expression, Markers
from scbridge.pl._heatmap import scale_bar

_CELLS_OF_EACH_TYPE = 2_000
_STEP, _AREA = 0.22, 150  # inches between dots, and square points of the largest


def _by_type(
    expression: Expression, modality: str, types: pd.Series, genes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Give each gene's mean, and the share of cells that have it, in each of the categories."""
    shuffled = types.sample(frac=1, random_state=0)
    codes = (
        shuffled.groupby(shuffled, observed=True).head(_CELLS_OF_EACH_TYPE).sort_index().cat.codes
    )
    shares = 1 / np.bincount(codes)[codes]
    average = sparse.csr_matrix((shares, (codes, np.arange(len(codes)))))
    values = expression.read(modality, genes, codes.index.to_numpy())
    return average @ values, average @ (values > 0)


def _panel(ax: Axes, means: np.ndarray, shares: np.ndarray, sizes: pd.Series) -> None:
    n_types, n_genes = means.shape
    rows, columns = np.meshgrid(range(n_types), range(n_genes), indexing="ij")
    scaled = (means - means.min(axis=0)) / np.where((span := np.ptp(means, axis=0)) > 0, span, 1)
    has, most = np.isfinite(means), max(np.ceil(10 * shares.max()) / 10, 0.1)
    ax.scatter(
        columns[has],
        rows[has],
        s=_AREA * shares[has] / most,
        c=scaled[has],
        cmap="Blues",
        vmin=0,
        vmax=1,
        edgecolors="#59626e",
        linewidths=0.3,
    )
    ax.scatter(columns[~has], rows[~has], s=12, color=GREY, marker="x", linewidths=0.6)
    ax.set_yticks(range(n_types), [f"{text(name)} ({n:,})" for name, n in sizes.items()])
    ax.set(xlim=(-0.6, n_genes - 0.4), ylim=(n_types - 0.4, -0.6))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    key = [
        Line2D(
            [], [], marker="o", ls="", color=GREY, ms=(_AREA * s) ** 0.5, label=f"{most * s:.0%}"
        )
        for s in (0.2, 1)
    ]
    small = {"fontsize": FONT_SIZE, "title_fontsize": FONT_SIZE, "frameon": False}
    ax.legend(handles=key, title="Cells", loc="upper left", bbox_to_anchor=(1, 1), **small)


def dot_plot(
    results: Results,
    expression: Expression,
    markers: Markers,
    ax: Panels,
    groups: dict[str, pd.Series] | None = None,
) -> list[Axes]:
    """Draw each modality by type, or by its `groups`. A cross is a lacking gene."""
    types = {name: results.cell_types(name) for name in expression.matrices} | (groups or {})
    for name in types.keys() & results.references:
        types[name] = types[name].loc[lambda t: t != UNKNOWN]
    # The types that the user names come first, in that order, so their genes form a diagonal.
    every = in_order(name for labels in types.values() for name in labels.unique())
    order = [name for name in dict.fromkeys([*markers.types, *every]) if name in every]
    named = any(markers.types)
    width = _STEP * len(markers.genes) + text_width(order) + 3
    height = len(types) * (_STEP * len(order) + 0.4) + text_width(markers.genes) + 0.4
    axes = panels(ax, (len(types), 1), (width, height + named * text_width(markers.types)))
    for panel, (name, labels) in zip(axes, types.items(), strict=True):
        labels = labels.astype(pd.CategoricalDtype(order)).cat.remove_unused_categories()
        _panel(
            panel,
            *_by_type(expression, name, labels, markers.genes),
            labels.value_counts(sort=False),
        )
        panel.set_xticks(range(len(markers.genes)), [*map(text, markers.genes)], rotation=90)
        panel.tick_params(labelbottom=panel is axes[-1])
        title = results.title(name) if name in results.references else f"Query ({name})"
        panel.set_ylabel(text(title), fontsize=FONT_SIZE + 1)
    blocks = [(name, len(list(genes))) for name, genes in groupby(markers.types)]
    ends = np.cumsum([size for _, size in blocks]) - 0.5
    for panel in axes:
        panel.vlines(ends[:-1], *panel.get_ylim(), color="#d5d9de", linewidth=0.8)
    if named:
        top = axes[0].secondary_xaxis("top")
        middles = [end - size / 2 for end, (_, size) in zip(ends, blocks, strict=True)]
        top.set_xticks(middles, [text(name) for name, _ in blocks], rotation=90)
        top.tick_params(length=0, labelsize=FONT_SIZE)
        top.spines[:].set_visible(False)
    scale_bar(axes[0].collections[0], axes, height)
    return axes
