"""Given query labels that name a type which the reference lacks."""

import numpy as np
import pandas as pd

from scbridge._checks import InputError
from scbridge._data.columns import Classes
from scbridge._data.limits import check_limit
from scbridge._data.spelling import is_near_miss


def find_new_types(labels: np.ndarray, classes: Classes, where: str) -> list[str]:
    """List the labels that are no reference type, and refuse any that nearly is one."""
    known = set(classes.finest)
    new = [name for name in pd.unique(labels) if name and name not in known]
    advice = "Set `query_labels_key` to a column of cell types."
    check_limit(len(known) + len(new), "types", f"{where}, with the reference,", advice)
    for name in new:
        if any(name in names for names in classes.names):
            raise InputError(
                f"{where} has the label {name!r}, which is a group of the reference's types. Give "
                "each cell its finest type, or leave it unlabelled."
            )
        if near := [other for other in classes.finest if is_near_miss(name, other)]:
            raise InputError(
                f"{where} has the label {name!r}, which is not among the reference's types but "
                f"close to {near[0]!r}. Spell it as the reference does or, if it is a new type, "
                "give it a name that differs more."
            )
    return new


def with_new_types(classes: Classes, new: list[str]) -> Classes:
    """Put new types after the reference's. At every level, each is a group of its own."""
    parents = [
        np.r_[parents, len(names) + np.arange(len(new))]
        for names, parents in zip(classes.names, classes.parents, strict=True)
    ]
    return Classes(classes.levels, [[*names, *new] for names in classes.names], parents)
