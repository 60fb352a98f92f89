"""The GCN-SC networks. Equation numbers are those of Gao et al. 2023."""

from typing import Any

import numpy as np
import torch
from scvi.module.base import BaseModuleClass, LossOutput
from torch import Tensor, nn
from torch.nn import functional

from scbridge.models.gcnsc._graph import Neighbourhood
from scbridge.models.gcnsc._recipe import Outputs


def graph_tensors(neighbourhood: Neighbourhood, device: torch.device) -> dict[str, Tensor]:
    """Give a neighbourhood's ``mixed`` and its sparse ``adjacency`` as tensors."""
    links = neighbourhood.adjacency.tocoo()
    adjacency = torch.sparse_coo_tensor(
        torch.from_numpy(np.array([links.row, links.col], dtype=np.int64)),
        torch.from_numpy(links.data),
        links.shape,
        check_invariants=False,
    )
    return {
        "mixed": torch.from_numpy(neighbourhood.mixed).to(device),
        "adjacency": adjacency.coalesce().to(device),
    }


def _uniform(*shape: int) -> nn.Parameter:
    """Draw within ±1/√(output width) (Eq. 3)."""
    bound = shape[-1] ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class GraphNetwork(nn.Module):
    """Two graph convolutions: Â ReLU(ÂXW₁ + b₁) W₂ + b₂ (Eq. 4, 5)."""

    def __init__(self, n_input: int, n_hidden: int, n_output: int, dropout: float) -> None:
        super().__init__()
        self.first_weight, self.first_bias = _uniform(n_input, n_hidden), _uniform(n_hidden)
        self.second_weight, self.second_bias = _uniform(n_hidden, n_output), _uniform(n_output)
        self.dropout = nn.Dropout(dropout)

    def forward(self, mixed: Tensor, adjacency: Tensor) -> Tensor:
        """Give outputs for the rows of `adjacency`. ÂX never changes, so it comes as `mixed`."""
        hidden = self.dropout(torch.addmm(self.first_bias, mixed, self.first_weight).relu())
        return torch.sparse.mm(adjacency, hidden @ self.second_weight) + self.second_bias


def squared_error(output: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Average the squared difference over anchors and columns (Eq. 6)."""
    errors = ((output - targets["means"]) ** 2).mean(dim=1) + targets["scatter"]
    return errors @ targets["weights"]


def cross_entropy(logits: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Average the cross-entropy against the partner's label over anchors."""
    return (
        functional.cross_entropy(logits, targets["means"], reduction="none") @ targets["weights"]
    )


class GCNSCModule(BaseModuleClass):
    """For each query, a network that moves its cells and one that labels them.

    A batch has ``places`` and ``types``, each a list with an entry for each query, which holds

    - ``mixed`` and ``adjacency``: rows of ÂX and of Â;
    - ``start``: added to the network's output;
    - ``means``, ``scatter`` and ``weights``: each cell's mean target, its partners' spread about
      that, and its share of the anchors.

    Parameters
    ----------
    n_inputs
        The input columns of each query.
    n_hidden
        The width of the hidden layers.
    n_places
        The dimensions of the reference's space.
    n_classes
        Reference types.
    dropout
        The rate between the layers.
    published
        Whether the places pass through a ReLU and both losses are mean squared errors, as
        published. Otherwise places have either sign, and the losses are squared distance and
        cross-entropy.
    """

    def __init__(
        self,
        n_inputs: list[int],
        n_hidden: int,
        n_places: int,
        n_classes: int,
        *,
        dropout: float,
        published: bool,
    ) -> None:
        super().__init__()
        self.arguments = {
            "n_inputs": n_inputs,
            "n_hidden": n_hidden,
            "n_places": n_places,
            "n_classes": n_classes,
            "dropout": dropout,
            "published": published,
        }
        self.published = published
        self.movers, self.labellers = (
            nn.ModuleList(GraphNetwork(n, n_hidden, n_output, dropout) for n in n_inputs)
            for n_output in (n_places, n_classes)
        )
        # With so few outputs, Eq. 3 would start the softmax saturated, where squared error has no
        # gradient and one type takes every cell. Bound these weights by their input width instead.
        for name, weights in self.labellers.named_parameters():
            if name.endswith("second_weight"):
                nn.init.uniform_(weights, -(n_hidden**-0.5), n_hidden**-0.5)

    def _places(self, query: int, part: dict[str, Tensor]) -> Tensor:
        places = self.movers[query](part["mixed"], part["adjacency"]) + part["start"]
        return places.relu() if self.published else places

    def _logits(self, query: int, part: dict[str, Tensor]) -> Tensor:
        return self.labellers[query](part["mixed"], part["adjacency"]) + part["start"]

    def _get_inference_input(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return {"parts": tensors["places"]}

    def _get_generative_input(
        self, tensors: dict[str, Any], inference_outputs: dict[str, list[Tensor]]
    ) -> dict[str, Any]:
        return {"parts": tensors["types"]}

    def inference(self, parts: list[dict[str, Tensor]]) -> dict[str, list[Tensor]]:
        """Move each query's cells, as ``z``."""
        return {"z": [self._places(query, part) for query, part in enumerate(parts)]}

    def generative(self, parts: list[dict[str, Tensor]]) -> dict[str, list[Tensor]]:
        """Classify each query's cells, as ``logits``."""
        return {"logits": [self._logits(query, part) for query, part in enumerate(parts)]}

    @torch.no_grad()
    def evaluate(self, query: int, neighbourhood: Neighbourhood, start: Outputs) -> Outputs:
        """Give the places and logits of one query's cells, without dropout."""
        was_training, part = self.training, graph_tensors(neighbourhood, self.device)
        places, logits = (part | {"start": torch.from_numpy(s).to(self.device)} for s in start)
        self.eval()
        found = (
            self._places(query, places).cpu().numpy(),
            self._logits(query, logits).cpu().numpy(),
        )
        self.train(was_training)
        return found

    def loss(
        self,
        tensors: dict[str, Any],
        inference_outputs: dict[str, list[Tensor]],
        generative_outputs: dict[str, list[Tensor]],
    ) -> LossOutput:
        """Sum both losses over the queries. No weight is shared, so each network learns alone."""
        places, logits = inference_outputs["z"], generative_outputs["logits"]
        anchor = torch.stack(list(map(squared_error, places, tensors["places"]))).sum()
        if self.published:
            probabilities = [values.softmax(dim=1) for values in logits]
            label = torch.stack(list(map(squared_error, probabilities, tensors["types"]))).sum()
        else:
            # Summed over dimensions: against the mean, weight decay would empty the network.
            anchor = anchor * places[0].shape[1]
            label = torch.stack(list(map(cross_entropy, logits, tensors["types"]))).sum()
        return LossOutput(
            loss=anchor + label,
            extra_metrics={"anchor_loss": anchor, "label_loss": label},
            n_obs_minibatch=sum(map(len, logits)),
        )
