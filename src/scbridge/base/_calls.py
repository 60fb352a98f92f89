"""From probabilities and novelty to the answer for each cell."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scbridge._data.columns import Classes
from scbridge._keys import MAX_NOVELTY, MIN_CONFIDENCE, STATUSES, UNDECIDED, UNKNOWN
from scbridge._linalg import one_hot
from scbridge._mapping.markers import group_name
from scbridge._matrices.rows import chunks
from scbridge.base._scoring import Scores

#: Where calls are cut, unless the user says otherwise.
THRESHOLDS = {"min_confidence": MIN_CONFIDENCE, "max_novelty": MAX_NOVELTY, "max_candidates": 3}
_CANDIDATE_SHARE = 0.9


def _named(codes: np.ndarray, names: Sequence[str], order: Sequence[str]) -> pd.Categorical:
    """Give the `names` with these `codes`, under categories in this `order`. -1 has none."""
    categories = pd.Index(order, dtype=object)
    return pd.Categorical.from_codes(np.r_[categories.get_indexer(names), -1][codes], categories)


def _shortlists(probabilities: np.ndarray, most: int) -> np.ndarray:
    """Give the fewest types that together hold 90% of each row, if so many do, and then -1."""
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, : most + 1].astype(np.int16)
    ranked = np.take_along_axis(probabilities, order, axis=1)
    order[ranked.cumsum(axis=1) - ranked >= _CANDIDATE_SHARE] = -1
    order[(order >= 0).sum(axis=1) > most] = -1
    return order


def _candidates(scores: Scores, names: list[str], most: int) -> pd.Categorical:
    parts = chunks(len(scores.known))
    order = np.vstack([_shortlists(scores.probabilities[part], most) for part in parts])
    codes = pd.DataFrame(order).groupby([*range(order.shape[1])]).ngroup().to_numpy()
    found = order[np.unique(codes, return_index=True)[1]]
    lists = [" | ".join(names[k] for k in row if k >= 0) or UNDECIDED for row in found]
    listed = _named(np.where(scores.empty, -1, codes), lists, sorted(set(lists)))
    return listed.remove_unused_categories()


def _likeliest(probabilities: np.ndarray, parents: np.ndarray) -> list[np.ndarray]:
    """Give each cell's likeliest group of types, and its probability."""
    members = one_hot(parents, parents.max() + 1)
    shares = (probabilities[part] @ members for part in chunks(len(probabilities)))
    found = [(x.argmax(axis=1), x.max(axis=1)) for x in shares]
    return [*map(np.concatenate, zip(*found, strict=True))]


def draw_calls(scores: Scores, classes: Classes, thresholds: dict[str, float]) -> pd.DataFrame:
    """Give the unprefixed result columns."""
    empty, shallow, known = scores.empty, scores.shallow, scores.known
    novel = (scores.novelty > thresholds["max_novelty"]) & ~shallow
    every_name = [*sorted({name for names in classes.names for name in names}), UNKNOWN]
    table, trusted = pd.DataFrame(), np.zeros(len(known), dtype=bool)
    for depth, (level, names, parents) in enumerate(
        zip(classes.levels, classes.names, classes.parents, strict=True)
    ):
        best, share = _likeliest(scores.probabilities, parents)
        confidence = np.minimum(share * known, 1).astype(np.float32)
        called = _named(np.where(novel | empty, len(names), best), [*names, UNKNOWN], every_name)
        sure = confidence >= thresholds["min_confidence"]
        if depth == 0:
            label = called.copy()
        label[sure] = called[sure]
        trusted |= sure
        if len(classes.levels) > 1:
            table[f"label_{level}"] = called.set_categories([*sorted(names), UNKNOWN])
            table[f"confidence_{level}"] = confidence
    status = np.select([empty, novel, trusted, shallow], range(4), 4)
    statuses = ["low_quality", "novel", "confident", "low_quality", "ambiguous"]
    grouped = novel & (scores.group >= 0)
    groups = np.unique(scores.group[grouped])
    most = int(thresholds.get("max_candidates", len(classes.finest)))
    first = {
        "label": label.remove_unused_categories(),
        "best_match": _named(best, classes.finest, sorted(classes.finest)),
        "confidence": confidence,
        "status": _named(status, statuses, STATUSES),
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
