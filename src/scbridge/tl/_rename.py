"""The user's own names for groups and types."""

import re
from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._data.columns import as_text
from scbridge._formats.text import MISSING, FilePath, read_rows, role_of
from scbridge._keys import UNKNOWN
from scbridge._results import Data, Results
from scbridge._review.groups import Review
from scbridge._review.renaming import Renaming, check_known

Names: TypeAlias = Mapping[Any, str | None] | pd.Series | pd.DataFrame | FilePath

_HEADINGS = {
    "group": "(scbridge|gcnsc)?group|(seurat)?clusters?|leiden|(old|from)(name|label)?",
    "name": "(new|to)(name|label|celltype)?|name|rename",
    "label": "(scbridge|gcnsc)?label|(cell)?type|annotation",
    "query": "query",
    "cells": "cells",
}
_role = partial(role_of, _HEADINGS)


def _cell(text: str) -> str:
    """Undo what a spreadsheet, and the guard against its formulas, do to a name."""
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", re.sub(r"^'(?=[=+@-])", "", text))
    return "" if text in MISSING else text


def _arranged(table: pd.DataFrame, groupby: str) -> pd.DataFrame:
    """Name the columns by their headings or, if there are two, by their order."""
    roles = ["group" if heading == groupby else _role(heading) for heading in table]
    if len(roles) == 2:
        swapped = roles[1] == "group" or (roles[0] == "name" and roles[1] == "label")
        roles = ["name", "group"] if swapped else ["group", "name"]
    found = [role for role in roles if role]
    if "group" not in found or not {"name", "label"} & {*found} or len({*found}) < len(found):
        raise InputError(
            f"Cannot tell which of the columns {show(table.columns)} holds the groups and which "
            "their names. Head one 'group', and one 'new_name'."
        )
    columns = zip(roles, table.items(), strict=True)
    table = pd.DataFrame({role: as_text(column) for role, (_, column) in columns if role})
    return table.replace({role: {"unknown": UNKNOWN} for role in ("name", "label")})


def _rows(names: Names, groupby: str) -> pd.DataFrame:
    if isinstance(names, Mapping | pd.Series):
        rows = pd.DataFrame(list(names.items()), columns=["group", "name"], dtype=object)
        return _arranged(rows, groupby)
    if isinstance(names, str | PathLike):
        names = read_rows(names).map(_cell)
        if any(_role(cell) or cell == groupby for cell in names.iloc[0]):
            names = names[1:].set_axis(names.iloc[0], axis=1)
    elif not isinstance(names, pd.DataFrame):
        raise InputError("Give `names` as a mapping from groups to names, a table or a path.")
    elif names.index.name is not None:
        names = names.reset_index()
    table = _arranged(names, groupby)
    table = table.assign(name=table.get("name", ""))
    return table if "label" in table else table[table["name"] != ""]


def _edited(rows: pd.DataFrame, review: Review) -> pd.DataFrame:
    """Take from a whole table of groups the rows with a new name, or with a changed label."""
    now = (
        review.votes.assign(model_label=review.model_labels)
        .reindex(rows["group"])
        .set_axis(rows.index)
    )
    if "cells" in rows:
        sizes = pd.to_numeric(rows["cells"].str.replace(r"\D", "", regex=True))
        if len(other := rows["group"][(sizes - now["cells"]).abs() > 0]):
            raise InputError(
                f"The table's groups {show(other)} have other numbers of cells than these results "
                "have, so it is of another run. Edit the table of this run."
            )
    # The table may be older than the last renaming, and so still hold the model's label.
    usual = (rows["label"] == now["label"]) | (rows["label"] == now["model_label"])
    changed = rows["label"].mask(usual, "")
    rows = rows.assign(name=rows["name"].where(rows["name"] != "", changed))
    return rows[rows["name"] != ""]


def _as_mapping(rows: pd.DataFrame) -> dict[str, str]:
    rows = rows[["group", "name"]].drop_duplicates()
    if len(twice := rows["group"][rows["group"].duplicated()]):
        raise InputError(f"{show(twice)} has two new names, so nothing was renamed. Keep one.")
    return dict(zip(rows["group"], rows["name"], strict=True))


def _name_groups(
    renaming: Renaming, results: Results, rows: pd.DataFrame, groupby: str, query: str | None
) -> None:
    done, advice = [], f" To rename types, set `groupby` to {results.keys.column('label')!r}."
    rows = rows if "query" in rows else rows.assign(query=results.one_query(query))
    for name, own in rows.groupby("query"):
        name = results.one_query(str(name))
        names = _as_mapping(
            _edited(own, Review(results, name, groupby)) if "label" in own else own
        )
        groups = results.groups(name, groupby)[0]
        check_known(names, set(groups), f"group of {groupby!r} called", advice)
        renaming.name_groups(results, name, groups, names)
        done += [
            f"{group} as {new!r}" if new else f"{group} no more" for group, new in names.items()
        ]
    if not done:
        raise InputError(
            "No group has a new name. Write the names in the column 'new_name'. To take names "
            "back, pass None as the names, or --undo to the command."
        )
    logger.info(f"Groups named: {', '.join(done)}.")


def rename(
    mdata: Data,
    names: Names | None,
    groupby: str | None = None,
    *,
    query: str | None = None,
    key: str | None = None,
) -> None:
    """Give groups or whole types your own names, in place and without training.

    The names go into ``scbridge_label``, also in the peaks' `obs`, and so into the tables, the
    plots and the report. The model's labels are kept in ``scbridge_model_label``. Its best match,
    confidence, status and nested levels stay as they were.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    names
        A mapping from groups to names, or a table or file with those two columns, or an edited
        table of :func:`label_groups`. Groups that get one name are merged. A name of None gives a
        group the model's labels back, and ``names=None`` undoes every renaming.
    groupby
        The column of the groups. By default it is ``"scbridge_group"``. With ``"scbridge_label"``,
        whole types are renamed, in every query.
    query
        The query whose groups are meant, if there are several and the table does not say.
    key
        The prefix of the results. Needed only if there are several.
    """
    results = Results(mdata, key)
    if any(adata.is_view for adata in results.mdata.mod.values()):
        raise InputError("This is a view, which cannot take new names. Pass the whole data.")
    renaming, label = Renaming.of(results), results.keys.column("label")
    groupby = groupby or results.keys.column("group")
    if groupby.startswith(f"{label}_"):
        raise InputError(f"To rename the types of any level, set `groupby` to {label!r}.")
    if names is None:
        for name in results.queries if query is None else [results.one_query(query)]:
            cells = np.full(results.mdata[name].n_obs, "", dtype=object)
            renaming.name_groups(results, name, cells, {"": ""})
        if query is None or len(results.queries) == 1:
            renaming = renaming.cleared()
    elif groupby == label:
        renaming.name_types(results, _as_mapping(_rows(names, groupby)))
    else:
        _name_groups(renaming, results, _rows(names, groupby), groupby, query)
    renaming.write(results)
