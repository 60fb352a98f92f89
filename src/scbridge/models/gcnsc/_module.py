"""The GCN-SC networks. Equation numbers are those of Gao et al. 2023."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scvi.module.base import LossOutput
from torch import Tensor, nn
from torch.nn import functional

from scbridge._data.layout import Layout
from scbridge.base import TransferModule
from scbridge.models.gcnsc._graph import Graph, Neighbourhood
from scbridge.models.gcnsc._nmf import Factors


def graph_tensors(neighbourhood: Neighbourhood) -> dict[str, Any]:
    """Give a neighbourhood's ``mixed`` and its sparse ``adjacency``, as a batch holds them."""
    links = neighbourhood.adjacency.tocoo()
    adjacency = torch.sparse_coo_tensor(
        torch.from_numpy(np.array([links.row, links.col], dtype=np.int64)),
        torch.from_numpy(links.data),
        links.shape,
        check_invariants=False,
    )
    return {"mixed": neighbourhood.mixed, "adjacency": adjacency.coalesce()}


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


def squared_error(output: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Average the squared difference over anchors and columns (Eq. 6)."""
    errors = ((output - targets["means"]) ** 2).mean(dim=1) + targets["scatter"]
    return errors @ targets["weights"]


class Networks(nn.Module):
    """One query's network that moves its cells, and the one that labels them.

    As `published`, the places pass through a ReLU and both losses are mean squared errors.
    Otherwise places have either sign, and the losses are squared distance and cross-entropy.
    """

    def __init__(
        self,
        n_input: int,
        n_hidden: int,
        n_places: int,
        n_logits: int,
        dropout: float,
        *,
        published: bool,
    ) -> None:
        super().__init__()
        self.published = published
        self.mover = GraphNetwork(n_input, n_hidden, n_places, dropout)
        self.labeller = GraphNetwork(n_input, n_hidden, n_logits, dropout)
        # With so few outputs, Eq. 3 would start the softmax saturated, where squared error has no
        # gradient and one type takes every cell. These weights go by their input instead. Where
        # the network has a start to improve on, it begins by adding nothing.
        bound = n_hidden**-0.5 * published
        nn.init.uniform_(self.labeller.second_weight, -bound, bound)
        self.labeller.second_bias.data *= published

    def forward(self, mixed: Tensor, adjacency: Tensor) -> tuple[Tensor, Tensor]:
        """Give the places and the logits."""
        places = self.mover(mixed, adjacency)
        return places.relu() if self.published else places, self.labeller(mixed, adjacency)

    def losses(self, batch: Mapping[str, Any], places: Tensor, logits: Tensor) -> Tensor:
        """Give the loss of the `places`, and that of the `logits`."""
        anchor, types = squared_error(places, batch["places"]), batch["types"]
        if self.published:
            return torch.stack([anchor, squared_error(logits.softmax(dim=1), types)])
        label = functional.cross_entropy(logits, types["means"], reduction="none")
        # Summed over dimensions: against the mean, weight decay would empty the network.
        return torch.stack([anchor * places.shape[1], label @ types["weights"]])


class GraphModule(TransferModule):
    """For each query a graph and two networks, and the factors of all sides.

    A batch has a part for each query, which holds

    - ``mixed`` and ``adjacency``: rows of ÂX and of Â;
    - ``places`` and ``types``, each with ``means``, ``scatter`` and ``weights``: a cell's mean
      target, its partners' spread about that, and its share of the anchors.
    """

    def __init__(self, layout: Layout, recipe: Any) -> None:
        self._start = torch.get_rng_state()
        super().__init__(layout, recipe)
        self.graphs: Any = nn.ModuleList(Graph() for _ in self.sides)
        self.factors = Factors()
        self.draw([side.n_own for side in self.sides], self.n_types)

    def draw(self, n_inputs: list[int], n_places: int) -> None:
        """Draw each query's networks. Their true widths are known only once the data is read."""
        recipe, published = self.recipe, self.recipe.name == "paper"
        sizes = recipe.n_hidden or n_places, n_places, self.n_types + (not published)
        self.networks = nn.ModuleList()
        for n in n_inputs:
            torch.set_rng_state(self._start)  # no query's weights depend on another query
            self.networks.append(Networks(n, *sizes, recipe.dropout, published=published))

    def inference(self, tensors: Mapping[str, Any], query: int = 0) -> dict[str, Tensor]:
        """Give the ``"places"`` and the ``"logits"``."""
        places, logits = self.networks[query](tensors["mixed"], tensors["adjacency"])
        return {"places": places, "logits": logits}

    def loss(self, tensors: list[dict[str, Any]], inference_outputs: list[Any]) -> LossOutput:
        """Sum both losses over the queries. No weight is shared, so each network learns alone."""
        parts = zip(self.networks, tensors, inference_outputs, strict=True)
        losses = [networks.losses(batch, **found) for networks, batch, found in parts]
        anchor, label = torch.stack(losses).sum(dim=0)
        return LossOutput(
            loss=anchor + label,
            extra_metrics={"anchor_loss": anchor, "label_loss": label},
            n_obs_minibatch=sum(len(found["logits"]) for found in inference_outputs),
        )
