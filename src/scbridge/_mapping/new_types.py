"""Spreading the names that a user gave to types which the reference lacks."""

import numpy as np

from scbridge._linalg import TINY
from scbridge._naming.groups import Groups
from scbridge._tensors import Fitted


class NewTypes(Fitted):
    """Adds the new types to a query's results.

    A name belongs to a group as far as its cells gather there, and outvote the other given labels.
    It goes to the group's novel cells, or to all if a surer group has its type. In any other
    group, a cell has the new type only as often as the user has shown the group's cells to.
    """

    def __init__(self) -> None:
        super().__init__("claims", "doubts", "is_split", "max_novelty")

    def fit(
        self, groups: Groups, sizes: np.ndarray, votes: np.ndarray, n_types: int, cut: float
    ) -> None:
        """Fit to groups of these `sizes`, with groups × names `votes`, the new names last."""
        new, by_chance = votes[:, n_types:], sizes[:, None] / (sizes.sum() + 1)
        excess = (new / (new.sum(axis=0) + TINY) - by_chance) / (1 - by_chance)
        gathered = new * np.sqrt(np.maximum(excess, 0))
        self.keep(
            claims=(gathered / (votes.sum(axis=1, keepdims=True) + 0.5))[groups.of_clusters],
            doubts=(gathered / sizes[:, None])[groups.of_clusters],
            is_split=np.isin(groups.of_clusters, [split.group for split in groups.splits]),
            max_novelty=cut,
        )

    def forward(self, found: dict[str, np.ndarray], nearness: np.ndarray) -> dict[str, np.ndarray]:
        """Give those results that the new types change."""
        if not self["claims"].size:
            return {}
        nearness, is_novel = (
            nearness[:, : len(self["claims"])],
            found["novelty"] > self["max_novelty"],
        )
        unexplained = np.maximum(is_novel, nearness @ self["is_split"][:, None])
        taken = unexplained * (nearness @ self["claims"])
        taken += (1 - unexplained) * (nearness @ self["doubts"])
        left = 1 - taken.sum(axis=1, keepdims=True)
        chances = np.hstack([found["probabilities"] * (found["known"] * left + 1e-6), taken])
        total = chances.sum(axis=1, keepdims=True)
        return {
            "probabilities": chances / total,
            "known": total.clip(0, 1),
            "novelty": found["novelty"] * left,
        }
