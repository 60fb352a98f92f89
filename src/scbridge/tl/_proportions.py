"""Each type's share of a query's cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from scbridge._checks import InputError
from scbridge._results import Data, Results, in_order
from scbridge.tl._types import Typed

_COLUMNS = ["cell_type", "share", "low", "high"]
#: Errors are shared by like cells, so they do not average out. The interval therefore runs from
#: the cells that are surely of a type to all that may be, with this much doubt left at each end.
_DOUBT = 0.125
_TAIL = 0.025


def _shares(typed: Typed, rows: np.ndarray, *, failed: bool) -> pd.DataFrame:
    """Count labelled, sure and possible cells, and add Clopper and Pearson's sampling error."""
    chances, n = typed.chances[rows], len(rows)
    counted = np.bincount(typed.codes[rows], minlength=len(typed.names))
    possible = chances > np.minimum(_DOUBT, chances.max(axis=1, keepdims=True) / 2)
    fewest = np.minimum((chances > 1 - _DOUBT).sum(axis=0), counted) * (not failed)
    most = np.maximum(possible.sum(axis=0), n if failed else counted)
    low = np.where(fewest > 0, betaincinv(fewest, n - fewest + 1, _TAIL), 0)
    high = np.where(most < n, betaincinv(most + 1, n - most, 1 - _TAIL), 1)
    columns = {"share": counted, "low": np.floor(low * n), "high": np.ceil(high * n)}
    return pd.DataFrame(columns, pd.Index(typed.names, name="cell_type")) / n


def shares_by_group(
    results: Results,
    query: str,
    groups: np.ndarray | pd.Series | None = None,
    level: str | None = None,
) -> dict[str, pd.DataFrame]:
    """Give a table of shares for each of the cells' `groups`, or one under the query's name."""
    typed = Typed.of(results, query, level)
    cells = pd.Series(query if groups is None else np.asarray(groups), range(len(typed.codes)))
    members = cells[typed.codes >= 0].groupby(cells).groups
    failed = results.diagnostics(query)["grade"] == "failed"
    return {
        name: _shares(typed, np.asarray(members[name]), failed=failed)
        for name in in_order(map(str, members))
    }


def proportions(
    mdata: Data,
    groupby: str | Sequence[str] | None = None,
    level: str | None = None,
    *,
    query: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Give each type's share of the cells, with an interval that allows for wrong labels.

    Every cell counts by its label, whatever its status, and under your own name if you have
    renamed it. Only cells without counts are left out.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results. It is not changed.
    groupby
        A column of the query, such as ``"sample"``, or several. Cells without a value are left
        out. By default the query is one group.
    level
        With nested labels, one of the columns of `labels_key`. By default the finest.
    query
        The query, if there are several.
    key
        The prefix of the results. Needed only if there are several.

    Returns
    -------
    A row for each group and each type, and one for ``"Unknown"``. The columns are those of
    `groupby`, ``cell_type``, ``share``, and ``low`` and ``high``, a 95% interval. It covers wrong
    labels and the sampling of cells, but not the variation between donors, for which see
    :func:`compare_proportions`. If the transfer failed, it runs from 0 to 1.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    columns = [groupby] if isinstance(groupby, str) else list(groupby or ())
    for name in set(columns) & set(_COLUMNS):
        raise InputError(
            f"The table has a column {name!r} of its own. Copy yours to another name, and set "
            "`groupby` to that."
        )
    read = {name: results.groups(query, name) for name in columns}
    joined = pd.Series("", range(results.mdata[query].n_obs), dtype=object)
    for groups, _ in read.values():
        joined += groups + "\n"
    tables = []
    for name, table in shares_by_group(results, query, joined, level).items():
        texts = dict(zip(read, name.split("\n"), strict=False))
        if all(texts.values()):
            values = {column: read[column][1][text] for column, text in texts.items()}
            tables.append(table.reset_index().assign(**values))
    if not tables:
        raise InputError(f"None of these cells of {query!r} has counts. Pass the whole query.")
    return pd.concat(tables, ignore_index=True)[[*read, *_COLUMNS]]
