"""The scBridge network: an encoder, a classifier and a projector."""

from typing import Any

import numpy as np
import torch
from scvi.module.base import BaseModuleClass, LossOutput
from torch import Tensor, nn
from torch.nn import functional

from scbridge.models.scbridge import _losses

N_HIDDEN, N_LATENT = 256, 64


class SCBRIDGEModule(BaseModuleClass):
    """The network and its three losses.

    A batch has two parts, labelled cells and query cells, stacked in that order. Its tensors are

    - ``x``: the shared input, followed by the columns that only queries have;
    - ``n_first``: the size of the first part;
    - ``offsets``: added to the logits, to carry a query's composition;
    - ``targets`` and ``weights``: cells × types, and each cell's weight in the cross-entropy;
    - ``memberships``: cells × types weights in the prototypes;
    - ``adjacency``: neighbours among the batch's last rows, or None.

    Parameters
    ----------
    n_shared
        Input columns that the reference and the queries share.
    n_private
        Input columns that only queries have.
    n_classes
        Reference types.
    dropout
        The rate after the first layer.
    separate_parts
        Whether batch norm sees the two parts separately, as published. That centres each part,
        and so assumes that both hold the same mix of types.
    """

    labelled_prototypes: Tensor
    query_prototypes: Tensor

    def __init__(
        self,
        n_shared: int,
        n_private: int,
        n_classes: int,
        *,
        dropout: float,
        separate_parts: bool,
    ) -> None:
        super().__init__()
        self.arguments = {
            "n_shared": n_shared,
            "n_private": n_private,
            "n_classes": n_classes,
            "dropout": dropout,
            "separate_parts": separate_parts,
        }
        self.separate_parts = separate_parts
        self.shared = nn.Linear(n_shared, N_HIDDEN)
        self.private = nn.Parameter(torch.zeros(n_private, N_HIDDEN)) if n_private else None
        self.encoder = nn.Sequential(
            nn.BatchNorm1d(N_HIDDEN),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(N_HIDDEN, N_LATENT),
            nn.LayerNorm(N_LATENT, elementwise_affine=False),
        )
        self.classifier = nn.Sequential(nn.ReLU(), nn.Linear(N_LATENT, n_classes))
        self.projector = nn.Sequential(
            nn.Linear(N_LATENT, N_HIDDEN), nn.ReLU(), nn.Linear(N_HIDDEN, N_LATENT)
        )
        self.register_buffer("labelled_prototypes", torch.zeros(n_classes, N_LATENT))
        self.register_buffer("query_prototypes", torch.zeros(n_classes, N_LATENT))
        self.frozen = False

    def reset(self) -> None:
        """Draw fresh weights in place, so that the optimiser keeps hold of them."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.BatchNorm1d):
                layer.reset_parameters()

    def for_new_queries(self, n_private: int) -> "SCBRIDGEModule":
        """Give a copy in which only the weights of new private columns can learn."""
        copy = SCBRIDGEModule(**self.arguments | {"n_private": n_private})  # type: ignore[arg-type]
        copy.load_state_dict(self.state_dict() | {"private": copy.private})
        copy.frozen = True
        for name, parameter in copy.named_parameters():
            parameter.requires_grad_(name == "private")
        return copy.train()

    def train(self, mode: bool = True) -> "SCBRIDGEModule":
        """Set the mode; a frozen network keeps its batch-norm statistics."""
        super().train(mode)
        self.encoder[0].train(mode and not self.frozen)
        return self

    def _get_inference_input(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return {"x": tensors["x"], "n_first": tensors["n_first"]}

    def _get_generative_input(
        self, tensors: dict[str, Any], inference_outputs: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        return inference_outputs

    def inference(self, x: Tensor, n_first: int = 0) -> dict[str, Tensor]:
        """Embed cells, as ``z``."""
        hidden = self.shared(x[:, : self.shared.in_features])
        if self.private is not None:
            hidden = torch.addmm(hidden, x[:, self.shared.in_features :], self.private)
        if self.separate_parts and 0 < n_first < len(x):
            return {
                "z": torch.cat([self.encoder(hidden[:n_first]), self.encoder(hidden[n_first:])])
            }
        return {"z": self.encoder(hidden)}

    def generative(self, z: Tensor) -> dict[str, Tensor]:
        """Classify embedded cells, as ``logits``."""
        return {"logits": self.classifier(z)}

    @torch.no_grad()
    def evaluate(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the embedding and logits of cells, each independently of the others."""
        was_training = self.training
        z = self.eval().inference(torch.from_numpy(x).to(self.device))["z"]
        logits = self.generative(z)["logits"]
        self.train(was_training)
        return z.cpu().numpy(), logits.cpu().numpy()

    def loss(
        self,
        tensors: dict[str, Any],
        inference_outputs: dict[str, Tensor],
        generative_outputs: dict[str, Tensor],
        alignment_weight: float = 1.0,
        structure_weight: float = 1.0,
    ) -> LossOutput:
        """Sum the three losses, and move the prototypes. A warm-up batch has no `memberships`."""
        z, logits = inference_outputs["z"], generative_outputs["logits"] + tensors["offsets"]
        first, second = slice(tensors["n_first"]), slice(tensors["n_first"], None)
        targets, weights, memberships = (
            tensors["targets"],
            tensors["weights"],
            tensors["memberships"],
        )
        classification = sum(
            _losses.weighted_cross_entropy(logits[part], targets[part], weights[part])
            for part in (first, second)
        )

        alignment = z.new_zeros(())
        if memberships is not None:
            ours = _losses.move_prototypes(self.labelled_prototypes, z[first], memberships[first])
            theirs = _losses.move_prototypes(self.query_prototypes, z[second], memberships[second])
            alignment = _losses.alignment_loss(ours, theirs, theirs.detach().any(dim=1))
            self.labelled_prototypes, self.query_prototypes = ours.detach(), theirs.detach()

        adjacency = tensors["adjacency"]
        if adjacency is None:  # DDP expects a gradient for every weight
            structure = 0 * self.projector(z[:1]).sum()
        else:
            projections = functional.normalize(self.projector(z[-len(adjacency) :]))
            structure = _losses.structure_loss(projections, adjacency)

        right = logits[first].argmax(dim=1) == targets[first].argmax(dim=1)
        metrics = {
            "classification_loss": classification,
            "alignment_loss": alignment,
            "structure_loss": structure,
            "accuracy": right.float().mean(),
        }
        total = classification + alignment_weight * alignment + structure_weight * structure
        return LossOutput(loss=total, extra_metrics=metrics, n_obs_minibatch=len(z))
