"""The GCN-SC networks. Equation numbers are those of Gao et al. 2023."""

from typing import Any

import numpy as np
import torch
from scvi.module.base import BaseModuleClass, LossOutput
from torch import Tensor, nn
from torch.nn import functional

from scbridge._predictor import Step, steps
from scbridge.models.gcnsc._graph import Graph, Neighbourhood


def graph_tensors(neighbourhood: Neighbourhood) -> dict[str, Tensor]:
    """Give a neighbourhood's ``mixed`` and its sparse ``adjacency`` as tensors."""
    links = neighbourhood.adjacency.tocoo()
    adjacency = torch.sparse_coo_tensor(
        torch.from_numpy(np.array([links.row, links.col], dtype=np.int64)),
        torch.from_numpy(links.data),
        links.shape,
        check_invariants=False,
    )
    return {
        "mixed": torch.from_numpy(neighbourhood.mixed),
        "adjacency": adjacency.coalesce(),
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

    def as_step(self, graph: Graph, mixed: Step, to_stored: Step, to_itself: Step) -> Step:
        """Give the output of cells that `Graph.attach` has joined to the graph."""
        w1, b1, w2, b2 = (
            weights.detach().numpy().copy()
            for weights in (
                self.first_weight,
                self.first_bias,
                self.second_weight,
                self.second_bias,
            )
        )
        of_stored = np.maximum(graph.whole.mixed @ w1 + b1, 0) @ w2
        return to_stored @ of_stored + to_itself * (steps.maximum(mixed @ w1 + b1, 0) @ w2) + b2


def squared_error(output: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Average the squared difference over anchors and columns (Eq. 6)."""
    errors = ((output - targets["means"]) ** 2).mean(dim=1) + targets["scatter"]
    return errors @ targets["weights"]


def cross_entropy(logits: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Average the cross-entropy against the namer's answers."""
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
        self.published, self.movers, self.labellers = published, nn.ModuleList(), nn.ModuleList()
        start = torch.get_rng_state()
        for n in n_inputs:
            torch.set_rng_state(start)  # no query's weights depend on another query
            self.movers.append(GraphNetwork(n, n_hidden, n_places, dropout))
            labeller = GraphNetwork(n, n_hidden, n_classes, dropout)
            # With so few outputs, Eq. 3 would start the softmax saturated, where squared error has
            # no gradient and one type takes every cell. These weights go by their input instead.
            # Where it has a start to improve on, it begins by adding nothing.
            bound = n_hidden**-0.5 * published
            nn.init.uniform_(labeller.second_weight, -bound, bound)
            labeller.second_bias.data *= published
            self.labellers.append(labeller)

    def _places(self, query: int, part: dict[str, Tensor]) -> Tensor:
        places = self.movers[query](part["mixed"], part["adjacency"]) + part["start"]
        return places.relu() if self.published else places

    def _logits(self, query: int, part: dict[str, Tensor]) -> Tensor:
        return self.labellers[query](part["mixed"], part["adjacency"]) + part["start"]

    def as_steps(self, query: int, graph: Graph, features: Step) -> list[Step]:
        """Give the outputs of one query's two networks, without their starts."""
        to_stored, to_itself = graph.attach(features)
        mixed = to_stored @ graph.features + to_itself * features
        networks: list[Any] = [self.movers[query], self.labellers[query]]
        return [network.as_step(graph, mixed, to_stored, to_itself) for network in networks]

    def loss(self, tensors: dict[str, Any]) -> LossOutput:
        """Sum both losses over the queries. No weight is shared, so each network learns alone."""
        places = [self._places(query, part) for query, part in enumerate(tensors["places"])]
        logits = [self._logits(query, part) for query, part in enumerate(tensors["types"])]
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
