"""Data in the form that anndata can write, whatever tool its tables came from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._formats.samples import unused_name

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.BooleanArray, pd.arrays.StringArray)


def _is_plain(values: pd.Series | pd.Index) -> bool:
    """Tell numbers or text, with no gaps that their type cannot hold."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufc":
        return True
    return pd.api.types.infer_dtype(values) in ("string", "empty") and not values.isna().any()


def _column(column: pd.Series) -> Any:
    """Keep what has an encoding, and turn anything else (dates, mixed types) into text."""
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if _is_plain(column.cat.categories if categorical else column):
        return column.array
    column = column.convert_dtypes() if column.dtype == object else column  # flags with gaps
    if isinstance(column.array, _NULLABLE):
        return column.array
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return pd.Categorical(column.astype(object).map(str, na_action="ignore").astype(object))


def _table(table: pd.DataFrame) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, column in table.items():
        # "/" divides HDF5's paths, and "_index", which SeuratDisk writes, is anndata's own.
        key = "index_name" if name == "_index" else str(name).replace("/", "_") or "column"
        if key in columns or (key != name and key in table):
            key = unused_name(key, [*columns, *map(str, table)])
        columns[key] = _column(column)
    name = table.index.name  # it is stored as one more column
    keep_name = isinstance(name, str) and name not in columns and "/" not in name
    return pd.DataFrame(columns, index=table.index.rename(name if keep_name else None))


def _tables(elements: Mapping[str, Any], index: pd.Index | None = None) -> dict[str, Any]:
    found = {key: value for key, value in elements.items() if key is not None}
    for key, value in found.items():
        if isinstance(value, pd.DataFrame):
            found[key] = _table(value if index is None else value.set_axis(index))
        elif isinstance(value, Mapping):
            found[key] = _tables(value)
    return found


def _modality(adata: AnnData) -> AnnData:
    """Give a modality that shares the matrices of `adata`, unless its counts are on disk."""
    obs, var = _table(adata.obs), _table(adata.var)
    parts = {"obs": obs, "var": var, "obsm": _tables(adata.obsm, obs.index)}
    if not adata.isbacked:
        parts |= {"X": adata.X, "layers": _tables(adata.layers), "obsp": dict(adata.obsp)}
        parts |= {"varm": _tables(adata.varm, var.index), "varp": dict(adata.varp)}
        if (raw := adata.raw) is not None:
            raw_var = _table(raw.var)
            parts["raw"] = {"X": raw.X, "var": raw_var, "varm": _tables(raw.varm, raw_var.index)}
    return AnnData(**parts, uns=_tables(adata.uns))


def _positions(maps: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Where names repeat, mudata 0.3 makes these floats, and then cannot always read them."""
    return {name: np.asarray(rows, np.uint32) for name, rows in maps.items()}


def storable(mdata: MuData) -> MuData:
    """Give a MuData that can be written, and leave `mdata` as it is."""
    obs, var = _table(mdata.obs), _table(mdata.var)
    parts = {"obsm": _tables(mdata.obsm, obs.index), "varm": _tables(mdata.varm, var.index)}
    parts |= {"obsp": dict(mdata.obsp), "varp": dict(mdata.varp)}
    parts |= {"obsmap": _positions(mdata.obsmap), "varmap": _positions(mdata.varmap)}
    modalities = {name: _modality(adata) for name, adata in mdata.mod.items()}
    stored = MuData(modalities, obs=obs, var=var, uns=_tables(mdata.uns), axis=mdata.axis, **parts)
    # mudata 0.3 has joined the modalities' columns again, even those whose types clash.
    stored.obs, stored.var = _table(stored.obs), _table(stored.var)
    for maps in (stored.obsmap, stored.varmap):
        maps.update(_positions(maps))
    return stored
