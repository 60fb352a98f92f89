"""The default recipe's network: an encoder and a classifier for each side."""

from typing import Any, cast

import numpy as np
import torch
from scvi.module.base import BaseModuleClass, LossOutput
from torch import Tensor, nn

from scbridge._predictor import Step, steps
from scbridge.models.scbridge._shared import weighted_cross_entropy
from scbridge.models.scbridge.default._losses import alignment_loss, pair_loss, structure_loss

#: A hidden unit that is cut off only this far below zero passes its input on.
_ALWAYS_ON = 30.0


def _weights(layer: nn.Linear) -> tuple[np.ndarray, np.ndarray]:
    return layer.weight.detach().cpu().numpy().T.copy(), layer.bias.detach().cpu().numpy().copy()


class Network(nn.Module):
    """An encoder with one hidden layer, a linear classifier on its embedding, and a labeller.

    The encoder starts as the map ``x @ linear + offset``, and the classifier as the distance to
    each type's prototype, so that a short training has only to bend them. The labeller learns what
    a linear copy of the namer misses. It has a layer of its own, which no other loss pulls on.
    """

    def __init__(
        self,
        linear: np.ndarray,
        offset: np.ndarray,
        prototypes: np.ndarray,
        n_hidden: int,
        seed: int,
    ) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):  # no side's weights depend on another side
            torch.manual_seed(seed)
            self.first = nn.Linear(len(linear), n_hidden)
            self.second = nn.Linear(n_hidden, linear.shape[1])
            self.classifier = nn.Linear(linear.shape[1], len(prototypes))
            self.hidden = nn.Linear(len(linear), n_hidden)
            self.labeller = nn.Linear(n_hidden, len(prototypes) + 1)
        left, lengths, right = np.linalg.svd(linear, full_matrices=False)
        n = min(int((lengths > 1e-6 * lengths[0]).sum()), n_hidden)
        sharpness = 4 / ((prototypes - prototypes.mean(axis=0)) ** 2).sum(axis=1).mean().clip(1)
        with torch.no_grad():
            self.first.weight[:n] = torch.from_numpy(left[:, :n].T)
            self.first.bias[:n] = 0
            for weights in (self.second.weight, *self.labeller.parameters()):
                weights.zero_()
            self.second.weight[:, :n] = torch.from_numpy(right[:n].T * lengths[:n])
            self.second.bias[:] = torch.from_numpy(offset)
            self.classifier.weight[:] = torch.from_numpy(sharpness * prototypes)
            self.classifier.bias[:] = torch.from_numpy(
                -sharpness * (prototypes**2).sum(axis=1) / 2
            )
        self.floor: Tensor
        self.register_buffer("floor", -_ALWAYS_ON * (torch.arange(n_hidden) < n))

    def forward(self, x: Tensor) -> Tensor:
        """Embed cells."""
        return self.second(self.first(x).clamp(min=self.floor))

    @torch.no_grad()
    def evaluate(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the embedding and the logits of cells."""
        z = self(torch.from_numpy(x).to(self.floor.device))
        return z.cpu().numpy(), self.classifier(z).cpu().numpy()

    def as_steps(self, x: Step) -> tuple[Step, Step, Step]:
        """Give the same as `evaluate`, and then the labeller's output, as steps of a predictor."""
        (w1, b1), (w2, b2), (w3, b3) = map(_weights, (self.first, self.second, self.classifier))
        z = steps.maximum(x @ w1 + b1, self.floor.cpu().numpy()) @ w2 + b2
        (w4, b4), (w5, b5) = map(_weights, (self.hidden, self.labeller))
        return z, z @ w3 + b3, steps.maximum(x @ w4 + b4, 0) @ w5 + b5

    def losses(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        """Give the three losses of one batch, as `Side.batch` makes it, and the accuracy."""
        z, targets = self(batch["x"]), batch["targets"]
        logits, n = self.classifier(z), len(z) // 2
        alignment = z.new_zeros(())
        if "anchors" in batch:
            alignment = alignment_loss(
                z[:n],
                batch["groups"][:n],
                batch["reliability"][:n],
                batch["anchors"],
                batch["anchor_types"],
                batch["prototypes"],
            )
        if "partners" in batch:
            alignment = alignment + pair_loss(z, batch["partners"], batch["paired"])
        classification = weighted_cross_entropy(logits, targets, batch["selected"])
        if "chances" in batch:
            named = batch["start"] + self.labeller(self.hidden(batch["x"]).relu())
            classification = classification + nn.functional.cross_entropy(named, batch["chances"])
        right = logits.argmax(dim=1) == targets.argmax(dim=1)
        return {
            "classification_loss": classification,
            "alignment_loss": alignment,
            "structure_loss": structure_loss(z, batch["points"], batch["scales"], batch["groups"]),
            "accuracy": (right * batch["selected"]).sum() / batch["selected"].sum().clamp(min=1),
        }


class DefaultModule(BaseModuleClass):
    """One `Network` for each side that trains. They share no weight, so each learns alone."""

    def __init__(self, networks: list[Network], weights: dict[str, float]) -> None:
        super().__init__()
        self.networks, self.weights = nn.ModuleList(networks), weights

    def loss(self, tensors: list[dict[str, Any]]) -> LossOutput:
        """Sum the weighted losses over the sides. The metrics are means over them."""
        networks = cast("list[Network]", self.networks)
        parts = [network.losses(batch) for network, batch in zip(networks, tensors, strict=True)]
        total = sum(weight * part[name] for part in parts for name, weight in self.weights.items())
        metrics = {name: sum(part[name] for part in parts) / len(parts) for name in parts[0]}
        return LossOutput(loss=total, extra_metrics=metrics, n_obs_minibatch=len(tensors[0]["x"]))
