"""Reading back the results that a model wrote into a MuData."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data.columns import as_text, find_column, look_up, renamed
from scbridge._formats.bundle import bundle
from scbridge._keys import GIVEN_NAME, UNKNOWN, ResultKeys

#: What holds results: a MuData, or the AnnData that `load_query_data` took.
Data: TypeAlias = MuData | AnnData


def in_order(names: Iterable[str]) -> list[str]:
    """Sort the distinct `names` as people count, "2" before "10", with "Unknown" last."""

    def rank(name: str) -> tuple[bool, list[str], str]:
        parts = re.split(r"([0-9]+)", name.casefold())
        return name == UNKNOWN, [p.zfill(20) if i % 2 else p for i, p in enumerate(parts)], name

    return sorted(set(names), key=rank)


def _find_key(mdata: Data, key: str | None) -> str:
    records = mdata.uns if isinstance(mdata, Data) else {}
    keys = [k for k, v in records.items() if isinstance(v, Mapping) and "diagnostics" in v]
    if not keys and not isinstance(mdata, MuData):
        raise InputError(
            f"Expected the MuData that a model was trained on, not a {type(mdata).__name__} "
            "without the record of a run. Pass `model.adata`, or the AnnData that "
            "`load_query_data` took."
        )
    if not keys:
        raise InputError("This MuData has no results in `uns`. Train a model on it first.")
    if key is None and len(keys) > 1:
        raise InputError(f"This MuData has several results. Set `key` to one of {show(keys)}.")
    if key is not None and key not in keys:
        raise InputError(f"There are no results under {key!r}. Set `key` to one of {show(keys)}.")
    return key or keys[0]


class Results:
    """One run's results, as a model wrote them or as they come back from a file."""

    def __init__(self, mdata: Data, key: str | None = None) -> None:
        self.key = _find_key(mdata, key)
        self.keys = ResultKeys(self.key)
        self.record: dict[str, Any] = mdata.uns[self.key]
        if isinstance(mdata, AnnData):
            mdata = bundle({str(self.record["queries"][0]): mdata})
            mdata.uns[self.key] = self.record
        self.mdata: MuData = mdata
        self.classes = [str(name) for name in self.record["classes"]]
        #: The types after these are new ones, which given labels name.
        self.n_reference_types = int(self.record.get("n_reference_types", len(self.classes)))
        self.queries = [str(name) for name in self.record["queries"] if name in mdata.mod]
        plain = {"levels": self.record["levels"], "old_names": [], "new_names": []}
        self._labels = self.record.get("references") or {str(self.record["reference"]): plain}
        #: Empty for a reused model, or once the references are dropped from the MuData.
        self.references = [name for name in mdata.mod if name in self._labels]
        self.modalities = self.references + self.queries
        if not self.queries:
            raise InputError(
                f"The results are of {show(self.record['queries'])}, but this MuData has only "
                f"{show(mdata.mod)}. Pass the one that the model was trained on."
            )

    def one_query(self, query: str | None) -> str:
        """Check the name of a query, or name the only one."""
        if query is None and len(self.queries) == 1:
            return self.queries[0]
        if query not in self.queries:
            raise InputError(f"`query` is {query!r}. Set it to one of {show(self.queries)}.")
        return str(query)

    def title(self, reference: str) -> str:
        """Give a reference's heading in a plot."""
        return "Reference" if len(self.references) == 1 else f"Reference ({reference})"

    def diagnostics(self, query: str) -> dict[str, Any]:
        """Give the verdict, markers and measures of one query."""
        return self.record["diagnostics"][query]

    def calls(self, query: str) -> pd.DataFrame:
        """Give a query's result columns, without their prefix and indexed by position."""
        obs = self.mdata[query].obs
        table = obs[[name for name in self.record["columns"] if name in obs]]
        return table.rename(columns=lambda c: c[len(self.key) + 1 :]).reset_index(drop=True)

    def groups(
        self, query: str, groupby: str, keyword: str = "groupby"
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Give each cell's group as text, ``""`` if it has none, and the value behind each text.

        Tables show the values, so that they can be joined to the column.
        """
        if groupby == self.keys.column("group") and groupby not in self.mdata[query].obs:
            raise InputError(
                "These results have no groups, as those of earlier releases do not. Train again, "
                f"or set `{keyword}` to a column of your own clusters."
            )
        groups = find_column(self.mdata, query, groupby, keyword)
        if (groups == "").all():
            raise InputError(
                f"Column {groupby!r} is missing for every cell of {query!r}. Set `{keyword}` to a "
                "column of that query's clusters or samples."
            )
        values: dict[str, Any] = {}
        for table in (self.mdata.obs, self.mdata[query].obs):
            for name in (f"{query}:{groupby}", groupby):
                if name in table:
                    distinct = table[name].drop_duplicates()
                    values |= zip(as_text(distinct), distinct, strict=True)
        return groups, values

    @property
    def renamed_types(self) -> dict[str, str]:
        """The user's names for whole types."""
        return {str(old): str(new) for old, new in self.record.get("renamed_types", ())}

    def given_names(self, query: str) -> np.ndarray:
        """Give the name that the user gave each cell's group, as it now reads, or ``""``."""
        obs = self.mdata[query].obs
        given = obs.get(self.keys.column(GIVEN_NAME), pd.Series("", obs.index))
        return renamed(as_text(given), self.renamed_types)

    def cell_types(self, modality: str) -> pd.Series:
        """Give a reference's own labels, or a query's calls, as text."""
        if modality not in self.references:
            return self.calls(modality)["label"].astype(object)
        types = pd.Series(UNKNOWN, index=range(self.mdata[modality].n_obs), dtype=object)
        labels = self._labels[modality]
        renames = dict(zip(labels["old_names"], labels["new_names"], strict=True))
        for level in labels["levels"]:  # a group that is not divided is itself a type
            column = renamed(find_column(self.mdata, modality, level), renames)
            given = pd.Series(column, dtype=object)
            types = given.where(given.isin(self.classes), types)
        return pd.Series(renamed(types.to_numpy(), self.renamed_types), dtype=object)

    def samples(self, query: str) -> pd.Series | None:
        """Give the sample of each cell, if the query was set up with batches."""
        key = self.diagnostics(query)["batch_key"]
        column = look_up(self.mdata, query, key) if key else None
        return None if column is None else pd.Series(column, dtype=object)


def joint_anndata(mdata: Data, *, key: str | None = None) -> AnnData:
    """Stack the reference and the queries, for scanpy's neighbours, UMAP and Leiden.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results.
    key
        The prefix of those results, such as ``"scbridge"``. Needed only if there are several.

    Returns
    -------
    An AnnData without genes, reference cells first. ``obsm[f"X_{key}"]`` is the embedding.
    ``obs`` has ``modality``, ``barcode``, ``cell_type`` (the reference's own labels and the
    queries' calls) and the result columns, which are missing for reference cells.
    """
    results = Results(mdata, key)
    mdata, names, embedding = results.mdata, results.modalities, results.keys.embedding
    sizes = [mdata[name].n_obs for name in names]
    calls = pd.concat([results.calls(name) for name in results.queries], ignore_index=True)
    obs = calls.set_axis(range(sum(sizes) - len(calls), sum(sizes))).reindex(range(sum(sizes)))
    obs = obs.astype({c: "category" for c, column in obs.items() if column.dtype.kind == "O"})
    obs = obs.rename(columns=results.keys.column)
    obs["cell_type"] = pd.Categorical(np.concatenate([results.cell_types(n) for n in names]))
    obs["modality"] = pd.Categorical.from_codes(np.repeat(range(len(names)), sizes), names)
    obs["barcode"] = np.concatenate([mdata[n].obs_names.to_numpy(dtype=object) for n in names])
    obs.index = obs.index.astype(str)
    return AnnData(obs=obs, obsm={embedding: np.vstack([mdata[n].obsm[embedding] for n in names])})
