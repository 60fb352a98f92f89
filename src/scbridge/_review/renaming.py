"""Giving groups and types the user's own names, and taking them back."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from scbridge._checks import InputError, show
from scbridge._data.columns import as_text, renamed
from scbridge._keys import UNKNOWN
from scbridge._results import RENAMES, Results, in_order

#: The column that keeps the labels as the model gave them, once any has been renamed.
MODEL_LABEL = "model_label"


def _followers(results: Results, query: str) -> list[tuple[AnnData, np.ndarray, np.ndarray]]:
    """Give each modality that holds a query's calls, with its rows and the query's."""
    own, column = results.mdata[query], results.keys.column("confidence")
    found = [(own, np.arange(own.n_obs), np.arange(own.n_obs))]
    for name, adata in results.mdata.mod.items():
        if name in results.queries or column not in adata.obs:
            continue
        if adata.obs_names.equals(own.obs_names):
            rows = np.arange(own.n_obs)
        elif adata.obs_names.is_unique:
            rows = adata.obs_names.get_indexer(own.obs_names)
        else:
            continue
        # Samples share barcodes, so a name alone does not make it the same cell.
        ours = np.flatnonzero(rows >= 0)
        ours = ours[adata.obs[column].to_numpy()[rows[ours]] == own.obs[column].to_numpy()[ours]]
        found.append((adata, rows[ours], ours))
    return found


def _labels(results: Results, adata: AnnData, column: str = "label") -> np.ndarray:
    name = results.keys.column(column)
    return as_text(adata.obs[name if name in adata.obs else results.keys.column("label")])


def _set(results: Results, adata: AnnData, labels: np.ndarray) -> None:
    label, kept = results.keys.column("label"), results.keys.column(MODEL_LABEL)
    if kept not in adata.obs:
        adata.obs[kept] = adata.obs[label]
    adata.obs[label] = pd.Categorical(labels, in_order(set(labels) - {""}))
    for record in (results.record, adata.uns.get(results.key, {})):
        record["columns"] = list(dict.fromkeys([*record.get("columns", ()), kept]))


def _record(results: Results, table: pd.DataFrame) -> None:
    results.record.pop("renames", None)
    if len(table):
        table = table[RENAMES].reset_index(drop=True).rename(index=str)
        results.record["renames"] = table.astype("category")


def _labelled(results: Results) -> list[AnnData]:
    label = results.keys.column("label")
    return [adata for adata in results.mdata.mod.values() if label in adata.obs]


def _check(names: Mapping[str, str], known: set[str], what: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"There is no {what} {show(unknown)}, so nothing was renamed. There are "
            f"{show(in_order(known), 30)}."
        )


def check_groups(results: Results, query: str, groupby: str, names: Mapping[str, str]) -> None:
    """Refuse names for groups that a query lacks."""
    known = set(results.groups(query, groupby)[0]) - {""}
    _check(names, known, f"group of {groupby!r} called")


def rename_groups(results: Results, query: str, groupby: str, names: Mapping[str, str]) -> None:
    """Label all cells of some groups. An empty name gives a group the model's labels back."""
    groups, table = results.groups(query, groupby)[0], results.renames
    own, chosen = results.mdata[query], pd.Series(groups).isin(list(names)).to_numpy()
    given = renamed(groups, names)
    earlier = renamed(_labels(results, own, MODEL_LABEL), results.renamed_types)
    new = np.where(given == "", earlier, given)
    for adata, rows, ours in _followers(results, query):
        labels = _labels(results, adata)
        labels[rows[chosen[ours]]] = new[ours[chosen[ours]]]
        _set(results, adata, labels)
    same = (table["query"] == query) & (table["groupby"] == groupby)
    added = [(query, groupby, group, name) for group, name in names.items() if name]
    kept = table[~(same & table["group"].isin(list(names)))]
    _record(results, pd.concat([kept, pd.DataFrame(added, columns=RENAMES)]))


def rename_types(results: Results, names: Mapping[str, str]) -> None:
    """Rename labels in every query. An empty name gives their cells the model's labels back."""
    parts, table, column = _labelled(results), results.renames, results.keys.column("label")
    types = {*results.classes, UNKNOWN}
    types |= {name for adata in parts for name in _labels(results, adata, MODEL_LABEL)}
    shown = {name: results.renamed_types.get(name, name) for name in in_order(types - {""})}
    labels = {name for adata in parts for name in _labels(results, adata)}
    _check(names, {*shown.values(), *labels} - {""}, "label")
    for adata in parts:
        new = renamed(_labels(results, adata), names)
        _set(results, adata, np.where(new == "", _labels(results, adata, MODEL_LABEL), new))
    of_groups = table[table["groupby"] != column]
    of_groups = of_groups.assign(name=[names.get(name, name) for name in of_groups["name"]])
    rows = [("", column, old, names.get(name, name)) for old, name in shown.items()]
    table = pd.concat([pd.DataFrame(rows, columns=RENAMES), of_groups])
    unchanged = (table["groupby"] == column) & (table["group"] == table["name"])
    _record(results, table[(table["name"] != "") & ~unchanged])


def undo(results: Results) -> None:
    """Give every cell the model's label back."""
    label, kept = results.keys.column("label"), results.keys.column(MODEL_LABEL)
    for adata in _labelled(results):
        if kept in adata.obs:
            adata.obs[label] = adata.obs.pop(kept)
    for record in (
        results.record,
        *(adata.uns.get(results.key, {}) for adata in _labelled(results)),
    ):
        record["columns"] = [name for name in record.get("columns", ()) if name != kept]
    results.record.pop("renames", None)


def repeat(results: Results, renames: pd.DataFrame) -> None:
    """Apply the record of earlier `renames` to labels that were drawn anew."""
    of_types = renames["groupby"] == results.keys.column("label")
    if of_types.any():
        names = dict(zip(renames["group"][of_types], renames["name"][of_types], strict=True))
        for adata in _labelled(results):
            _set(results, adata, renamed(_labels(results, adata), names))
        _record(results, renames[of_types])
    for (query, groupby), rows in renames[~of_types].groupby(["query", "groupby"], sort=False):
        names = dict(zip(rows["group"], rows["name"], strict=True))
        rename_groups(results, str(query), str(groupby), names)
