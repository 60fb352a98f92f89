"""From probabilities and novelty to the answer for each cell."""

import numpy as np
import pandas as pd

from scbridge._data.columns import Classes
from scbridge._keys import STATUSES, UNDECIDED, UNKNOWN
from scbridge._linalg import one_hot
from scbridge._mapping.markers import group_name
from scbridge._naming.settings import MAX_NOVELTY, MIN_CONFIDENCE
from scbridge.base._scoring import Scores

#: Where calls are cut, unless the user says otherwise.
THRESHOLDS = {"min_confidence": MIN_CONFIDENCE, "max_novelty": MAX_NOVELTY, "max_candidates": 3}
_CANDIDATE_SHARE = 0.9


def _candidates(scores: Scores, names: list[str], most: int) -> pd.Categorical:
    """Name the fewest types that together hold 90% of each cell's probability, if so many do."""
    order = np.argsort(-scores.probabilities, axis=1, kind="stable")[:, : most + 1]
    order = order.astype(np.int16)
    ranked = np.take_along_axis(scores.probabilities, order, axis=1)
    order[ranked.cumsum(axis=1) - ranked >= _CANDIDATE_SHARE] = -1
    order[(order >= 0).sum(axis=1) > most] = -1
    codes, found = pd.factorize(np.array([row.tobytes() for row in order], dtype=object))
    lists = [" | ".join(names[k] for k in np.frombuffer(row, np.int16) if k >= 0) for row in found]
    listed = np.array([text or UNDECIDED for text in lists], dtype=object)[codes]
    return pd.Categorical(np.where(scores.empty, None, listed))


def draw_calls(scores: Scores, classes: Classes, thresholds: dict[str, float]) -> pd.DataFrame:
    """Give the unprefixed result columns."""
    empty, shallow, known = scores.empty, scores.shallow, scores.known
    novel = (scores.novelty > thresholds["max_novelty"]) & ~shallow

    table, label = pd.DataFrame(), np.full(len(known), UNKNOWN, dtype=object)
    trusted = np.zeros(len(known), dtype=bool)
    for depth, (level, names, parents) in enumerate(
        zip(classes.levels, classes.names, classes.parents, strict=True)
    ):
        shares = scores.probabilities @ one_hot(parents, len(names))
        best = shares.argmax(axis=1)
        confidence = np.minimum(shares.max(axis=1) * known, 1).astype(np.float32)
        called = np.where(novel | empty, UNKNOWN, np.array(names, dtype=object)[best])
        sure = confidence >= thresholds["min_confidence"]
        label = np.where(sure | (depth == 0), called, label)
        trusted |= sure
        if len(classes.levels) > 1:
            table[f"label_{level}"] = pd.Categorical(called, [*sorted(names), UNKNOWN])
            table[f"confidence_{level}"] = confidence
    status = np.select(
        [empty, novel, trusted, shallow],
        ["low_quality", "novel", "confident", "low_quality"],
        "ambiguous",
    )
    every_name = sorted({name for names in classes.names for name in names})
    grouped = novel & (scores.group >= 0)
    groups = np.unique(scores.group[grouped])
    most = int(thresholds.get("max_candidates", len(classes.finest)))
    first = {
        "label": pd.Categorical(label, [*every_name, UNKNOWN]).remove_unused_categories(),
        "best_match": pd.Categorical.from_codes(best, classes.finest).reorder_categories(
            sorted(classes.finest)
        ),
        "confidence": confidence,
        "status": pd.Categorical(status, STATUSES),
        "novelty": scores.novelty,
        "novel_group": pd.Categorical.from_codes(
            np.where(grouped, np.searchsorted(groups, scores.group), -1),
            pd.Index([group_name(g) for g in groups], dtype=object),
        ),
        "candidates": _candidates(scores, classes.finest, most),
    }
    columns = {name: values for name, values in scores.extra.items() if values.ndim == 1}
    if (ranks := columns.pop("cluster", None)) is not None:
        numbers = pd.Index([str(rank + 1) for rank in range(ranks.max() + 1)], dtype=object)
        first["group"] = pd.Categorical.from_codes(np.where(empty, -1, ranks), numbers)
    return pd.concat([pd.DataFrame(first | columns), table], axis=1)
