"""Reading `rename_labels`, in any of its forms."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

import pandas as pd

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._data.columns import as_text
from scbridge._formats.text import read_rows, role_of

_OF_LABELS = "(names?|labels?|(cell)?types?)?"
_HEADINGS = {
    "old": f"(old|from|original|before){_OF_LABELS}",
    "new": f"(new|to|shared|renamed|after){_OF_LABELS}",
    "reference": "reference|modality|study|dataset",
    "notes": "notes?|comments?|remarks?|description|reason",
}
_role = partial(role_of, _HEADINGS)


def _arranged(table: pd.DataFrame, labels: Mapping[str, set[str]]) -> pd.DataFrame:
    """Give the columns reference, old and new, found by their headings or else by their values."""
    roles = [*map(_role, table.columns)]
    table = pd.DataFrame(dict(enumerate(as_text(c) for _, c in table.items())), dtype=object)
    found = {role: i for i, role in enumerate(roles) if role}
    free = [i for i in table if roles[i] is None]
    if "reference" not in found and len(free) + len(found.keys() & {"old", "new"}) > 2:
        # The first row may be a heading that is not known here.
        named = (table[i] if table[i][1:].eq("").all() else table[i][1:] for i in free)
        if of_references := [c.name for c in named if c.isin(["", *labels]).all()]:
            found["reference"] = free.pop(free.index(of_references[0]))
    if "old" not in found and free:
        # A row that keeps its name does not say which column is which.
        known, changed = set().union(*labels.values()), table[free].nunique(axis=1) > 1
        matching = (i for i in free if table[i][changed].isin(known - {""}).any())
        found["old"] = free.pop(free.index(next(matching, free[0])))
    if "new" not in found and free and (len(free) == 1 or found["old"] < free[0]):
        found["new"] = free[0]
    if not {"old", "new"} <= found.keys():
        raise InputError(
            "Cannot tell which columns of `rename_labels` hold the old names and the new ones. "
            "Head them 'old' and 'new', and head a column that names the reference 'reference'."
        )
    return pd.DataFrame({"reference": ""} | {role: table[i] for role, i in found.items()})


def _rows(given: Any, labels: Mapping[str, set[str]]) -> pd.DataFrame:
    """Give the columns reference, old and new. A blank reference stands for all."""
    if isinstance(given, str | PathLike):
        given = read_rows(given)
        if any(_role(cell) in ("old", "new", "notes") for cell in given.iloc[0]) and not any(
            cell in own for cell in given.iloc[0] for own in labels.values() if cell
        ):
            given = given[1:].set_axis(given.iloc[0], axis=1)
    elif isinstance(given, Mapping | pd.Series):
        rows = [
            row
            for key, value in given.items()
            for row in (
                [(key, *pair) for pair in value.items()]
                if isinstance(value, Mapping)
                else [("", key, value)]
            )
        ]
        given = pd.DataFrame(rows, columns=["reference", "old", "new"], dtype=object)
    if not isinstance(given, pd.DataFrame) or given.shape[1] < 2:
        raise InputError(
            "`rename_labels` takes a mapping from old names to new ones, or a table with those "
            "two columns. To rename in one reference only, put a column with its name first."
        )
    return _arranged(given, labels)


def find_renames(given: Any, labels: Mapping[str, set[str]]) -> list[dict[str, str]]:
    """Give the new names for each reference, of the `labels` that it has."""
    if given is None:
        return [{} for _ in labels]
    table, found, used = _rows(given, labels), [], set[int]()
    for name, own in labels.items():
        rows = table[table["reference"].isin(["", name]) & table["old"].isin(own - {""})]
        used.update(rows.index)
        rows = rows[["old", "new"]].drop_duplicates()
        if len(twice := rows["old"][rows["old"].duplicated()]):
            raise InputError(f"`rename_labels` gives {show(twice)} two new names. Keep one.")
        found.append(dict(zip(rows["old"], rows["new"], strict=True)))
    idle = table.drop(list(used))
    if len(idle):
        olds = (idle["reference"] + ": ").where(idle["reference"] != "", "") + idle["old"]
        examples = sorted(set().union(*labels.values()) - {""})
        said = (
            f"`rename_labels` renames {show(olds, 50)}, but the labels of {show(labels)} are "
            f"{show(examples)}."
        )
        if not used:
            raise InputError(f"{said} Put the old names first, spelled as they are there.")
        logger.warning(f"{said} Those rows rename nothing, so check their spelling.")
    return found
