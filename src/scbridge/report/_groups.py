"""The report's account of a query's groups."""

from typing import Any

import numpy as np
import pandas as pd

from scbridge._keys import UNKNOWN
from scbridge._results import Results, in_order
from scbridge._review.groups import RIVAL, Review
from scbridge.pl._layout import coordinates
from scbridge.pl._umap import MAX_CELLS

#: So many groups get a card, and a card's map has at most so many cells in each colour.
MAX_CARDS, _DOTS = 12, 1_200
_SHOWN_GENES = 6


def _dots(points: np.ndarray) -> str:
    """Give an SVG path that has a dot at some of the `points`."""
    return "".join(f"M{x:.0f} {y:.0f}h0" for x, y in points[:: 1 + len(points) // _DOTS])


def named(results: Results, query: str) -> list[dict[str, Any]]:
    """Give each name that the user gave to cells, their number, and the groups that they fill."""
    given, groups = results.given_names(query), results.calls(query).get("group")
    rows = []
    for name in in_order(set(given) - {""}):
        shares = (
            pd.Series(given == name).groupby(groups, observed=True).mean()
            if groups is not None
            else pd.Series()
        )
        filled = list(shares.index[shares == 1]) if shares.isin([0, 1]).all() else []
        rows.append({"name": name, "cells": int((given == name).sum()), "groups": filled})
    return rows


def _card(review: Review, name: str) -> dict[str, Any]:
    """Give the types that a group's card weighs it against."""
    mix, (first, second) = review.mixes[review.names.index(name)], review.sides(name)
    rivals = None
    if first is not None and mix[second] >= RIVAL / 4:
        rivals = review.titled(first), review.titled(second)
    nearest = review.titled(mix.argmax())
    return {"nearest": nearest, "markers": review.markers(name), "rivals": rivals}


def groups(results: Results, query: str) -> dict[str, Any] | None:
    """Describe every group, and map the largest of those that need a look."""
    if "group" not in results.calls(query):
        return None
    review = Review(results, query)
    table = review.table().assign(name=review.names, share=lambda t: t["cells"] / t["cells"].sum())
    rows: list[Any] = table.to_dict("records")
    for row in rows:
        row["is_rated"] = row["label"] != UNKNOWN and not np.isnan(row["confident"])
        row |= {side: found[:_SHOWN_GENES] for side, found in review.genes(row["name"]).items()}
    doubted = [row for row in rows if row["doubt"]]
    (points,) = coordinates(results, [query], "query", MAX_CELLS)
    placed = np.isfinite(points[:, 0])
    points = (points - points[placed].min(axis=0)) / (np.ptp(points[placed], axis=0) + 1e-9)
    points = np.array([10, 290]) + np.array([280, -280]) * points
    for row in doubted[:MAX_CARDS]:
        row |= _card(review, row["name"])
        row["dots"] = _dots(points[placed & (review.groups == row["name"])])
    return {"all": rows, "doubted": doubted, "dots": _dots(points[placed])}
