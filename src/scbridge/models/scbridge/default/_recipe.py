"""The default recipe's hyperparameters, and its training."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._neighbours import close_distances
from scbridge.base import Plan, Recipe, Runner, Trained, TrainingData
from scbridge.models.scbridge._reliability import cosines, describe_mixtures
from scbridge.models.scbridge._shared import STOPPED_EARLY
from scbridge.models.scbridge.default._module import DefaultModule
from scbridge.models.scbridge.default._rounds import DefaultRounds
from scbridge.models.scbridge.default._sides import Anchors, Learner
from scbridge.reference._profiles import Profiles

#: The distance between two close cells of one type, in the reference's embedding.
_UNIT = 5.0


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
    """

    name: ClassVar = "default"
    module: ClassVar = DefaultModule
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

    def _embed_reference(self, profiles: Profiles) -> np.ndarray:
        """Turn the reference's own space onto its main axes, with no query in sight."""
        usual = profiles.balance @ close_distances(
            profiles.latent, profiles.labels, len(profiles.sizes)
        )
        scale = np.float32(_UNIT / (usual if usual > TINY else profiles.latent.std()))
        axes = linalg.principal_axes(profiles.latent, self.n_latent)
        return scale * profiles.latent @ np.pad(axes, ((0, 0), (0, self.n_latent - axes.shape[1])))

    def _learner(
        self, module: DefaultModule, i: int, data: TrainingData, anchors: Anchors
    ) -> Learner:
        """Start a query's encoder as the rotation of its structure that best fits its genes."""
        query = data.queries[i]
        points, n_types = query.seen.structure, data.n_types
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

        places = module.embedder(query.side.latent(query.seen))
        linear = np.zeros((query.side.n_own, places.shape[1]))
        linear[: points.shape[1]] = np.exp(usual) * linalg.best_rotation(points, places)
        module.networks[i].start(linear, places.mean(axis=0), anchors.prototypes)

        by_cell = {
            "features": query.seen.features,
            "chances": query.named.chances,
            "targets": query.probabilities,
            "groups": np.where(calls >= 0, calls, -1 - query.cell_groups),
            "points": points,
            "scales": scales,
        }
        if (pairs := data.pairs.get(i)) and pairs.linked:
            by_cell |= {"partners": np.zeros_like(places), "paired": np.zeros(len(places))}
            by_cell["partners"][pairs.rows] = module.embedder(pairs.latent)
            by_cell["paired"][pairs.rows] = 1 - pairs.chances[:, -1]
        start = sum(len(earlier.counts) for earlier in data.queries[:i])
        return Learner(query, by_cell, slice(start, start + len(points)))

    def fit(self, module: DefaultModule, data: TrainingData, runner: Runner) -> Trained:
        """Embed the reference, unless an earlier model has, and train a network for each query."""
        profiles = data.profiles
        embedded = self._embed_reference(profiles) if data.anchors is None else data.anchors
        module.embedder.fit(profiles.latent, embedded)
        anchors = Anchors(embedded, profiles.labels)
        learners = [self._learner(module, i, data, anchors) for i in range(len(data.queries))]
        n_epochs = runner.max_epochs or self.max_rounds
        rounds = DefaultRounds(module, learners, anchors, n_epochs, data.seed)
        runner.fit(Plan(module, rounds, "AdamW", **self.optimizer_settings))
        if not rounds.progress.stopped:
            rounds.close_round(runner.history["accuracy"][-1], STOPPED_EARLY)

        found = [rounds.measure(i) for i in range(len(learners))]
        embedding, scores = map(np.vstack, zip(*found, strict=True))
        similarity = cosines(embedding, anchors.prototypes).max(axis=1)
        return Trained(
            None if data.reference is None else module.embedder(data.reference.latent),
            columns={"round": [rounds.progress.selected_in[learner.rows] for learner in learners]},
            record={
                "rounds": pd.DataFrame(rounds.progress.table),
                "mixtures": describe_mixtures(similarity, scores, data.seed),
            },
        )
