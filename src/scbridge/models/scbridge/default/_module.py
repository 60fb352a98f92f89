"""The default recipe's module: a small network for each query."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scvi.module.base import LossOutput
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from scbridge._data.layout import Layout
from scbridge._linalg import TINY
from scbridge._mapping import Seen
from scbridge._tensors import as_tensor
from scbridge.base import TransferModule
from scbridge.models.scbridge._reliability import Reliability
from scbridge.models.scbridge._shared import weighted_cross_entropy
from scbridge.models.scbridge.default._losses import alignment_loss, pair_loss, structure_loss


def _correction(n_input: int, n_hidden: int, n_output: int) -> nn.Module:
    """Give a hidden layer whose output is zero at first."""
    layers = nn.Sequential(nn.Linear(n_input, n_hidden), nn.ReLU(), nn.Linear(n_hidden, n_output))
    for weights in layers[-1].parameters():
        nn.init.zeros_(weights)
    return layers


class Network(nn.Module):
    """An encoder, a linear classifier on its embedding, and a labeller.

    The encoder reads the first `n_own` features, and is a linear map plus one hidden layer. The
    labeller learns what the linear copy of the namer misses, in a layer of its own, which no other
    loss pulls on.
    """

    def __init__(self, n_own: int, n_features: int, n_types: int, recipe: Any) -> None:
        super().__init__()
        self.linear = nn.Linear(n_own, recipe.n_latent)
        self.bend = _correction(n_own, recipe.n_hidden, recipe.n_latent)
        self.classifier = nn.Linear(recipe.n_latent, n_types)
        self.labeller = _correction(n_features, recipe.n_hidden, n_types + 1)

    def start(self, linear: np.ndarray, offset: np.ndarray, prototypes: np.ndarray) -> None:
        """Start as the map ``x @ linear + offset``, and the distance to each type's prototype.

        A short training then has only to bend them.
        """
        self.linear.weight.data, self.linear.bias.data = as_tensor(linear.T), as_tensor(offset)
        slopes = prototypes / (np.square(prototypes).sum(axis=1).mean() ** 0.5 + TINY)
        self.classifier.weight.data = as_tensor(slopes)
        self.classifier.bias.data = as_tensor(-(slopes * prototypes).sum(axis=1) / 2)

    def forward(self, x: Tensor, start: Tensor) -> dict[str, Tensor]:
        """Give the embedding, the classifier's scores, and the labeller's change to `start`."""
        own = x[:, : self.linear.in_features]
        z = self.linear(own) + self.bend(own)
        return {"embedding": z, "scores": self.classifier(z), "logits": start + self.labeller(x)}


class DefaultModule(TransferModule):
    """One `Network` for each query. They share no weight, so each learns alone."""

    def __init__(self, layout: Layout, recipe: Any) -> None:
        start = torch.get_rng_state()
        super().__init__(layout, recipe)
        for side in self.sides:
            torch.set_rng_state(start)  # no query's weights depend on another query
            self.networks.append(Network(side.n_own, side.n_features, self.n_types, recipe))
        self.reliabilities: Any = nn.ModuleList(Reliability() for _ in self.sides)

    def inference(self, tensors: Mapping[str, Any], query: int = 0) -> dict[str, Tensor]:
        """Give the ``"embedding"``, the classifier's ``"scores"`` and the ``"logits"``."""
        start = super().inference(tensors, query)["logits"]
        return self.networks[query](tensors["features"], start)

    def _losses(self, batch: Mapping[str, Any], found: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Give the three losses of one query's batch, and the classifier's accuracy."""
        z, targets, selected = found["embedding"], batch["targets"], batch["selected"]
        n, recipe = len(z) // 2, self.recipe  # the second half are neighbours of the first
        types, weights = batch["groups"][:n], targets[:n].amax(dim=1) * (batch["groups"][:n] >= 0)
        alignment = alignment_loss(
            z[:n], batch["anchors"], types, weights, recipe.spread, recipe.reach
        )
        if "partners" in batch:
            alignment = alignment + pair_loss(z, batch["partners"], batch["paired"])
        entropy = weighted_cross_entropy(found["scores"], targets, selected)
        right = found["scores"].argmax(dim=1) == targets.argmax(dim=1)
        return {
            "classification_loss": entropy + cross_entropy(found["logits"], batch["chances"]),
            "alignment_loss": alignment,
            "structure_loss": structure_loss(z, batch["points"], batch["scales"], batch["groups"]),
            "accuracy": (right * selected).sum() / selected.sum().clamp(min=1),
        }

    def loss(self, tensors: list[dict[str, Any]], inference_outputs: list[Any]) -> LossOutput:
        """Sum the weighted losses over the queries. The metrics are means over them."""
        parts = list(map(self._losses, tensors, inference_outputs))
        total = sum(
            getattr(self.recipe, f"{name}_weight") * part[f"{name}_loss"]
            for part in parts
            for name in ("classification", "alignment", "structure")
        )
        metrics = {name: sum(part[name] for part in parts) / len(parts) for name in parts[0]}
        n_cells = len(tensors[0]["features"])
        return LossOutput(loss=total, extra_metrics=metrics, n_obs_minibatch=n_cells)

    def answers(self, query: int, seen: Seen) -> dict[str, np.ndarray]:
        """Give the embedding, the logits, and the paper's reliability."""
        found = self.infer({"features": seen.features}, query)
        reliability = self.reliabilities[query](found["embedding"], found.pop("scores"))
        return found | {"reliability": reliability[:, None]}
