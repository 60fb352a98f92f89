"""The report's tables, as rows for the template."""

from collections import Counter
from typing import Any

import pandas as pd

from scbridge._keys import STATUSES, UNKNOWN
from scbridge._results import Results, in_order
from scbridge.pl._composition import MAX_GROUPS
from scbridge.tl._proportions import shares_by_group

Row = dict[str, Any]
_TYPE_MARKERS = 4
#: A type counts as found from this many confident cells, if they are this share of its calls.
MIN_CONFIDENT_CELLS, MIN_CONFIDENT_SHARE = 3, 0.05
_RIVALS, _MIN_RIVAL_SHARE = 3, 0.1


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


def _is_found(cells: pd.DataFrame) -> bool:
    confident = (cells["status"] == "confident").sum()
    return bool(confident >= max(MIN_CONFIDENT_CELLS, MIN_CONFIDENT_SHARE * len(cells)))


def by_type(results: Results, query: str) -> list[Row]:
    """Describe the cells given each label, the commonest first and "Unknown" last."""
    calls, markers = results.calls(query), results.diagnostics(query)["markers"]
    sizes = Counter(label for name in results.references for label in results.cell_types(name))
    calls = calls[(calls["status"] != "low_quality") | (calls["confidence"] > 0)]
    markers = markers.astype(object).replace({"cell_type": results.renamed_types})
    named = set(results.given_names(query))
    rows = [
        summary(cells, len(calls))
        | {
            "name": name,
            "doubtful": name not in (UNKNOWN, *named) and not _is_found(cells),
            "unrated": name in (UNKNOWN, *named),
            "reference_cells": None if name == UNKNOWN else sizes.get(name),
            "markers": _genes(markers, "cell_type", name)[:_TYPE_MARKERS],
        }
        for name, cells in calls.groupby("label", observed=True)
    ]
    return sorted(rows, key=lambda row: (row["name"] == UNKNOWN, -row["cells"]))


def confusions(results: Results, query: str) -> list[Row] | None:
    """Name the other candidates of each type's ambiguous cells, if the results have candidates."""
    calls = results.calls(query)
    if "candidates" not in calls:
        return None
    rows, sizes = [], calls["best_match"].value_counts()
    for name, cells in calls[calls["status"] == "ambiguous"].groupby("best_match", observed=True):
        lists = cells["candidates"].astype(object).value_counts() / len(cells)
        padded = [(f" | {joined} | ", share) for joined, share in lists.items()]
        shares = {  # searched for and not split, since a type's name may hold a bar
            other: sum(share for joined, share in padded if f" | {other} | " in joined)
            for other in results.classes
            if other != name
        }
        rivals = sorted(shares.items(), key=lambda rival: -rival[1])[:_RIVALS]
        if rivals := [rival for rival in rivals if rival[1] >= _MIN_RIVAL_SHARE]:
            share = len(cells) / sizes[name]
            rows.append({"name": name, "cells": len(cells), "share": share, "rivals": rivals})
    return sorted(rows, key=lambda row: -row["cells"])


def split_types(results: Results, query: str) -> list[Row]:
    """Describe each separate group that was called the same type as a better-matching group."""
    table = results.diagnostics(query).get("split_types", pd.DataFrame())
    rows = table.astype(object).where(table.notna(), "").to_dict("records")
    for row in rows:
        for side in ("raised", "lowered"):
            row[side] = [gene.strip() for gene in str(row[side]).split(",") if gene.strip()]
    return rows


def by_sample(results: Results, query: str) -> list[Row]:
    """Describe each sample, if the query has samples."""
    calls, samples = results.calls(query), results.samples(query)
    if samples is None:
        return []
    rows = {str(name): summary(cells, len(calls)) for name, cells in calls.groupby(samples)}
    return [rows[name] | {"name": name} for name in in_order(rows)]


def proportions(results: Results, query: str) -> list[tuple[str, pd.DataFrame]]:
    """Give the shares of the whole query, and of each sample if it has several."""
    tables = [("All cells", table) for table in shares_by_group(results, query).values()]
    samples = results.samples(query)
    if samples is not None and 1 < samples.nunique() <= MAX_GROUPS:
        tables += shares_by_group(results, query, samples).items()
    return tables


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
