"""What every model's module has: the fitted preprocessing, and the way from counts to results."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scvi.module.base import BaseModuleClass
from torch import Tensor, nn

from scbridge._bridge import Partner
from scbridge._data.counts import Arrays, Counts
from scbridge._data.layout import Layout
from scbridge._linalg import ridge
from scbridge._mapping import Seen, Side
from scbridge._tensors import Fitted
from scbridge.base._plan import as_tensors
from scbridge.reference._normalize import Normalizer
from scbridge.reference._placer import Placer

if TYPE_CHECKING:
    from scbridge.base._recipe import Recipe


class Embedder(Fitted):
    """The embedding of the reference's kept cells, and the affine map that comes closest to it."""

    def __init__(self) -> None:
        super().__init__("anchors", "slopes", "offset")

    def fit(self, latent: np.ndarray, anchors: np.ndarray) -> None:
        """Fit to the cells' places in the reference's own space, and in the embedding."""
        slopes = ridge(latent - latent.mean(axis=0), anchors)
        self.keep(anchors=anchors, slopes=slopes, offset=(anchors - latent @ slopes).mean(axis=0))

    def forward(self, latent: np.ndarray) -> np.ndarray:
        """Embed places in the reference's own space."""
        return latent @ self["slopes"] + self["offset"]


class TransferModule(BaseModuleClass):
    """A trained model's weights, and all that it needs to turn counts into results.

    By itself it labels by each side's linear copy of the namer, and embeds by the cells' genes. A
    subclass adds `networks`, and overrides `inference`, `loss` and `answers`.

    Parameters
    ----------
    layout
        The modalities and the types.
    recipe
        The hyperparameters.
    """

    def __init__(self, layout: Layout, recipe: "Recipe") -> None:
        super().__init__()
        self.recipe: Any = recipe
        self.n_types, self.n_answers = len(layout.classes.finest), len(layout.answers.finest)
        self.placer, self.embedder = Placer(map(Normalizer, layout.references)), Embedder()
        #: The preprocessing of each query, and of the RNA that is paired with it.
        self.sides: Any = nn.ModuleList(
            Side(q, self.n_types, recipe.naming) for q in layout.queries
        )
        self.partners: Any = nn.ModuleDict(
            {
                str(i): Partner(query.paired, self.n_types, recipe.naming)
                for i, query in enumerate(layout.queries)
                if query.paired is not None
            }
        )
        #: All that the training plan changes.
        self.networks: Any = nn.ModuleList()

    @property
    def device(self) -> torch.device:
        """Where the networks are."""
        return self.sides[0].pupil.weight.device

    def inference(self, tensors: Mapping[str, Any], query: int = 0) -> dict[str, Tensor]:
        """Run the networks on a batch of one query, which holds its cells' ``"features"``."""
        return {"logits": self.sides[query].pupil(tensors["features"])}

    def generative(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """Give nothing, since no counts are decoded."""
        return {}

    def forward(self, tensors: list[dict[str, Any]], compute_loss: bool = True) -> tuple[Any, ...]:
        """Give the `inference` on each part of a batch, what is generated, and the `loss`."""
        outputs = [self.inference(part, i) for i, part in enumerate(tensors)]
        return (outputs, {}, self.loss(tensors, outputs)) if compute_loss else (outputs, {})

    @torch.no_grad()
    def infer(self, arrays: Mapping[str, Any], query: int) -> Arrays:
        """Run `inference` on arrays, without dropout or gradients."""
        was_training = self.training
        found = self.eval().inference(as_tensors(arrays, self.device), query)
        self.train(was_training)
        return {name: tensor.cpu().numpy() for name, tensor in found.items()}

    def answers(self, query: int, seen: Seen) -> Arrays:
        """Give cells their ``"embedding"``, ``"logits"`` or ``"calls"``, and further columns."""
        embedding = self.embedder(self.sides[query].latent(seen))
        return self.infer({"features": seen.features}, query) | {"embedding": embedding}

    def results(self, query: int, seen: Seen) -> Arrays:
        """Give the results of cells that a query's side has seen."""
        return self.sides[query].results(seen, self.answers(query, seen))

    def predict(self, query: int, counts: Counts, present: np.ndarray, check: bool) -> Arrays:
        """Give the results of some cells of a query and, to `check` their sample, the residual."""
        side = self.sides[query]
        seen = side(counts, present)
        found = self.results(query, seen)
        if check:
            found["residual"] = side.residual(side.viewer, seen.cells, seen.structure)
        return found

    def predict_rna(self, query: int, counts: Counts, present: np.ndarray) -> Arrays:
        """Give the results of the RNA that is paired with a query."""
        partner = self.partners[str(query)]
        seen = partner.side(counts, present)
        found, n_new = partner(seen), self.n_answers - self.n_types
        found["probabilities"] = np.pad(found["probabilities"], ((0, 0), (0, n_new)))
        if self.anchors is None:
            return found | {"embedding": self.embed_reference(counts, present)}
        return found | {"embedding": self.embedder(partner.side.latent(seen))}

    def join(self, query: int, own: Arrays, rna: Arrays) -> Arrays | None:
        """Give paired nuclei one answer, unless their RNA has no say."""
        return self.partners[str(query)].join(own, rna)

    def embed_reference(self, counts: Counts, present: np.ndarray) -> np.ndarray:
        """Embed some cells of the reference."""
        return self.embedder(self.placer(counts))

    def batches(self, query: int) -> set[str]:
        """Name the batches that a query was fitted to."""
        return set(self.sides[query].batches)

    @property
    def anchors(self) -> np.ndarray | None:
        """The embedding of the reference's kept cells, if later samples can join it."""
        return self.embedder["anchors"] if self.embedder["anchors"].size else None

    @property
    def knows_reference(self) -> bool:
        """Whether it has seen the reference's counts, and so can embed them."""
        return bool(self.placer["loadings"].size)
