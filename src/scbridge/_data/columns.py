"""Labels and covariates: finding what describes the cells, and reading columns as text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._data.limits import check_limit

# What a missing value turns into after a trip through R, a spreadsheet or `astype(str)`.
_MISSING = frozenset({"", "nan", "na", "<na>", "n/a"})
_MAX_LIKELY_CLASSES = 500


@dataclass
class Classes:
    """The reference's cell types, at each level of nesting from coarse to fine."""

    levels: list[str]
    names: list[list[str]]
    #: For each level, the index in `names` of the group that holds each finest type.
    parents: list[np.ndarray]

    @property
    def finest(self) -> list[str]:
        """The types that the model is trained on."""
        return self.names[-1]


def _text(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)  # a missing value turns a column of integers into floats
    text = str(value).strip()
    return "" if text.lower() in _MISSING else text


def as_text(column: pd.Series) -> np.ndarray:
    """Give each value as text, and ``""`` for a missing one."""
    codes, values = pd.factorize(column)
    return np.array([*map(_text, values), ""], dtype=object)[codes]


def shared_rows(mdata: MuData, modality: str) -> np.ndarray:
    """Give the row of `mdata.obs` for each cell of a modality."""
    names = mdata[modality].obs_names
    positions = np.asarray(mdata.obsmap.get(modality, [])).ravel()
    present = np.flatnonzero(positions)
    rows = present[np.argsort(positions[present])]
    if mdata.obs_names[rows].equals(names):
        return rows
    if mdata.obs_names.is_unique and names.isin(mdata.obs_names).all():
        return mdata.obs_names.get_indexer(names)
    raise InputError(
        f"mdata.obs no longer matches the cells of modality {modality!r}. Call `mdata.update()`."
    )


def look_up(mdata: MuData, modality: str, key: str) -> np.ndarray | None:
    """Read a column from the modality or else from `mdata.obs`, if either has it."""
    if key in mdata[modality].obs:
        return as_text(mdata[modality].obs[key])
    names = [name for name in (key, f"{modality}:{key}") if name in mdata.obs]
    found = [as_text(mdata.obs[name].iloc[shared_rows(mdata, modality)]) for name in names]
    # A column that describes only other modalities is blank for this one.
    return max(found, key=lambda column: bool((column != "").any()), default=None)


def _likely_columns(mdata: MuData, modality: str) -> str:
    likely = {
        str(name).removeprefix(f"{modality}:"): None
        for table in (mdata[modality].obs, mdata.obs)
        for name, column in table.items()
        if column.dtype.kind != "f" and 2 <= column.nunique() <= _MAX_LIKELY_CLASSES
    }
    return show([name for name in likely if name.split(":")[0] not in mdata.mod], limit=12)


def find_column(mdata: MuData, modality: str, key: str, keyword: str = "labels_key") -> np.ndarray:
    """Read a column that must exist, as text."""
    column = look_up(mdata, modality, key)
    if column is None:
        raise InputError(
            f"Modality {modality!r} has no column {key!r}, and mdata.obs has neither {key!r} nor "
            f"'{modality}:{key}'. Set `{keyword}`; likely columns: "
            f"{_likely_columns(mdata, modality)}."
        )
    return column


def blank_unlabelled(labels: np.ndarray, unlabelled: Collection[str]) -> np.ndarray:
    """Replace the labels that mean "no label" with ``""``."""
    codes, values = pd.factorize(labels)
    return np.array(["" if v.lower() in unlabelled else v for v in values], dtype=object)[codes]


def unlabelled_names(category: Any) -> list[str]:
    """Give the lower-case labels that mean "no label". "Unknown" is always one: it is our call."""
    several = isinstance(category, Iterable) and not isinstance(category, str)
    given = category if several else [category]
    return sorted({_text(name).lower() for name in given} | {"unknown", "none"})


def find_batches(mdata: MuData, modality: str, key: str) -> np.ndarray:
    """Read the sample of each cell."""
    batches = find_column(mdata, modality, key, "batch_key")
    if n_missing := int((batches == "").sum()):
        raise InputError(
            f"Column {key!r} of modality {modality!r} is missing for {n_missing:,} cells. Give "
            "every cell a batch, or drop those cells."
        )
    return batches


def find_latent(mdata: MuData, modality: str, key: str) -> np.ndarray:
    """Read the `obsm` entry that gives a query's structure."""
    adata, where = mdata[modality], f"obsm[{key!r}] of modality {modality!r}"
    if key not in adata.obsm:
        raise InputError(f"There is no {where}. Set `structure_key` to one of {show(adata.obsm)}.")
    if sparse.issparse(adata.obsm[key]):
        raise InputError(f"{where} is sparse. Set `structure_key` to a dense embedding.")
    latent = np.asarray(adata.obsm[key], dtype=np.float32).reshape(adata.n_obs, -1)
    if not np.isfinite(latent).all():
        raise InputError(f"{where} has NaN or infinite values. Compute it for every cell.")
    return latent


def _group_of(fine: np.ndarray, coarse: np.ndarray, keys: tuple[str, str]) -> pd.Series:
    """Map each fine label to the one coarse label that goes with it."""
    pairs = pd.DataFrame({"fine": fine, "coarse": coarse})
    pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
    split = pairs["fine"][pairs["fine"].duplicated()].unique()
    if len(split):
        raise InputError(
            f"The reference's labels are not nested: {show(split)} in {keys[1]!r} fall under "
            f"more than one label of {keys[0]!r}. List `labels_key` from coarse to fine, and "
            "give each fine type one parent."
        )
    return pairs.set_index("fine")["coarse"]


def renamed(labels: np.ndarray, renames: Mapping[str, str]) -> np.ndarray:
    """Give the labels under their shared names."""
    codes, values = pd.factorize(labels)
    return np.array([renames.get(value, value) for value in values], dtype=object)[codes]


def fill_undivided(columns: list[np.ndarray]) -> list[np.ndarray]:
    """Let a group that a finer level of labels leaves blank keep its name there."""
    for coarse, fine in pairwise(columns):
        undivided = (fine == "") & ~pd.Series(coarse).isin(set(coarse[fine != ""])).to_numpy()
        fine[undivided] = coarse[undivided]
    return columns


def read_levels(
    mdata: MuData,
    modality: str,
    levels: Sequence[str],
    unlabelled: Collection[str],
    renames: Mapping[str, str],
) -> list[np.ndarray]:
    """Read each level of a reference's labels, under their shared names."""
    if not levels:
        raise InputError("`labels_key` is empty. Name the reference's column of labels.")
    columns = (renamed(find_column(mdata, modality, key), renames) for key in levels)
    return [blank_unlabelled(column, unlabelled) for column in columns]


def find_classes(
    mdata: MuData, modality: str, levels: Sequence[str], columns: list[np.ndarray]
) -> Classes:
    """List the types in the `columns` of a reference's levels, and how they nest."""
    columns = fill_undivided(columns)
    # In order of first appearance, so that renaming the types cannot change the fit.
    finest = [name for name in pd.unique(columns[-1]) if name]
    if len(finest) < 2:
        found = f"only the type {show(finest)}" if finest else "no labelled cell"
        raise InputError(
            f"Column {levels[-1]!r} of modality {modality!r} has {found}, and the reference needs "
            f"at least two types. Set `labels_key`; likely columns: "
            f"{_likely_columns(mdata, modality)}."
        )
    advice = "Set `labels_key` to a column of cell types, or to a coarser one."
    check_limit(len(finest), "types", f"Column {levels[-1]!r} of {modality!r}", advice)
    paths = [finest]
    for (coarse, fine), keys in reversed(
        list(zip(pairwise(columns), pairwise(levels), strict=True))
    ):
        group = _group_of(fine, coarse, keys)
        paths.insert(0, [group.get(name, name) for name in paths[0]])
    coded = [pd.factorize(np.array(path, dtype=object)) for path in paths]
    return Classes(list(levels), [list(names) for _, names in coded], [c for c, _ in coded])


def label_codes(labels: np.ndarray, classes: Classes, where: str) -> np.ndarray:
    """Give each label's index among the finest types, and -1 for ``""``."""
    codes = pd.Index(classes.finest, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    strange = pd.unique(labels[(codes < 0) & (labels != "")])
    if len(strange):
        raise InputError(
            f"{where} has labels that are not among the reference's types: {show(strange)}. "
            f"Spell them as the reference does ({show(classes.finest)}), or list them in "
            "`unlabeled_category`."
        )
    return codes
