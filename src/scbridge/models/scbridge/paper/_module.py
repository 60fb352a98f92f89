"""The published network: an encoder, a classifier and a projector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scvi.module.base import LossOutput
from torch import Tensor, nn
from torch.nn import functional

from scbridge._data.counts import Counts
from scbridge._data.layout import Layout
from scbridge._mapping import Seen
from scbridge.base import TransferModule
from scbridge.base._record import shared_genes
from scbridge.models.scbridge._reliability import Reliability
from scbridge.models.scbridge._shared import weighted_cross_entropy
from scbridge.models.scbridge.paper import _losses
from scbridge.models.scbridge.paper._input import Scaler

_EVALUATION_CELLS = 1_024
#: The most novelty that this recipe gives, which leaves 1 to mean a failed transfer.
MOST_UNRELIABLE = 127 / 128


class Network(nn.Module):
    """The one network of all sides, and the prototypes that it keeps up."""

    labelled_prototypes: Tensor
    query_prototypes: Tensor

    def __init__(self, n_genes: int, n_types: int, recipe: Any) -> None:
        super().__init__()
        n_hidden, n_latent = recipe.n_hidden, recipe.n_latent
        self.encoder = nn.Sequential(
            nn.Linear(n_genes, n_hidden),
            nn.BatchNorm1d(n_hidden),
            nn.ReLU(),
            nn.Dropout(recipe.dropout),
            nn.Linear(n_hidden, n_latent),
            nn.LayerNorm(n_latent, elementwise_affine=False),
        )
        self.classifier = nn.Linear(n_latent, n_types)
        self.projector = nn.Sequential(
            nn.Linear(n_latent, n_hidden), nn.ReLU(), nn.Linear(n_hidden, n_latent)
        )
        self.register_buffer("labelled_prototypes", torch.zeros(n_types, n_latent))
        self.register_buffer("query_prototypes", torch.zeros(n_types, n_latent))

    def reset(self) -> None:
        """Draw fresh weights in place, so that the optimiser keeps hold of them."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.BatchNorm1d):
                layer.reset_parameters()

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        """Embed and classify cells, which batch norm sees by themselves."""
        z = self.encoder(x)
        return {"embedding": z, "calls": self.classifier(z.relu())}


class PaperModule(TransferModule):
    """The network and its three losses.

    A batch has two parts, labelled cells and unlabelled ones. Each holds

    - ``x``: the scaled genes;
    - ``targets`` and ``weights``: cells × types, and each cell's weight in the cross-entropy;
    - ``memberships``: cells × types weights in the prototypes, or None during a warm-up;
    - ``adjacency``: the neighbours among its cells, or None.
    """

    def __init__(self, layout: Layout, recipe: Any) -> None:
        super().__init__(layout, recipe)
        self.networks.append(Network(len(shared_genes(layout)), self.n_types, recipe))
        #: The reference's scaler, and then each query's.
        self.scalers: Any = nn.ModuleList(map(Scaler, [layout.reference, *layout.queries]))
        self.reliability = Reliability()

    def inference(self, tensors: Mapping[str, Any], query: int = 0) -> dict[str, Tensor]:
        """Give the ``"embedding"`` and the ``"calls"``. One network serves every side."""
        return self.networks[0](tensors["x"])

    def evaluate(self, side: int, values: sparse.csr_matrix) -> dict[str, np.ndarray]:
        """Run on one side's scaled `values`, making a few cells dense at a time."""
        means, starts = self.scalers[side]["means"], range(0, values.shape[0], _EVALUATION_CELLS)
        parts = [
            self.infer({"x": values[s : s + starts.step].toarray() - means}, 0) for s in starts
        ]
        return {name: np.vstack([part[name] for part in parts]) for name in parts[0]}

    def answers(self, query: int, seen: Seen) -> dict[str, np.ndarray]:
        """Give the embedding, the calls, and a novelty that is one less the reliability."""
        found = self.evaluate(1 + query, self.scalers[1 + query](seen.counts))
        r = self.reliability(found["embedding"], found["calls"])[:, None]
        return found | {"reliability": r, "novelty": np.minimum(1 - r, MOST_UNRELIABLE)}

    def embed_reference(self, counts: Counts, present: np.ndarray) -> np.ndarray:
        """Embed some cells of the reference."""
        return self.evaluate(0, self.scalers[0](counts))["embedding"]

    def loss(self, tensors: list[dict[str, Any]], inference_outputs: list[Any]) -> LossOutput:
        """Sum the three losses, and move the prototypes."""
        (first, second), network = tensors, self.networks[0]
        labelled, unlabelled = (found["embedding"] for found in inference_outputs)
        logits, targets = inference_outputs[0]["calls"], first["targets"]
        classification = weighted_cross_entropy(logits, targets, first["weights"])

        alignment = logits.new_zeros(())
        if first["memberships"] is not None:
            move = _losses.move_prototypes
            ours = move(network.labelled_prototypes, labelled, first["memberships"])
            theirs = move(network.query_prototypes, unlabelled, second["memberships"])
            alignment = _losses.alignment_loss(ours, theirs, theirs.detach().any(dim=1))
            network.labelled_prototypes, network.query_prototypes = ours.detach(), theirs.detach()

        if second["adjacency"] is None:  # DDP expects a gradient for every weight
            structure = 0 * network.projector(labelled[:1]).sum()
        else:
            projections = functional.normalize(network.projector(unlabelled))
            structure = _losses.structure_loss(projections, second["adjacency"])

        metrics = {
            "classification_loss": classification,
            "alignment_loss": alignment,
            "structure_loss": structure,
            "accuracy": (logits.argmax(dim=1) == targets.argmax(dim=1)).float().mean(),
        }
        total = classification + self.recipe.alignment_weight * alignment
        total = total + self.recipe.structure_weight * structure
        n_cells = len(labelled) + len(unlabelled)
        return LossOutput(loss=total, extra_metrics=metrics, n_obs_minibatch=n_cells)
