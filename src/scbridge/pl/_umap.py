"""Cells on a UMAP: the joint one, or a query's own."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import scanpy
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from scbridge._checks import InputError
from scbridge._checks import show as listed
from scbridge._data.columns import look_up
from scbridge._results import Data, Results, in_order
from scbridge.pl import _colors
from scbridge.pl._colors import QUERY_COLORS, REFERENCE_COLOR, STATUS_COLORS, colors_for
from scbridge.pl._figure import (
    FONT_SIZE,
    Panels,
    figure_of,
    finish,
    legend,
    legend_size,
    panels,
    text,
)
from scbridge.pl._genes import Expression, Layer
from scbridge.pl._layout import coordinates

MAX_CELLS = 20_000
_BACKDROP = "#e9ebee"
_MAX_KEY = 150  # categories
_SIDE, _MAX_KEY_HEIGHT = 3.6, 1.3  # inches
_TITLES = {"cell_type": "Cell type", "modality": "Modality", "confidence": "Confidence"}
#: scanpy's keywords that take one value, or one for each panel.
_BY_PANEL = ("title", "vmin", "vmax", "vcenter", "norm", "marker")

Palette = Mapping[str, Any] | Sequence[Any] | str | None


def _values(results: Results, modality: str, color: str) -> pd.Series | None:
    obs = results.mdata[modality].obs
    if color == "modality":
        return pd.Series(modality, index=range(len(obs)), dtype=object)
    if color == "cell_type":
        return results.cell_types(modality)
    for name in (results.keys.column(color), color):
        if name in obs and obs[name].dtype.kind in "fiu":
            return pd.Series(obs[name].to_numpy(dtype=float, na_value=np.nan))
        if (column := look_up(results.mdata, modality, name)) is not None:
            return pd.Series(column, dtype=object).mask(column == "")
    return None


def _column(results: Results, names: list[str], color: str) -> pd.Series | None:
    """Give the values of all cells, which are missing in modalities that lack them."""
    found = {name: _values(results, name, color) for name in names}
    if all(values is None for values in found.values()):
        return None
    parts = [
        np.full(results.mdata[name].n_obs, np.nan) if values is None else values.to_numpy()
        for name, values in found.items()
    ]
    column = pd.Series(np.concatenate(parts))
    return column if column.dtype.kind == "f" else column.map(str, na_action="ignore")


def _open_genes(results: Results, names: list[str], genes: list[str], layer: Layer) -> Expression:
    """Open the counts, in which each colour that is no column must be a gene."""
    choices = listed(["modality", "cell_type", *results.calls(results.queries[0])], 12)
    advice = f"Name a gene, a column of `obs`, or one of {choices}."
    try:
        expression = Expression.of(results, names, layer)
    except InputError as error:
        raise InputError(f"`color` is {genes[0]!r}, which is no column. {error}") from error
    if strange := [gene for gene in genes if not expression.has(gene)]:
        raise InputError(f"`color` is {strange[0]!r}. {advice}")
    return expression


def _gene_values(
    expression: Expression, placed: dict[str, np.ndarray], genes: list[str]
) -> pd.DataFrame:
    """Read the genes of the cells that are drawn."""
    parts = []
    for name, points in placed.items():
        parts.append(np.full((len(points), len(genes)), np.nan, dtype=np.float32))
        if name in expression.matrices:
            rows = np.flatnonzero(np.isfinite(points[:, 0]))
            parts[-1][rows] = expression.read(name, genes, rows)
    return pd.DataFrame(np.vstack(parts), columns=genes)


def _key(results: Results, color: str, values: pd.Series) -> dict[str, str]:
    """Colour the categories that occur, cell types and statuses as in every other plot."""
    names = list(values.dropna().unique())
    modalities = dict.fromkeys(results.references[:1], REFERENCE_COLOR)
    modalities |= zip(results.queries + results.references[1:], cycle(QUERY_COLORS))
    usual = _colors.palette(results.mdata, key=results.key), STATUS_COLORS
    for known in [modalities] if color == "modality" else usual:
        if set(names) <= set(known):
            return {name: known[name] for name in known if name in names}
    return colors_for(in_order(names))


def _recolor(key: dict[str, str], palette: Palette) -> dict[str, str]:
    """Apply a palette in any of scanpy's forms. A mapping may name only some categories."""
    if isinstance(palette, Mapping):
        return {name: to_hex(palette.get(name, color)) for name, color in key.items()}
    if isinstance(palette, str):
        palette = list(colormaps[palette](np.linspace(0, 1, len(key))))
    return key if palette is None else dict(zip(key, cycle(map(to_hex, palette))))


def _scatter(
    ax: Axes,
    points: np.ndarray,
    values: pd.Series,
    key: dict[str, str] | None,
    style: dict[str, Any],
) -> None:
    """Have scanpy draw one panel, with the cells that have no value at the back."""
    order = np.argsort(values.notna().to_numpy(), kind="stable")
    column = values.to_numpy()[order]
    usual: dict[str, Any] = {"legend_loc": None, "frameon": False}
    usual |= {"na_color": _BACKDROP, "na_in_legend": False, "colorbar_loc": None}
    if "s" not in style:
        usual["size"] = (
            np.clip(25_000 / max(len(points), 1), 1.5, 25) * 4
        )  # its dot is half as wide
    if key:
        names = [name.replace("$", r"\$") for name in key]
        column = pd.Categorical(column, list(key)).rename_categories(names)
        usual["palette"] = dict(zip(names, key.values(), strict=True))
    else:
        column = column.astype(float)
        if "color_map" not in style:
            usual["cmap"] = "viridis"
        if "norm" not in style and values.dropna().between(0, 1).all():
            usual |= {"vmin": 0, "vmax": 1}
    obs = pd.DataFrame({"value": column}, index=np.arange(len(order)).astype(str))
    cells = AnnData(obs=obs, obsm={"X_umap": points[order]})
    scanpy.pl.embedding(cells, "umap", color="value", ax=ax, show=False, **usual | style)
    for dots in ax.collections:
        dots.set_rasterized(True)
    if key is None and "colorbar_loc" not in style:
        below = ax.inset_axes((0.25, -0.09, 0.5, 0.03))
        ax.figure.colorbar(ax.collections[-1], cax=below, orientation="horizontal")
        below.tick_params(labelsize=FONT_SIZE)
    ax.title.set_fontsize(FONT_SIZE + 2)
    ax.margins(0.08)
    ax.set_box_aspect(1)
    ax.set_anchor("N")


def _panel_style(style: dict[str, Any], panel: int) -> dict[str, Any]:
    several = (k for k in _BY_PANEL if isinstance(style.get(k), list | tuple))
    return style | {name: style[name][panel % len(style[name])] for name in several}


def _arrange(
    keys: list[dict[str, str]], ncols: int, ax: Panels
) -> tuple[list[Axes], list[int], int | None]:
    """Make the panels. Gives the columns of each key, and the key that stands below them all."""
    sizes = [legend_size(list(k), _SIDE) if len(k) <= _MAX_KEY else (0, 0.0) for k in keys]
    heights, ncols = [inches for _, inches in sizes], min(ncols, len(keys))
    n_rows, width, below = ceil(len(keys) / ncols), _SIDE * ncols, 0.0
    # A key that is too long for its panel gets the whole width, if the figure is ours.
    wide = int(np.argmax(heights)) if ax is None and max(heights) > _MAX_KEY_HEIGHT else None
    if wide is not None:
        width = max(width, 2 * _SIDE)
        sizes[wide] = legend_size(list(keys[wide]), width)
        heights[wide], below = 0, sizes[wide][1]
    shape = (n_rows, ncols) if ax is None else (1, len(keys))
    axes = panels(ax, shape, (width, n_rows * (_SIDE + max(0.5, *heights) + 0.3) + below))
    for spare in axes[len(keys) :]:
        spare.remove()
    return axes[: len(keys)], [n_columns for n_columns, _ in sizes], wide


def umap(
    mdata: Data,
    color: str | Sequence[str] | None = None,
    *,
    groupby: str | None = None,
    basis: str = "joint",
    query: str | None = None,
    modality: str | None = None,
    max_cells: int = MAX_CELLS,
    layer: Layer = None,
    groups: str | Sequence[str] | None = None,
    palette: Palette = None,
    ncols: int = 4,
    return_fig: bool = False,
    key: str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    ax: Panels = None,
    **kwargs: Any,
) -> Any:
    """Draw the reference and the queries on one UMAP, or one query on a UMAP of its own.

    The first call computes the coordinates, and keeps them in ``obsm[f"X_{key}_umap"]``, or in
    ``obsm[f"X_{key}_query_umap"]`` for the query's own.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    color
        What to colour by, in a panel each: ``"modality"``, ``"cell_type"`` (the reference's own
        labels and the queries' calls), a result such as ``"confidence"`` or ``"status"``, a
        column of ``obs``, or a gene. Cells without a value form a pale backdrop. By default the
        modality (on the joint UMAP), the type and the confidence.
    groupby
        A column of the query, such as ``"scbridge_group"``. A first panel gives each of its groups
        a colour, and writes its name on it. By default the only other panel is then the type.
    basis
        ``"joint"`` lays out the joint embedding, and ``"query"`` the query's own PCA or LSI. Or
        name an entry of the query's ``obsm``, such as ``"X_umap"``. It is drawn as it is if it
        has two or three columns, and otherwise laid out first.
    query
        The query whose own layout is drawn, if there are several.
    modality
        Colour only the cells of this modality.
    max_cells
        The most cells to draw. They are a random sample that holds every type.
    layer
        Where to read genes, as in `setup_mudata`. By default the counts, which are log-normalised.
    groups, palette, ncols, return_fig
        As in ``scanpy.pl.umap``.
    key, show, save, ax
        See :mod:`scbridge.pl`.
    **kwargs
        Other keywords of ``scanpy.pl.umap``, such as `size`, `alpha`, `cmap`, `vmax`, `title`,
        `frameon` and `legend_loc`.
    """
    results = Results(mdata, key)
    if basis == "joint" and query is not None:
        modality = modality or results.one_query(query)
    names = results.modalities if basis == "joint" else [results.one_query(query)]
    if color is None and groupby is not None:
        color = "cell_type"
    elif color is None:
        color = [*["modality"] * (basis == "joint"), "cell_type", "confidence"]
    colors = [color] if isinstance(color, str) else list(color)
    if groupby is not None:
        results.groups(results.queries[0] if query is None else query, groupby)
        colors = list(dict.fromkeys([groupby, *colors]))
    if modality not in (None, *names):
        raise InputError(f"`modality` is {modality!r}. Choose from {listed(names)}.")
    if not colors or ncols < 1:
        raise InputError("There is no panel to draw. Name a `color`, with `ncols` of 1 or more.")
    if max_cells < 10:
        raise InputError(f"`max_cells` is {max_cells}; it must be at least 10.")
    found = {name: _column(results, names, name) for name in colors}
    genes = [name for name, values in found.items() if values is None]
    expression = _open_genes(results, names, genes, layer) if genes else None
    placed = dict(zip(names, coordinates(results, names, basis, max_cells), strict=True))
    table = pd.DataFrame({name: values for name, values in found.items() if values is not None})
    if expression:
        table = pd.concat([table, _gene_values(expression, placed, genes)], axis=1)

    points = np.vstack(list(placed.values()))
    # In random order, so that no modality hides another.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(points[:, 0])))
    wanted = np.repeat([modality in (None, n) for n in placed], [*map(len, placed.values())])[rows]
    columns, keys = [], []
    for name in colors:
        values, colored = table[name].iloc[rows].where(wanted), None
        if name == groupby and values.dtype.kind == "f":
            values = values.map("{:g}".format, na_action="ignore").astype(object)
        if values.dtype.kind != "f":
            colored = _recolor(_key(results, name, values), palette)
            if groups is not None:
                chosen = {str(group) for group in np.ravel(groups)}
                colored = {group: c for group, c in colored.items() if group in chosen}
                values = values.where(values.isin(chosen))
        columns.append(values)
        keys.append(colored)
    if groups is not None and not any(keys):
        raise InputError(f"`groups` is {groups!r}, but no cell has that as its {listed(colors)}.")
    ours = [{} if "legend_loc" in kwargs else colored or {} for colored in keys]
    ours[0] = {} if groupby else ours[0]
    axes, key_columns, wide = _arrange(ours, ncols, ax)
    for i, (panel, name) in enumerate(zip(axes, colors, strict=True)):
        # The few cells that have a gene come to the front. Confident cells must not.
        style = {"title": text(_TITLES.get(name, name)), "sort_order": name in genes}
        style |= {"legend_loc": "on data", "legend_fontoutline": 2} if name == groupby else {}
        _scatter(panel, points[rows], columns[i], keys[i], style | _panel_style(kwargs, i))
        look = {"ncols": key_columns[i], "fontsize": kwargs.get("legend_fontsize") or FONT_SIZE}
        if i == wide:
            legend(panel.figure, ours[i], loc="outside lower center", **look)
        elif ours[i] and key_columns[i]:
            legend(panel, ours[i], loc="upper center", bbox_to_anchor=(0.5, -0.04), **look)
    drawn = finish(axes, f"{results.key}_umap", False if return_fig else show, save)
    return figure_of(axes) if return_fig else drawn
