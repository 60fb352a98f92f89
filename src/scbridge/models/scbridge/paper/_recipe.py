"""The published recipe's hyperparameters, and its training."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from scbridge._linalg import weighted_means
from scbridge.base import Plan, Recipe, Runner, Trained, TrainingData
from scbridge.models.scbridge._reliability import Mixture, cosines, describe_mixtures
from scbridge.models.scbridge._shared import STOPPED_EARLY
from scbridge.models.scbridge.paper._module import MOST_UNRELIABLE, PaperModule
from scbridge.models.scbridge.paper._rounds import PaperRounds


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(Recipe):
    """scBridge as published, with the values of the authors' program.

    Attributes
    ----------
    n_hidden, n_latent, dropout
        The widths of the network, and the rate of dropout after its first layer.
    alignment_weight, structure_weight
        The weights of those losses beside the cross-entropy.
    max_rounds, epochs_per_round, enough_accuracy
        The most rounds, and the most epochs in each. A round ends once the labelled cells are
        this often right.
    threshold
        A cell joins the labelled set if both of its posteriors are above this.
    few_left
        Training stops when at most this many cells would stay unlabelled.
    novel_types, n_neighbors, novel_stop
        Whether to add the structure loss, on so many mutual neighbours, and to stop once this
        share of the query is selected.
    """

    name: ClassVar = "paper"
    module: ClassVar = PaperModule
    plan_keywords: ClassVar = (*Recipe.plan_keywords, "alignment_weight", "structure_weight")

    lr: float = 5e-4
    weight_decay: float = 1e-2
    batch_size: int = 512
    n_hidden: int = 256
    n_latent: int = 64
    dropout: float = 0.5
    alignment_weight: float = 1.0
    structure_weight: float = 1.0
    max_rounds: int = 21
    epochs_per_round: int = 20
    enough_accuracy: float = 0.99
    threshold: float = 0.95
    few_left: int = 512
    novel_types: bool = False
    n_neighbors: int = 15
    novel_stop: float = 0.75

    def fit(self, module: PaperModule, data: TrainingData, runner: Runner) -> Trained:
        """Train one network on the reference and all queries together."""
        assert data.reference is not None
        sides = [data.reference.counts, *(query.counts for query in data.queries)]
        values = [
            scaler.fit(counts, data.shared_genes)(counts)
            for scaler, counts in zip(module.scalers, sides, strict=True)
        ]
        labels = np.concatenate([counts.labels for counts in sides])
        rounds = PaperRounds(module, values, labels, data.seed)
        runner.fit(Plan(module, rounds, "AdamW", **self.optimizer_settings))

        progress = rounds.progress
        (embedding, logits) = rounds.evaluate()
        is_query = rounds.query_rows
        prototypes = weighted_means(embedding[~is_query], progress.targets[~is_query])
        embedding, logits = embedding[is_query], logits[is_query]
        found = module.reliability.fit(prototypes, embedding, logits, data.seed)(embedding, logits)
        if not progress.stopped:
            accuracy = runner.history["accuracy"][-1]
            progress.close_round(accuracy, found, 0, rounds.share_selected, STOPPED_EARLY)
        lowest = Mixture.fit(found, data.seed).boundary() if self.novel_types else 0

        similarity = cosines(embedding, prototypes).max(axis=1)
        return Trained(
            columns={
                "round": [progress.selected_in[rounds.side_of == i] for i in range(1, len(sides))]
            },
            record={
                "rounds": pd.DataFrame(progress.table),
                "mixtures": describe_mixtures(similarity, logits, data.seed),
            },
            thresholds={"max_novelty": min(1 - lowest, MOST_UNRELIABLE)},
        )
