"""Each type's share of a query's cells, corrected for misclassification."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from scbridge._checks import InputError
from scbridge._keys import UNKNOWN
from scbridge._results import Data, Results, in_order
from scbridge.tl._columns import read_groups

_COLUMNS = ["cell_type", "share", "low", "high"]
#: Errors are shared by like cells, so they do not average out. The interval therefore runs from
#: the cells that are surely of a type to all that may be, with this much doubt left at each end.
_DOUBT = 0.125
#: A slight doubt about a whole type mostly comes to nothing. This power keeps it from adding up to
#: a share of types that are absent, while a cell between two types still counts for both.
_POWER = 3
#: A type's weight in a group moves only on the evidence of more than a few cells. Otherwise a
#: rare type would take all the cells that could be anything.
_FEW_CELLS, _ROUNDS = 3, 50
_TAIL = 0.025


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)


def _chances(results: Results, query: str) -> tuple[np.ndarray, np.ndarray]:
    """Give cells × (types and Unknown) probabilities, and which cells have counts."""
    calls = results.calls(query)
    given_known = np.asarray(results.mdata[query].obsm[results.keys.probabilities], dtype=float)
    # Novelty is no probability in a paper recipe or in results of 0.1.0, but this ratio always is.
    known = np.minimum(calls["confidence"].to_numpy() / given_known.max(axis=1), 1)[:, None]
    empty = (calls["label"] == UNKNOWN) & (calls["status"] == "low_quality")
    return np.hstack([given_known * known, 1 - known]) + 1e-9, ~empty.to_numpy()


def _estimate(chances: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Estimate a group's shares from probabilities that assume the `pooled` mix of types.

    Expectation-maximisation replaces that mix by the group's own.
    """
    weights = np.ones_like(pooled)
    for _ in range(_ROUNDS):
        cells = weights * ((1 / (chances @ weights)) @ chances)
        weights = (cells + _FEW_CELLS) / (len(chances) * pooled + _FEW_CELLS)
    return _normalised((chances * weights) ** _POWER).mean(axis=0)


def _interval(chances: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the sure and the possible cells, and add Clopper and Pearson's sampling error."""
    n = len(chances)
    possible = chances > np.minimum(_DOUBT, chances.max(axis=1, keepdims=True) / 2)
    fewest = np.floor(np.minimum((chances > 1 - _DOUBT).sum(axis=0), n * share + 0.5))
    most = np.floor(np.maximum(possible.sum(axis=0), n * share + 0.5))
    low = np.where(fewest > 0, betaincinv(fewest, n - fewest + 1, _TAIL), 0)
    high = np.where(most < n, betaincinv(most + 1, n - most, 1 - _TAIL), 1)
    return np.floor(low * n) / n, np.ceil(high * n) / n  # outward, to whole cells


def shares_by_group(
    results: Results, query: str, groups: np.ndarray | pd.Series | None = None
) -> dict[str, pd.DataFrame]:
    """Give a table of shares for each of the cells' `groups`, or one under the query's name."""
    chances, counted = _chances(results, query)
    chances, names = chances[counted], [*results.classes, UNKNOWN]
    rows = pd.Series(query if groups is None else np.asarray(groups), index=range(len(counted)))
    members = rows[counted].groupby(rows[counted]).indices
    tables, pooled = {}, chances.sum(axis=0) / max(len(chances), 1)
    for group in in_order(map(str, members)):
        own = chances[members[group]]
        share = _estimate(own, pooled)
        low, high = _interval(own, share)
        table = pd.DataFrame({"share": share, "low": low, "high": high}, index=names)
        if results.diagnostics(query)["grade"] == "failed":
            table = table.assign(low=0.0, high=1.0)
        tables[group] = table.loc[in_order(names)].rename_axis("cell_type")
    return tables


def proportions(
    mdata: Data, groupby: str | None = None, *, query: str | None = None, key: str | None = None
) -> pd.DataFrame:
    """Estimate each type's share of the cells, corrected for misclassification.

    Every cell counts by its probabilities, whatever its status. Only cells without counts are
    left out.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results. It is not changed.
    groupby
        A column of the query, such as ``"sample"`` or ``"condition"``. Cells without a value are
        left out. By default the query is one group.
    query
        The query, if there are several.
    key
        The prefix of the results. Needed only if there are several.

    Returns
    -------
    A row for each group and each of the finest types, and one for ``"Unknown"``, the
    share of types that the reference lacks. The columns are `groupby`, ``cell_type``, ``share``,
    and ``low`` and ``high``, a 95% interval. It covers wrong labels and the sampling of cells, but
    not the variation between donors. If the transfer failed, it runs from 0 to 1.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    if groupby in _COLUMNS:
        raise InputError(
            f"The table has a column {groupby!r} of its own. Copy yours to another name, and set "
            "`groupby` to that."
        )
    groups, values = (
        (None, {query: query}) if groupby is None else read_groups(results.mdata, query, groupby)
    )
    tables = [
        table.reset_index().assign(**{} if groupby is None else {groupby: values[name]})
        for name, table in shares_by_group(results, query, groups).items()
        if name
    ]
    if not tables:
        raise InputError(f"None of these cells of {query!r} has counts. Pass the whole query.")
    return pd.concat(tables, ignore_index=True)[[groupby] * (groupby is not None) + _COLUMNS]
