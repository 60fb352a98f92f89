"""The calls as CSV files for R, spreadsheets and Loupe Browser."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from scbridge._formats.samples import unused_name
from scbridge._results import Results
from scbridge._review.groups import Review

LABELS, GROUPS, BY_SAMPLE = "labels.csv", "groups.csv", "labels-by-sample"
_COLUMNS = ("label", "best_match", "confidence", "status", "novel_group", "candidates")
_OF_A_LEVEL = ("label_", "confidence_")
_LATER = ("group", "model_label")
# A spreadsheet runs what starts like this, unless it is a plain number.
_FORMULA = re.compile(r"^(?![+-]\d+(\.\d+)?$)(?=[=+@\t\r-])")


def _write(table: pd.DataFrame, path: Path) -> None:
    def as_text(value: object) -> str:
        return _FORMULA.sub("'", str(value))

    words = table.select_dtypes(exclude="number")
    table = table.assign(**{str(n): c.map(as_text, na_action="ignore") for n, c in words.items()})
    path.parent.mkdir(exist_ok=True)
    # Loupe makes a group of each distinct value, so confidences keep two decimals.
    table.to_csv(path, index=False, float_format="%.2f", lineterminator="\n", encoding="utf-8")


def _table(results: Results, query: str) -> pd.DataFrame:
    calls = results.calls(query)
    names = [name for name in _COLUMNS if name in calls]
    names += [name for name in calls.columns if name.startswith(_OF_A_LEVEL)]
    names += [name for name in _LATER if name in calls]
    words = dict.fromkeys(calls[names].select_dtypes("category"), object)  # queries' levels differ
    table = calls[names].astype(words).rename(columns=results.keys.column)
    table.insert(0, "Barcode", results.mdata[query].obs_names.to_numpy(dtype=object))
    return table


def _groups(results: Results, query: str) -> pd.DataFrame:
    table = Review(results, query).table().rename_axis("group").reset_index().assign(new_name="")
    first = ["group", "label", "new_name", "doubt", "cells"]
    table = table[list(dict.fromkeys([*first, *table]))].round({"depth": 0})
    return table.assign(query=query) if len(results.queries) > 1 else table


class Sample(NamedTuple):
    """Some rows of a query, with the barcodes that they had in their own files."""

    query: str
    rows: np.ndarray
    barcodes: np.ndarray


def _samples(mdata: MuData, query: str, prefix: str) -> list[tuple[str, Sample]]:
    """Split a query that was read from several folders, and name the parts."""
    obs = mdata[query].obs
    if {"sample", "barcode"} <= set(obs):
        cells = obs[["sample", "barcode"]].astype(str).reset_index(drop=True)
        if list(cells["sample"] + "_" + cells["barcode"]) == list(obs.index):
            return [
                (f"{prefix}{name}", Sample(query, np.asarray(own.index), np.asarray(own)))
                for name, own in cells.groupby("sample", sort=False)["barcode"]
            ]
    return [(query, Sample(query, np.arange(len(obs)), obs.index.to_numpy(dtype=object)))]


def sample_files(mdata: MuData, queries: Sequence[str]) -> dict[str, Sample]:
    """Name a file for each sample, if there are several. This needs no results."""
    samples: dict[str, Sample] = {}
    for query in queries:
        for name, sample in _samples(mdata, query, f"{query}_" * (len(queries) > 1)):
            samples[unused_name(re.sub(r"[^\w-]+", "_", name), list(samples))] = sample
    return {f"{BY_SAMPLE}/{name}.csv": s for name, s in samples.items() if len(samples) > 1}


def write_label_tables(results: Results, folder: Path) -> None:
    """Write a table of the groups, one of all cells, and one for each of several samples.

    A Loupe file holds one sample under its original barcodes, which other samples share.
    """
    tables = {query: _table(results, query) for query in results.queries}
    for name, (query, rows, barcodes) in sample_files(results.mdata, results.queries).items():
        _write(tables[query].iloc[rows].assign(Barcode=barcodes), folder / name)
    for query, table in tables.items():
        if (batches := results.samples(query)) is not None:
            table["sample"] = batches
        if len(tables) > 1:
            table["query"] = query
    every = pd.concat(tables.values(), ignore_index=True)
    if len(tables) > 1 and every["Barcode"].duplicated().any():
        every["Barcode"] = every["query"] + "_" + every["Barcode"]
    _write(every, folder / LABELS)
    groups = [_groups(results, query) for query in tables if "group" in results.calls(query)]
    if groups:
        _write(pd.concat(groups), folder / GROUPS)
