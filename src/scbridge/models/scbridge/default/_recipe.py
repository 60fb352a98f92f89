"""The default recipe's hyperparameters, and its training."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from scbridge import _linalg as linalg
from scbridge._checks import InputError
from scbridge._linalg import TINY
from scbridge._moments import Moments
from scbridge.base import Plan, Recipe, Runner, Trained, TrainingData
from scbridge.models.scbridge._reliability import cosines, describe_mixtures
from scbridge.models.scbridge._shared import STOPPED_EARLY
from scbridge.models.scbridge.default._module import DefaultModule
from scbridge.models.scbridge.default._rounds import DefaultRounds
from scbridge.models.scbridge.default._sides import Anchors, Learner
from scbridge.reference._profiles import Profiles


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
    spread, reach
        The usual distance of a cell from its type's mean in the embedding, and the distance at
        which the alignment loss tells neighbours apart.
    """

    name: ClassVar = "default"
    module: ClassVar = DefaultModule
    plan_keywords: ClassVar = (
        *Recipe.plan_keywords,
        *("classification_weight", "alignment_weight", "structure_weight"),
    )

    lr: float = 2e-2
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
    spread: float = 5.0
    reach: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.spread * self.reach:
            raise InputError("`spread` and `reach` are distances. Set both above 0.")

    def _embed_reference(self, profiles: Profiles) -> np.ndarray:
        """Turn the reference's own space onto its main axes, with no query in sight.

        As in a query's structure, each axis loses the variance of the noise, which is taken to be
        that of the faintest direction within types.
        """
        noise = np.linalg.eigvalsh(profiles.within)[0]
        z = profiles.latent @ linalg.principal_axes(profiles.latent, self.n_latent)
        z = z * np.sqrt((1 - noise / (z.var(axis=0) + TINY)).clip(0))
        types = Moments.of(z, profiles.labels)
        usual = types.balance @ np.sqrt(types.variances.sum(axis=1))
        z = z * self.spread / max(usual, z.std(), TINY)
        return np.pad(z, ((0, 0), (0, self.n_latent - z.shape[1]))).astype(np.float32)

    def _learner(
        self, module: DefaultModule, i: int, data: TrainingData, anchors: Anchors
    ) -> Learner:
        """Start a query's encoder as the rotation of its structure that best fits its genes."""
        query = data.queries[i]
        points, n_types = query.seen.structure, data.n_types
        calls = np.where(query.familiar, query.probabilities.argmax(axis=1), -1)
        # Each type is scaled to its spread in the reference. Both spreads lean on the usual ones.
        found = Moments.of(points, calls, n_types)
        ours = found.variances.sum(axis=1)
        theirs = Moments.of(anchors.embedding, anchors.labels).variances.sum(axis=1)
        usual = max(found.balance @ ours, points.var(), TINY)
        scales = query.probabilities @ np.sqrt((theirs + self.spread**2) / (ours + usual))
        places = module.embedder(query.side.latent(query.seen))
        linear = np.zeros((query.side.n_own, places.shape[1]))
        linear[: points.shape[1]] = scales.mean() * linalg.best_rotation(points, places)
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
