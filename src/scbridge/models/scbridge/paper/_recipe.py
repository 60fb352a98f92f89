"""The published recipe's hyperparameters, and its training."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from scbridge._linalg import weighted_means
from scbridge._predictor import Cells, steps
from scbridge.base import Plan, Recipe, Runner, Trained, TrainingData
from scbridge.models.scbridge._reliability import Mixture, Reliability, cosines, describe_mixtures
from scbridge.models.scbridge._shared import STOPPED_EARLY
from scbridge.models.scbridge.paper._input import Side
from scbridge.models.scbridge.paper._module import PaperModule
from scbridge.models.scbridge.paper._rounds import PaperRounds

#: The cap on this recipe's novelty, which leaves 1 to mean a failed transfer.
_MOST_UNRELIABLE = 127 / 128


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

    def fit(self, data: TrainingData, runner: Runner) -> Trained:
        """Train one network on the reference and all queries together."""
        assert data.reference is not None
        genes, counts = data.shared_genes, data.reference.counts
        sides = [Side.fit(Cells.of(counts, data.n_types), data.source, genes)]
        sides += [Side.fit(query.cells, query.source, genes) for query in data.queries]
        module = PaperModule(
            len(genes),
            self.n_hidden,
            self.n_latent,
            data.n_types,
            dropout=self.dropout,
            alignment_weight=self.alignment_weight,
            structure_weight=self.structure_weight,
        )
        labels = np.concatenate([counts.labels, *(query.counts.labels for query in data.queries)])
        rounds = PaperRounds(self, module, sides, labels, data.seed)
        runner.fit(Plan(module, rounds, "AdamW", **self.optimizer_settings))

        progress = rounds.progress
        (embedding, logits) = rounds.evaluate()
        is_query = rounds.side_of > 0
        prototypes = weighted_means(embedding[~is_query], progress.targets[~is_query])
        embedding, logits = embedding[is_query], logits[is_query]
        reliability = Reliability.fit(prototypes, embedding, logits, data.seed)
        found = reliability(embedding, logits)
        if not progress.stopped:
            accuracy = runner.history["accuracy"][-1]
            progress.close_round(accuracy, found, 0, rounds.share_selected, STOPPED_EARLY)
        lowest = Mixture.fit(found, data.seed).boundary() if self.novel_types else 0

        queries = []
        for z, scores in map(module.as_steps, sides[1:]):
            r = reliability.step(z, scores)
            novelty = steps.minimum(1 - r, _MOST_UNRELIABLE)
            queries.append({"embedding": z, "calls": scores, "reliability": r, "novelty": novelty})
        similarity = cosines(embedding, prototypes).max(axis=1)
        return Trained(
            module,
            queries,
            reference=module.as_steps(sides[0])[0],
            columns={
                "round": [progress.selected_in[rounds.side_of == i] for i in range(1, len(sides))]
            },
            record={
                "rounds": pd.DataFrame(progress.table),
                "mixtures": describe_mixtures(similarity, logits, data.seed),
            },
            thresholds={"max_novelty": min(1 - lowest, _MOST_UNRELIABLE)},
        )
