"""Testing each type's share between two conditions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logit

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._linalg import TINY
from scbridge._results import Data, Results
from scbridge.tl._design import Design
from scbridge.tl._types import Typed

FOUND = 0.05
#: The change in a wholly doubtful type's log odds that each e-fold change of depth is allowed.
_REACH = 3.0


def check_transfer(results: Results, query: str) -> None:
    """Refuse labels that mean nothing."""
    if results.diagnostics(query)["grade"] == "failed":
        raise InputError(
            f"The transfer failed for {query!r}, so its labels cannot be tested. Use a reference "
            "of the same tissue."
        )


def _depth_gap(depths: pd.Series, typed: Typed, design: Design) -> float:
    """Give the log ratio of the conditions' depths within types, which their mix cannot sway."""
    kept = (design.codes >= 0) & (typed.codes >= 0)
    cells = np.log1p(depths[kept]).groupby([typed.codes[kept], design.second[design.codes[kept]]])
    means, sizes = cells.mean().unstack(), cells.size().unstack(fill_value=0).min(axis=1)
    return float(((means[True] - means[False]) * sizes).sum() / (sizes.sum() + TINY))


def _doubt(typed: Typed, design: Design) -> np.ndarray:
    """Give for each type the log odds by which its doubtful cells could move its share."""
    found = []
    for side in (design.second, ~design.second):
        rows = (design.codes >= 0) & side[design.codes] & (typed.codes >= 0)
        chances = typed.chances[rows]
        variance = (chances * (1 - chances)).mean(axis=0)
        found.append(variance / (chances.mean(axis=0) * (1 - chances.mean(axis=0)) + TINY))
    return _REACH * np.max(found, axis=0)


def untestable(table: pd.DataFrame) -> pd.Series:
    """Mark the types for which depth removed a finding, or would hide a twofold change."""
    return table["confounded"] | ((table["depth_allowance"] > 1) & (table["q_value"] >= FOUND))


def compare_proportions(
    mdata: Data,
    sample_key: str,
    condition_key: str,
    level: str | None = None,
    *,
    conditions: Sequence[object] | None = None,
    query: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Test each type's share between two conditions, with the samples as replicates.

    It is a t-test of the samples' log odds. Shallow cells are mislabelled more often, so if the
    conditions differ in depth, a change counts only beyond what that could explain.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results. It is not changed.
    sample_key, condition_key
        Columns of the query. Each sample has one condition, and each condition needs two samples.
    level
        With nested labels, one of the columns of `labels_key`. By default the finest.
    conditions
        The two to compare, the baseline first. By default they are in the order of the column's
        categories, or else alphabetical.
    query
        The query, if there are several.
    key
        The prefix of the results. Needed only if there are several.

    Returns
    -------
    A row for each type that occurs. ``baseline_share`` and ``share`` are means over the samples of
    the two conditions, and ``log2_ratio`` is positive if the second is higher. ``q_value`` is the
    ``p_value`` after Benjamini and Hochberg's correction. ``confounded`` marks a difference that
    would have a q-value under 0.05, but cannot be told from the difference in depth.
    ``depth_allowance`` is the log2 ratio that depth could explain, and so hide.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    design = Design.of(results.mdata, query, sample_key, condition_key, conditions)
    return compared(results, query, design, level)[0]


def compared(
    results: Results, query: str, design: Design, level: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the table of `compare_proportions`, and the samples × types counts that it tests."""
    check_transfer(results, query)
    if (depths := results.calls(query).get("depth")) is None:
        raise InputError(
            "These results lack the cells' depths, which the test needs. Train again."
        )
    typed = Typed.of(results, query, level)
    counts = typed.counts(design.codes, len(design.samples))
    table = pd.DataFrame(counts, design.samples, typed.names).loc[:, counts.any(axis=0)]
    if len(empty := table.index[table.sum(axis=1) == 0]):
        raise InputError(f"No cell of the samples {show(empty)} has counts. Leave them out.")
    counts, totals = table.to_numpy(), table.to_numpy().sum(axis=1, keepdims=True)
    shares, sides = (counts + 0.5) / (totals + 1), (~design.second, design.second)
    odds, df = logit(shares), len(counts) - 2
    # Samples cannot agree more closely than the drawing of their cells allows.
    drawing = 1 / ((totals + 1) * shares * (1 - shares))
    pooled = sum(side.sum() * odds[side].var(axis=0) for side in sides) / df
    error = np.sqrt(sum(np.maximum(pooled, drawing[s].mean(axis=0)) / s.sum() for s in sides))
    change = np.abs(odds[sides[1]].mean(axis=0) - odds[sides[0]].mean(axis=0))
    gap = _depth_gap(depths, typed, design)
    margin = abs(gap) * _doubt(typed, design)[pd.Index(typed.names).get_indexer(table.columns)]
    plain, p_values = (2 * stats.t.sf(x.clip(0) / error, df) for x in (change, change - margin))
    q_values = stats.false_discovery_control(p_values)
    confounded = (stats.false_discovery_control(plain) < FOUND) & (q_values >= FOUND)
    if confounded.any():
        logger.warning(
            f"The cells of {design.conditions[1]!r} have {np.exp(gap):.2f} times the depth of "
            f"those of {design.conditions[0]!r}. For {show(table.columns[confounded])}, a change "
            "in share cannot be told from that."
        )
    before, after = ((counts / totals)[side].mean(axis=0) for side in sides)
    half_cell = 0.5 / totals.mean()
    found = pd.DataFrame(
        {
            "cell_type": table.columns,
            "baseline_share": before,
            "share": after,
            "log2_ratio": np.log2((after + half_cell) / (before + half_cell)),
            "p_value": p_values,
            "q_value": q_values,
            "depth_allowance": margin / np.log(2),
            "confounded": confounded,
        }
    )
    found.attrs = {"conditions": design.conditions, "depth_ratio": float(np.exp(gap))}
    return found, table
