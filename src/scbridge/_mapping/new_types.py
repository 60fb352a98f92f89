"""Spreading the names that a user gave to types which the reference lacks."""

import numpy as np

from scbridge._linalg import TINY, one_hot
from scbridge._mapping.mapped import Mapped
from scbridge._predictor import Step, steps


def with_new_types(outputs: dict[str, Step], query: Mapped, n_answers: int) -> dict[str, Step]:
    """Add the new types to a query's `outputs`, so that they have `n_answers` in all.

    A name belongs to a group as far as its cells gather there, and outvote the other given labels.
    It goes to the group's novel cells, or to all if a surer group has its type. In any other
    group, a cell has the new type only as often as the user has shown the group's cells to.
    """
    n_types = query.probabilities.shape[1]
    if n_answers == n_types:
        return outputs
    groups = query.groups.of_clusters
    members = one_hot(query.cell_groups, groups.max() + 1)
    votes, sizes = members.T @ one_hot(query.given, n_answers), members.sum(axis=0)[:, None]
    new, by_chance = votes[:, n_types:], sizes / (sizes.sum() + 1)
    gathered = np.maximum((new / (new.sum(axis=0) + TINY) - by_chance) / (1 - by_chance), 0) ** 0.5
    claims = gathered * new / (votes.sum(axis=1, keepdims=True) + 0.5)
    is_split = np.isin(groups, [split.group for split in query.groups.splits])
    unexplained = steps.maximum(
        outputs["novelty"] > query.settings.max_novelty, query.nearness @ is_split
    )
    taken = unexplained * (query.nearness @ claims[groups])
    taken = taken + (1 - unexplained) * (query.nearness @ (gathered * new / sizes)[groups])
    left = 1 - steps.row_sum(taken)
    chances = steps.join(outputs["probabilities"] * (outputs["known"] * left + 1e-6), taken)
    total = steps.row_sum(chances)
    return outputs | {
        "probabilities": chances / total,
        "known": steps.clip(total, 0, 1),
        "novelty": outputs["novelty"] * left,
    }
