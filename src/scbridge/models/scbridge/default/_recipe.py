"""The default recipe's hyperparameters, and its training."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import torch

from scbridge import _linalg as linalg
from scbridge._bridge import Pairs
from scbridge._linalg import TINY
from scbridge._mapping import Mapped
from scbridge._neighbours import close_distances, neighbours_in_sample
from scbridge._predictor import Cells, Predictor, steps
from scbridge.base import Plan, Recipe, Runner, Trained, TrainingData
from scbridge.base._plan import as_tensors
from scbridge.models.scbridge._reliability import Reliability, cosines, describe_mixtures
from scbridge.models.scbridge._shared import STOPPED_EARLY
from scbridge.models.scbridge.default._module import DefaultModule, Network
from scbridge.models.scbridge.default._rounds import DefaultRounds, Learner
from scbridge.models.scbridge.default._sides import Anchors, Side
from scbridge.reference._profiles import Profiles

#: The distance between two close cells of one type, in the reference's embedding.
_UNIT = 5.0


def _partners(pairs: Pairs, embedder: Predictor, n_cells: int) -> dict[str, np.ndarray]:
    """Give each cell the embedding of its RNA, and a weight that is zero if it has none."""
    embedded = embedder(Cells({"latent": pairs.latent}))["embedding"]
    places, weights = np.zeros((n_cells, embedded.shape[1])), np.zeros(n_cells)
    places[pairs.rows], weights[pairs.rows] = embedded, 1 - pairs.chances[:, -1]
    return {"partners": places, "paired": weights}


@dataclass(frozen=True, kw_only=True)
class DefaultRecipe(Recipe):
    """SCBRIDGE's default recipe.

    Attributes
    ----------
    n_hidden, n_latent
        The widths of each encoder's hidden layer and of the embedding.
    classification_weight, alignment_weight, structure_weight
        The weights of the three losses.
    max_rounds, steps_per_epoch
        The number of rounds, of one epoch each, and the steps of an epoch.
    first_share
        The share of each type that the first round selects. The last round selects all.
    least_reliability
        Added to every cell's reliability, so that each type has some weight in the alignment.
    n_neighbors
        The neighbours of each cell in its own side's graph.
    """

    name: ClassVar = "default"
    plan_keywords: ClassVar = (
        *Recipe.plan_keywords,
        *("classification_weight", "alignment_weight", "structure_weight"),
    )

    lr: float = 1e-2
    weight_decay: float = 1e-2
    batch_size: int = 128
    n_hidden: int = 128
    n_latent: int = 64
    classification_weight: float = 3.0
    alignment_weight: float = 3.0
    structure_weight: float = 1.0
    max_rounds: int = 5
    steps_per_epoch: int = 80
    first_share: float = 0.7
    least_reliability: float = 0.1
    n_neighbors: int = 15

    @property
    def _loss_weights(self) -> dict[str, float]:
        names = ("classification", "alignment", "structure")
        return {f"{name}_loss": getattr(self, f"{name}_weight") for name in names}

    def _embed_reference(self, profiles: Profiles, seed: int) -> Predictor:
        """Train the reference's network for one epoch, with no query in sight."""
        labels, types, rng = profiles.labels, profiles.types, np.random.default_rng(seed)
        within = close_distances(profiles.latent, labels, len(profiles.sizes))
        usual = profiles.balance @ within
        scale = np.float32(_UNIT / (usual if usual > TINY else profiles.latent.std()))
        x = profiles.latent * scale
        axes = linalg.principal_axes(x, self.n_latent)
        linear = np.pad(axes, ((0, 0), (0, self.n_latent - axes.shape[1])))
        prototypes = linalg.weighted_means(x, types) @ linear
        network = Network(linear, np.zeros(self.n_latent), prototypes, self.n_hidden, seed)
        module, ones = DefaultModule([network], self._loss_weights), np.ones(len(x))
        near = neighbours_in_sample(x, self.n_neighbors, self.naming.graph_cells, seed)
        side = Side(x, x, near, ones)
        optimizer = torch.optim.AdamW(module.parameters(), fused=True, **self.optimizer_settings)
        for i, rows in enumerate(side.draw(labels, (self.steps_per_epoch, self.batch_size), rng)):
            optimizer.param_groups[0]["lr"] = self.lr * (1 - i / self.steps_per_epoch)
            batch = side.batch(rows, targets=types, groups=labels, selected=ones)
            optimizer.zero_grad()
            module.loss(as_tensors([batch], module.device)).loss.backward()
            optimizer.step()
        return Predictor({"embedding": network.as_steps(steps.LATENT * scale)[0]})

    def _learner(
        self, query: Mapped, embedder: Predictor, anchors: Anchors, start: int, seed: int
    ) -> Learner:
        """Start a query's encoder as the rotation of its structure that best fits its genes."""
        x = query.cells[query.own]
        points = query.cells[query.structure]
        n_types = len(anchors.prototypes)
        calls = np.where(query.familiar, query.probabilities.argmax(axis=1), -1)
        ours = close_distances(points, calls, n_types)
        theirs = close_distances(anchors.embedding, anchors.labels, n_types)
        # Each type is scaled to its spread in the reference, as far as both sides can show that.
        sizes = np.minimum(
            np.bincount(calls[calls >= 0], minlength=n_types), np.bincount(anchors.labels)
        )
        sizes = sizes * (ours > TINY) * (theirs > TINY)
        ratios = np.log((theirs + TINY) / (ours + TINY))
        usual = sizes @ ratios / sizes.sum() if sizes.any() else 0.0
        scales = np.exp(usual + query.probabilities @ ((ratios - usual) * sizes / (sizes + 20)))

        places = embedder(Cells({"latent": query.cells[query.latent]}))["embedding"]
        linear = np.zeros((x.shape[1], places.shape[1]))
        linear[: points.shape[1]] = np.exp(usual) * linalg.best_rotation(points, places)
        network = Network(linear, places.mean(axis=0), anchors.prototypes, self.n_hidden, seed)
        near = neighbours_in_sample(points, self.n_neighbors, self.naming.graph_cells, seed)
        side = Side(x, points, near, scales)
        return Learner(query, side, network, slice(start, start + len(x)))

    def fit(self, data: TrainingData, runner: Runner) -> Trained:
        """Embed the reference, unless an earlier model has, and train a network for each query."""
        embedder = data.embedder or self._embed_reference(data.profiles, data.seed)
        embedded = embedder(Cells({"latent": data.profiles.latent}))["embedding"]
        anchors = Anchors(embedded, data.profiles.labels)
        starts = np.cumsum([0, *(len(q.counts) for q in data.queries)])
        learners = [
            self._learner(query, embedder, anchors, start, data.seed)
            for query, start in zip(data.queries, starts, strict=False)
        ]
        for i, pairs in data.pairs.items():
            if pairs.linked:
                learners[i].pairs = _partners(pairs, embedder, len(data.queries[i].counts))
        module = DefaultModule([learner.network for learner in learners], self._loss_weights)
        rounds = DefaultRounds(
            self, learners, anchors, runner.max_epochs or self.max_rounds, data.seed
        )
        runner.fit(Plan(module, rounds, "AdamW", **self.optimizer_settings))
        if not rounds.progress.stopped:
            rounds.close_round(runner.history["accuracy"][-1], STOPPED_EARLY)

        queries, found = [], []
        for learner in learners:
            query, (z, logits, change) = learner.query, learner.network.as_steps(learner.query.own)
            found.append((query.cells[z], query.cells[logits]))
            reliability = Reliability.fit(anchors.prototypes, *found[-1], data.seed)
            queries.append(
                {
                    "embedding": z,
                    "logits": query.logits + change,
                    "reliability": reliability.step(z, logits),
                }
            )
        embedding, scores = map(np.vstack, zip(*found, strict=True))
        similarity = cosines(embedding, anchors.prototypes).max(axis=1)
        return Trained(
            module,
            queries,
            embedder,
            columns={"round": [rounds.progress.selected_in[learner.rows] for learner in learners]},
            record={
                "rounds": pd.DataFrame(rounds.progress.table),
                "mixtures": describe_mixtures(similarity, scores, data.seed),
            },
        )
