"""Checks and conversions of what the scores are given."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scbridge._checks import InputError


def check_same_cells(**arguments: Any) -> None:
    """Require one entry for each cell in every argument, in the same order where that shows."""
    for name, values in arguments.items():
        if np.ndim(values) == 0:
            raise InputError(
                f"`{name}` is {values!r}. Pass the values themselves, such as a column of `obs`."
            )
    sizes = {name: np.shape(values)[0] for name, values in arguments.items()}
    if len(set(sizes.values())) > 1:
        found = " and ".join(f"`{name}` has {size:,}" for name, size in sizes.items())
        raise InputError(f"Each argument needs one entry for each cell, but {found}.")
    if 0 in sizes.values():
        raise InputError("There are no cells to score. Check the subset that was passed.")
    indexes = [
        (name, values.index)
        for name, values in arguments.items()
        if isinstance(values, pd.Series | pd.DataFrame)
        and not isinstance(values.index, pd.RangeIndex)
    ]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if not index.equals(expected) and index.isin(expected).all():
            raise InputError(
                f"`{first}` and `{name}` list the same cells in different orders. "
                f"Pass `{name}.loc[{first}.index]`."
            )


def as_labels(values: ArrayLike, name: str) -> np.ndarray:
    """Return labels as text, so that the label 1 equals the label "1"."""
    labels = _one_each(np.asarray(values, dtype=object), name)
    if n_missing := pd.isna(labels).sum():
        raise InputError(
            f"`{name}` is missing for {n_missing:,} of {len(labels):,} cells. "
            "Leave those cells out, or fill in a label."
        )
    return labels.astype(str)


def as_flags(values: ArrayLike, name: str) -> np.ndarray:
    """Return true-or-false values as a boolean array."""
    flags = _one_each(np.asarray(values), name)
    if not pd.Series(flags).isin([False, True, 0, 1]).all():
        raise InputError(
            f"`{name}` must be true or false for each cell. Pass a comparison, such as "
            "`truth == predicted`."
        )
    return flags.astype(bool)


def as_scores(values: ArrayLike, name: str) -> np.ndarray:
    """Return one finite number for each cell."""
    return _finite(_one_each(np.asarray(values, dtype=float), name), name)


def as_points(values: ArrayLike, name: str) -> np.ndarray:
    """Return a finite matrix of cells × dimensions."""
    points = np.asarray(values)
    if points.ndim != 2:
        raise InputError(
            f"`{name}` must be a dense matrix of cells × dimensions, such as an entry of `obsm`."
        )
    return _finite(points, name)


def sample(cells: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `size` of `cells` at random, or all of them if there are no more."""
    return cells if len(cells) <= size else rng.choice(cells, size, replace=False)


def _one_each(values: np.ndarray, name: str) -> np.ndarray:
    if values.ndim != 1:
        raise InputError(
            f"`{name}` must hold one value for each cell, but has shape {values.shape}. "
            "Pass a single column."
        )
    return values


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError(f"`{name}` holds NaN or infinite values. Leave those cells out.")
    return values
