"""The report's tables, as rows for the template."""

from typing import Any

import pandas as pd

from scbridge._keys import STATUSES, UNKNOWN
from scbridge._results import Results
from scbridge.pl._colors import in_order

Row = dict[str, Any]
_TYPE_MARKERS = 4


def summary(calls: pd.DataFrame, n_cells: int) -> Row:
    """Count some of a query's `n_cells` cells, by status."""
    return {
        "cells": len(calls),
        "share": len(calls) / n_cells,
        "confidence": calls["confidence"].median(),
        "unknown": (calls["label"] == UNKNOWN).mean(),
        "statuses": {status: (calls["status"] == status).mean() for status in STATUSES},
    }


def _genes(markers: pd.DataFrame, column: str, name: object) -> list[str]:
    return list(markers["gene"][markers[column] == name])


def by_type(results: Results, query: str) -> list[Row]:
    """Describe the cells given each label, the commonest first and "Unknown" last."""
    calls, markers = results.calls(query), results.diagnostics(query)["markers"]
    sizes = results.cell_types(results.reference).value_counts() if results.reference else {}
    rows = [
        summary(cells, len(calls))
        | {
            "name": name,
            "reference_cells": None if name == UNKNOWN else sizes.get(name),
            "markers": _genes(markers, "cell_type", name)[:_TYPE_MARKERS],
        }
        for name, cells in calls.groupby("label", observed=True)
    ]
    return sorted(rows, key=lambda row: (row["name"] == UNKNOWN, -row["cells"]))


def by_sample(results: Results, query: str) -> list[Row]:
    """Describe each sample, if the query has samples."""
    calls, samples = results.calls(query), results.samples(query)
    if samples is None:
        return []
    rows = {str(name): summary(cells, len(calls)) for name, cells in calls.groupby(samples)}
    return [rows[name] | {"name": name} for name in in_order(rows)]


def novel_groups(results: Results, query: str) -> list[Row]:
    """Describe each group of cells that match no reference type."""
    calls, markers = results.calls(query), results.diagnostics(query)["novel_markers"]
    rows = []
    for name, cells in calls.groupby("novel_group", observed=True):
        nearest = cells["best_match"].value_counts(normalize=True)
        rows.append(
            summary(cells, len(calls))
            | {
                "name": name,
                "nearest": nearest.index[0],
                "nearest_share": nearest.iloc[0],
                "markers": _genes(markers, "group", name),
            }
        )
    return rows
