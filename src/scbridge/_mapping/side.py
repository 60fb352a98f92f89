"""The part of a module that is fitted to one query: how it sees a cell, and reads answers."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from torch import nn

from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._linalg import TINY, with_values
from scbridge._mapping.new_types import NewTypes
from scbridge._mapping.placement import Placement
from scbridge._mapping.residual import Residual
from scbridge._naming import NamingSettings
from scbridge._naming.groups import Groups, kinds_of
from scbridge._naming.view import Normalized, Viewer, n_scores
from scbridge._tensors import Fitted
from scbridge.reference._normalize import Normalizer


@dataclass(frozen=True)
class Seen:
    """Some cells of a query, as a network gets them."""

    counts: Counts
    cells: Normalized
    #: The query's own PCA or LSI, and two sets of scores on the types' genes.
    structure: np.ndarray
    scores: list[np.ndarray]
    #: Cells × clusters weights, by which a cell takes on what is known of the nearby clusters.
    nearness: np.ndarray
    #: The structure, the scores, the depth and the nearness, side by side.
    features: np.ndarray

    @property
    def own(self) -> np.ndarray:
        """The structure and the scores."""
        return self.features[:, : -1 - self.nearness.shape[1]]


def with_calls(chances: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """Make each cell's call its likeliest type, while it keeps its probability among `chances`.

    A type that would pass it gives up the excess, which all the other types share evenly.
    """
    n_types = chances.shape[1]
    is_call, even = calls[:, None] == np.arange(n_types), 1 / (n_types - 1)
    right = np.clip(chances[is_call].astype(float), 1.01 / n_types, 1 - TINY)[:, None]
    shares = (chances + TINY) * ~is_call
    shares /= shares.sum(axis=1, keepdims=True)
    room = 0.999 * right / (1 - right) - even
    kept = np.clip(room / np.maximum(shares.max(axis=1, keepdims=True) - even, TINY), 0, 1)
    return np.where(is_call, right, (1 - right) * (kept * shares + (1 - kept) * even)).astype("f4")


class Side(Fitted):
    """One query's preprocessing, and a linear copy of the namer that a network can improve on."""

    def __init__(self, source: Source, n_types: int, settings: NamingSettings) -> None:
        super().__init__(
            *("centres", "biases", "groups", "kinds", "ranks", "usual_depth", "shallow", "failed")
        )
        self.max_novelty = settings.max_novelty
        self.is_counted = source.scale == "counts"
        self.normalizer, self.viewer = Normalizer(source), Viewer(chromatin=source.assay == "atac")
        self.placement, self.residual, self.new_types = Placement(), Residual(), NewTypes()
        #: The widths of `Seen.own` and `Seen.features`.
        self.n_own = source.structure_width or settings.n_components
        self.n_own += 2 * n_scores(n_types, settings)
        self.n_features = self.n_own + 1 + settings.max_clusters
        self.pupil = nn.Linear(self.n_features, n_types + 1, bias=False).requires_grad_(False)

    def depths(self, counts: Counts) -> np.ndarray:
        """Give each cell's counts, or else its number of genes."""
        if self.is_counted:
            return counts.totals - counts.mitochondrial
        return np.diff(counts.genes.indptr)

    def normalized(self, counts: Counts, present: np.ndarray) -> Normalized:
        """Give cells, of whose genes only the `present` were measured, as the namer takes them."""
        peaks = counts.peaks
        return Normalized(
            self.normalizer(counts),
            np.log1p(np.diff(counts.genes.indptr), dtype=np.float32),
            self.batch_codes(counts.batches, len(counts)).clip(0),
            None if peaks is None else with_values(peaks, np.log1p(peaks.data)),
            counts.latent,
            ~present,
        )

    def seen(self, counts: Counts, cells: Normalized, *viewed: np.ndarray) -> Seen:
        """Finish `forward`, from the structure and the scores."""
        nearness = softmax(viewed[0] @ self["centres"].T + self["biases"], axis=1)
        features = np.column_stack([*viewed, cells.depth - self["usual_depth"], nearness])
        return Seen(counts, cells, viewed[0], list(viewed[1:]), nearness, features.astype("f4"))

    def forward(self, counts: Counts, present: np.ndarray) -> Seen:
        """See some cells. None depends on any other."""
        cells = self.normalized(counts, present)
        return self.seen(counts, cells, *self.viewer(cells))

    def number_groups(self, groups: np.ndarray) -> None:
        """Rank the groups by how many of these cells they hold."""
        sizes = np.bincount(groups, minlength=len(self["kinds"]))
        self.keep(ranks=np.argsort(np.argsort(-sizes, kind="stable")))

    def numbers(self, groups: np.ndarray) -> dict[str, np.ndarray]:
        """Give each cell the rank of its group, and its rank among the novel ones or else -1."""
        ranks, novel = self["ranks"], self["kinds"] == self.pupil.out_features - 1
        among_novel = np.where(novel, (ranks[:, None] > ranks) @ novel.astype(int), -1)
        return {"cluster": ranks[groups], "group": among_novel[groups]}

    def logits(self, seen: Seen) -> np.ndarray:
        """Give the linear copy's cells × (types + 1) logits."""
        return self.pupil(self.pupil.weight.new_tensor(seen.features)).cpu().numpy()

    def latent(self, seen: Seen) -> np.ndarray:
        """Give where their genes put cells in the reference's own space."""
        return self.placement(seen.scores)

    def results(self, seen: Seen, answers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Read each cell's results from a network's `answers`, as matrices.

        Its ``"logits"`` are for the types and "none of these". A network that does not learn from
        the namer has ``"calls"`` in their place, which the linear copy judges.
        """
        answers, failed = dict(answers), bool(self["failed"])
        logits = answers.pop("logits") if "logits" in answers else self.logits(seen)
        probabilities = softmax(logits[:, :-1], axis=1)
        if "calls" in answers:
            probabilities = with_calls(probabilities, answers.pop("calls").argmax(axis=1))
        chances, depths = softmax(logits, axis=1), self.depths(seen.counts)
        novelty = np.maximum(chances[:, -1:], failed)
        shallow = depths < self["shallow"][seen.cells.batches]
        kinds = kinds_of(chances, self.max_novelty)
        groups = Groups(self["groups"], self["kinds"]).place(seen.nearness, kinds)[:, None]
        found = answers | {
            "structure": seen.structure,
            "probabilities": probabilities,
            "novelty": np.maximum(answers.get("novelty", novelty), failed),
            "known": 1 - novelty,
            "depth": depths.astype(np.float32)[:, None],
            **self.numbers(groups),
            "shallow": shallow[:, None] & (not failed),
        }
        return found | self.new_types(found, groups[:, 0])
