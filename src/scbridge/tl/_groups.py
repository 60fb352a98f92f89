"""One label for each of the user's clusters."""

from typing import Any

import pandas as pd

from scbridge._results import Data, Results, in_order
from scbridge.tl._columns import read_groups


def _vote(cells: pd.DataFrame) -> dict[str, Any]:
    """Rank the labels of one group by their cells, and equal ones by their summed confidence."""
    votes = cells.groupby("label")["confidence"].agg(["size", "sum"])
    shares = votes.sort_values(["size", "sum"], ascending=False)["size"] / len(cells)
    label, divided = shares.index[0], len(shares) > 1
    return {
        "label": label,
        "agreement": shares.iloc[0],
        "runner_up": shares.index[1] if divided else None,
        "runner_up_share": shares.iloc[1] if divided else 0.0,
        "confident": ((cells["label"] == label) & (cells["status"] == "confident")).mean(),
        "cells": len(cells),
    }


def label_groups(
    mdata: Data, groupby: str, *, query: str | None = None, key: str | None = None
) -> pd.DataFrame:
    """Give each of your clusters the commonest label of its cells.

    The cells keep their own labels, which are more accurate where a cluster mixes types.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results. It is not changed.
    groupby
        A column of the query, such as ``"leiden"``. Cells without a value are left out.
    query
        The query, if there are several.
    key
        The prefix of the results. Needed only if there are several.

    Returns
    -------
    A row for each cluster, indexed by the values of `groupby`. ``label`` may be ``"Unknown"``,
    and ``agreement`` is the share of the cells that have it. ``runner_up`` and
    ``runner_up_share`` give the second commonest label, which is missing if all cells agree.
    ``confident`` is the share of the cells that have ``label`` as a confident call, and
    ``cells`` counts the cluster.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    groups, values = read_groups(results.mdata, query, groupby)
    calls = results.calls(query).astype({"label": object})
    rows = {str(name): _vote(cells) for name, cells in calls.groupby(groups) if name}
    names = in_order(rows)
    index = pd.Index([values[name] for name in names], name=groupby)
    return pd.DataFrame([rows[name] for name in names], index=index)
