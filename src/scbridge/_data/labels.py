"""The labels of all references, under shared names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data.columns import Classes, fill_undivided, find_classes, read_levels
from scbridge._data.renames import find_renames
from scbridge._data.roles import as_names
from scbridge._data.spelling import spelling


def _check_spellings(classes: Classes, renames: list[dict[str, str]]) -> None:
    """Refuse one name in two spellings, unless the user has renamed each to itself."""
    kept = {old for table in renames for old, new in table.items() if old == new}
    for level, names in zip(classes.levels, classes.names, strict=True):
        first: dict[str, str] = {}
        table = {name: first.setdefault(spelling(name), name) for name in names}
        if table := {a: b for a, b in table.items() if a != b and not {a, b} <= kept}:
            pair = next(iter(table.items()))
            raise InputError(
                f"The labels in {level!r} spell one name in several ways, which would split its "
                f"cells between two types. Add this table to `rename_labels`: {table}. If two of "
                f"them are different types, rename each to itself: { {n: n for n in pair} }."
            )


def find_labels(
    mdata: MuData, names: list[str], labels_key: Any, rename_labels: Any, unlabelled: list[str]
) -> tuple[Classes, list[list[str]], list[dict[str, str]]]:
    """Give the types of all references, and each one's columns of labels and new names."""
    by_name = labels_key if isinstance(labels_key, Mapping) else dict.fromkeys(names, labels_key)
    levels = {n: as_names(by_name.get(n, []), "labels_key") for n in names}
    if set(by_name) != set(names) or len({*map(len, levels.values())}) > 1:
        raise InputError(
            f"`labels_key` is {labels_key!r}. Pass the columns that all references have, or map "
            f"each of {show(names)} to as many columns of its own."
        )
    own = {n: set().union(*read_levels(mdata, n, levels[n], (), {})) for n in names}
    renames = find_renames(rename_labels, own)
    columns = [
        read_levels(mdata, name, levels[name], unlabelled, new)
        for name, new in zip(names, renames, strict=True)
    ]
    joined = [np.concatenate(level) for level in zip(*columns, strict=True)]
    classes = find_classes(mdata, names[0], levels[names[0]], joined)
    for name, found in zip(names, columns, strict=True):
        if set(fill_undivided(found)[-1]).isdisjoint(classes.finest):
            raise InputError(
                f"Column {levels[name][-1]!r} of modality {name!r} has no labelled cell. Set "
                "`labels_key`, or leave it out of `reference`."
            )
    _check_spellings(classes, renames)
    return classes, list(levels.values()), renames
