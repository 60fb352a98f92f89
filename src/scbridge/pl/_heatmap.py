"""A table of values from 0 to 1, drawn as a heat map."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import QuadMesh

from scbridge.pl._figure import FONT_SIZE, text


def heatmap(ax: Axes, table: pd.DataFrame) -> QuadMesh:
    """Draw `table` with its first row on top, and name its rows and columns."""
    n_rows, n_columns = table.shape
    mesh = ax.pcolormesh(table.to_numpy(), cmap="Blues", vmin=0, vmax=1, rasterized=True)
    ax.set_xticks([i + 0.5 for i in range(n_columns)], [*map(text, table.columns)], rotation=90)
    ax.set_yticks([i + 0.5 for i in range(n_rows)], [*map(text, table.index)])
    ax.set_ylim(n_rows, 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return mesh


def scaled(means: pd.DataFrame) -> pd.DataFrame:
    """Scale each column from its lowest row to its highest."""
    return (means - means.min()) / (means.max() - means.min()).replace(0, 1)


def scale_bar(colored: ScalarMappable, axes: list[Axes], height: float) -> None:
    """Draw the key of `scaled` values, beside panels that are `height` inches high in all."""
    bar = axes[0].figure.colorbar(colored, ax=axes, shrink=min(0.5, 1.5 / height), pad=0.02)
    bar.set_ticks([0, 1], labels=["Lowest mean", "Highest mean"], fontsize=FONT_SIZE)
