"""Spreading the names that a user gave to types which the reference lacks."""

import numpy as np

from scbridge._linalg import TINY
from scbridge._moments import Moments
from scbridge._naming.groups import Groups
from scbridge._tensors import Fitted


class NewTypes(Fitted):
    """Adds the new types to a query's results.

    A name belongs to a group as far as its cells gather there, and outvote the other given labels.
    It goes to the whole of a group that is novel, or whose type a surer group has. In any other
    group, a cell has the new type only as often as the user has shown the group's cells to.
    """

    def __init__(self) -> None:
        super().__init__("shares")

    def fit(self, groups: Groups, chances: Moments, votes: np.ndarray) -> None:
        """Fit to groups with these `chances`, and groups × names `votes`, the new names last."""
        sizes, kinds, n_types = chances.sizes[:, None], groups.kinds, chances.means.shape[1] - 1
        new, by_chance = votes[:, n_types:], sizes / (sizes.sum() + 1)
        excess = (new / (new.sum(axis=0) + TINY) - by_chance) / (1 - by_chance)
        gathered = new * np.sqrt(np.maximum(excess, 0))
        sure = chances.means[range(len(kinds)), kinds]
        is_split = ((kinds[:, None] == kinds) & (sure[:, None] < sure)).any(axis=1)
        is_open = (is_split | (kinds == n_types))[:, None]
        voters = np.where(is_open, votes.sum(axis=1, keepdims=True) + 0.5, sizes + TINY)
        self.keep(shares=gathered / voters)

    def forward(self, found: dict[str, np.ndarray], groups: np.ndarray) -> dict[str, np.ndarray]:
        """Give those results of cells in these `groups` that the new types change."""
        if not self["shares"].size:
            return {}
        taken = self["shares"][groups]
        left = 1 - taken.sum(axis=1, keepdims=True)
        chances = np.hstack([found["probabilities"] * (found["known"] * left + 1e-6), taken])
        total = chances.sum(axis=1, keepdims=True)
        return {
            "probabilities": chances / total,
            "known": total.clip(0, 1),
            "novelty": found["novelty"] * left,
        }
