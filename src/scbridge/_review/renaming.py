"""Giving groups and types the user's own names, and taking them back.

A cell's label is the name that its group was given, or else the model's label; and either of those
then passes through the new names of whole types. Each cell keeps both, so nothing depends on the
columns that the groups were read from.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._data.columns import as_text, renamed, shared_rows
from scbridge._keys import GIVEN_NAME, MODEL_LABEL, UNKNOWN
from scbridge._results import Results, in_order


def _column(results: Results, modality: str, name: str) -> np.ndarray | None:
    column = results.mdata[modality].obs.get(results.keys.column(name))
    return None if column is None else as_text(column)


def _followers(results: Results, query: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Give each modality that holds a query's calls, with its rows and the query's."""
    own, column = results.mdata[query], results.keys.column("confidence")
    for name, adata in results.mdata.mod.items():
        if (name != query and name in results.queries) or column not in adata.obs:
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
        yield name, rows[ours], ours


def check_known(names: Mapping[str, str], known: set[str], what: str, advice: str = "") -> None:
    """Refuse new names for what is not there."""
    if unknown := [name for name in names if name not in known - {""}]:
        raise InputError(
            f"There is no {what} {show(unknown)}, so nothing was renamed. There are "
            f"{show(in_order(known - {''}), 30)}.{advice}"
        )


@dataclass
class Renaming:
    """All of the user's names. Nothing in the results changes before `write`."""

    #: For each modality with labels, the name that each cell's group was given, or ``""``.
    given: dict[str, np.ndarray]
    #: The new names of whole types.
    types: dict[str, str]

    @classmethod
    def of(cls, results: Results) -> "Renaming":
        """Read the names. A label that was edited by hand after a renaming counts as given."""
        given, types = {}, results.renamed_types
        for name in results.mdata.mod:
            if (labels := _column(results, name, "label")) is not None:
                given[name] = np.full(len(labels), "", dtype=object)
                if (own := _column(results, name, MODEL_LABEL)) is not None:
                    found = as_text(results.mdata[name].obs[results.keys.column(GIVEN_NAME)])
                    expected = renamed(np.where(found == "", own, found), types)
                    given[name] = np.where(labels == expected, found, labels)
        return cls(given, types)

    @property
    def names(self) -> list[str]:
        """Every name that is in use."""
        return in_order(
            {*self.types.values(), *(n for x in self.given.values() for n in x)} - {""}
        )

    def cleared(self) -> "Renaming":
        """Give the same cells with no names."""
        return Renaming({name: np.full(len(x), "") for name, x in self.given.items()}, {})

    def name_groups(
        self, results: Results, query: str, groups: np.ndarray, names: Mapping[str, str]
    ) -> None:
        """Name the cells of some of a query's `groups`. An empty name takes one back."""
        chosen, new = pd.Series(groups).isin(list(names)).to_numpy(), renamed(groups, names)
        for name, rows, ours in _followers(results, query):
            self.given[name][rows[chosen[ours]]] = new[ours[chosen[ours]]]

    def name_types(self, results: Results, names: Mapping[str, str]) -> None:
        """Rename labels as they now read. An empty name takes their last renaming back."""
        types = {*results.classes, UNKNOWN, *self.types}
        for name, given in self.given.items():
            types |= {*given, *_own_labels(results, name)}
        shown = {name: self.types.get(name, name) for name in in_order(types - {""})}
        check_known(names, set(shown.values()), "label")
        of_groups = {old: "" for old, new in names.items() if not new}
        of_groups = {old: "" for old in of_groups if old not in self.types.values()}
        self.given = {name: renamed(given, of_groups) for name, given in self.given.items()}
        new = {old: names.get(name, name) or old for old, name in shown.items()}
        self.types = {old: name for old, name in new.items() if name != old}

    def write(self, results: Results) -> None:
        """Put the labels into the results, or with no name left, the model's own."""
        label, kept, named = map(results.keys.column, ("label", MODEL_LABEL, GIVEN_NAME))
        added = [kept, named] if self.names else []
        for name, given in self.given.items():
            adata, own = results.mdata[name], _own_labels(results, name)
            model_labels = adata.obs[kept if kept in adata.obs else label]
            adata.obs.drop(columns=[kept, named], errors="ignore", inplace=True)
            adata.obs[label] = model_labels
            if added:
                labels = renamed(np.where(given == "", own, given), self.types)
                adata.obs[kept] = model_labels
                for column, values in ((label, labels), (named, given)):
                    adata.obs[column] = pd.Categorical(values, in_order(set(values) - {""}))
            for record in (results.record, adata.uns.get(results.key, {})):
                others = [c for c in record.get("columns", ()) if c not in (kept, named)]
                record["columns"] = others + added
            _refresh_pulled(results, name, label)
        results.record.pop("renamed_types", None)
        if self.types:
            results.record["renamed_types"] = np.array(list(self.types.items()), dtype=object)


def _own_labels(results: Results, modality: str) -> np.ndarray:
    own = _column(results, modality, MODEL_LABEL)
    return (
        as_text(results.mdata[modality].obs[results.keys.column("label")]) if own is None else own
    )


def _refresh_pulled(results: Results, modality: str, label: str) -> None:
    """Update the copy of the labels that mudata may have made in the `obs` of the whole."""
    mdata = results.mdata
    for column in {f"{modality}:{label}", label} & set(mdata.obs):
        values = mdata.obs[column].to_numpy(object, copy=True)
        values[shared_rows(mdata, modality)] = mdata[modality].obs[label].to_numpy(object)
        mdata.obs[column] = pd.Categorical(values)
