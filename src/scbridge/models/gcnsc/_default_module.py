"""The default recipe's module, whose networks improve on a first approximation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax
from torch import Tensor, nn

from scbridge import _linalg as linalg
from scbridge._data.counts import Counts
from scbridge._data.layout import Layout
from scbridge._linalg import TINY
from scbridge._mapping import Seen
from scbridge._tensors import Fitted
from scbridge.models.gcnsc._blend import Blend
from scbridge.models.gcnsc._module import GraphModule, graph_tensors


def type_chances(seen: Seen, logits: np.ndarray) -> np.ndarray:
    """Give cells × types probabilities, without "none of these". A given label is certain."""
    given = linalg.one_hot(seen.counts.labels, logits.shape[1] - 1)
    return given + (1 - given.sum(axis=1, keepdims=True)) * softmax(logits[:, :-1], axis=1)


class Stages(Fitted):
    """What is done to one query's places: before the network, and in the embedding."""

    def __init__(self) -> None:
        super().__init__("scales", "predicted", "centre", "means", "rotation")
        self.before, self.last = Blend(), Blend()

    def fit_own(self, z: np.ndarray, own: np.ndarray, chances: np.ndarray, weight: float) -> None:
        """Turn the variation of the `own` structure within types toward that of the embedding."""
        means = linalg.weighted_means(own, chances)
        ours, wanted = own - chances @ means, z - chances @ linalg.weighted_means(z, chances)
        axes = linalg.principal_axes(ours, wanted.shape[1])
        # A given structure, such as cluster indicators, may hardly vary within types.
        spread = max(np.linalg.norm(ours @ axes), 0.1 * np.linalg.norm(own), TINY)
        scale = weight * np.linalg.norm(wanted) / spread
        self.keep(means=means, rotation=scale * axes @ linalg.best_rotation(ours @ axes, wanted))

    def with_own(self, z: np.ndarray, own: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """Add the query's own variation within types, which the reference's axes may lack."""
        return z + (own - chances @ self["means"]) @ self["rotation"]


class DefaultModule(GraphModule):
    """Adds the networks' outputs to a ``"start"``, and to the linear copy of the namer."""

    def __init__(self, layout: Layout, recipe: Any) -> None:
        super().__init__(layout, recipe)
        self.stages: Any = nn.ModuleList(Stages() for _ in self.sides)

    def inference(self, tensors: Mapping[str, Any], query: int = 0) -> dict[str, Tensor]:
        """Give the ``"places"`` and the ``"logits"``."""
        found = super().inference(tensors, query)
        return {
            "places": found["places"] + tensors["start"],
            "logits": found["logits"] + self.sides[query].pupil(tensors["features"]),
        }

    def placed(self, query: int, seen: Seen) -> tuple[np.ndarray, np.ndarray]:
        """Give where their genes put cells, and their chances of the types before the network."""
        side, stages = self.sides[query], self.stages[query]
        places = side.latent(seen)
        if side.viewer.chromatin:  # its genes are mostly noise, and give way to its structure
            predicted = seen.structure @ stages["predicted"] + side.placement["offset"]
            places = predicted + self.recipe.own_share * (places - predicted)
        return places * stages["scales"], type_chances(seen, side.logits(seen))

    def inputs(self, query: int, seen: Seen) -> dict[str, np.ndarray]:
        """Give the cells' ``"features"``, their ``"start"``, and the graph's input ``"x"``."""
        (placed, chances), stages = self.placed(query, seen), self.stages[query]
        x = np.hstack([seen.own, placed - stages["centre"]])
        return {"features": seen.features, "start": stages.before(placed, chances), "x": x}

    def moved(self, query: int, seen: Seen) -> tuple[np.ndarray, np.ndarray]:
        """Join cells to the graph, and give the networks' places and logits."""
        inputs = self.inputs(query, seen)
        found = self.infer(inputs | graph_tensors(self.graphs[query](inputs["x"])), query)
        return found["places"], found["logits"]

    def embed(self, places: np.ndarray) -> np.ndarray:
        """Give the factors' usage, or else the closest affine map to the embedding."""
        if not self.factors["components"].size:
            return self.embedder(places / self.stages[0]["scales"])
        # A row's length follows the strength of the signal, which differs between assays.
        return linalg.unit_rows(self.factors(halves(places)))

    def answers(self, query: int, seen: Seen) -> dict[str, np.ndarray]:
        """Give the embedding and the logits."""
        (places, logits), stages = self.moved(query, seen), self.stages[query]
        chances = type_chances(seen, logits)
        z = self.embed(places)
        z = stages.last(stages.with_own(z, seen.structure, chances), chances)
        return {
            "embedding": linalg.unit_rows(z.clip(0)) if self.recipe.nmf else z,
            "logits": logits,
        }

    def embed_reference(self, counts: Counts, present: np.ndarray) -> np.ndarray:
        """Embed some cells of the reference."""
        return self.embed(self.placer(counts) * self.stages[0]["scales"])


def halves(places: np.ndarray) -> np.ndarray:
    """Give the positive and negative part of each dimension, as NMF takes no negative value."""
    return np.hstack([places, -places]).clip(0)
