"""The SCBRIDGE model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.special import softmax

from scbridge._align.adapter import Cells
from scbridge._align.blend import Blend
from scbridge._align.linalg import weighted_means
from scbridge._checks import InputError
from scbridge.base import Inference, Runner, TrainingData, TransferModel
from scbridge.base._calls import Scores
from scbridge.base._trainer import history_tables
from scbridge.models.scbridge._default import DefaultRounds
from scbridge.models.scbridge._inputs import Inputs
from scbridge.models.scbridge._module import SCBRIDGEModule
from scbridge.models.scbridge._paper import GeneScaler, PaperRounds, evaluate_genes
from scbridge.models.scbridge._reliability import Mixture, Reliability, cosines, self_cross_entropy
from scbridge.models.scbridge._rounds import Rounds
from scbridge.models.scbridge._training_plan import SCBRIDGETrainingPlan

_HISTOGRAM_BINS = 50
#: The cap on the paper recipe's novelty, which leaves 1 to mean a failed transfer.
_MOST_UNRELIABLE = 0.9921875


@dataclass
class Outcome:
    """What the rounds leave behind, besides the network."""

    rounds: pd.DataFrame
    reliability: Reliability
    #: The densities of the two min-max scaled measures that its mixtures were fitted to.
    histograms: dict[str, np.ndarray]
    #: One for each query, in the default recipe.
    blends: list[Blend]


def _blend_weights(logits: np.ndarray) -> np.ndarray:
    """Sharpen the probabilities, since a cell moved by several types' maps lands between them."""
    return softmax(2 * logits, axis=1)


def _fit_blends(rounds: DefaultRounds, embedding: np.ndarray, logits: np.ndarray) -> list[Blend]:
    """Add the queries' own structure to the skip connection, then fit a blend to each."""
    familiar = rounds.familiar(softmax(logits, axis=1))
    for rows in rounds.queries:  # where no cell is familiar, all must show the query's spread
        familiar[rows] |= not familiar[rows].any()
    types = _blend_weights(logits) * familiar[:, None]
    inputs, shared = rounds.inputs, rounds.inputs.with_skip(embedding, rounds.x)
    inputs.carry_structure(
        rounds.data.queries,
        [shared[rows] for rows in rounds.queries],
        [types[rows] for rows in rounds.queries],
    )
    embedding = inputs.with_skip(embedding, rounds.x)
    reference = embedding[rounds.reference], types[rounds.reference]
    return [Blend.fit(embedding[rows], types[rows], *reference) for rows in rounds.queries]


class SCBRIDGE(TransferModel):
    """Label a query by learning from its most reliable cells first (scBridge, Li et al. 2023).

    Parameters
    ----------
    mdata
        A MuData that `setup_mudata` has been called on.
    recipe
        ``"default"``, which is faster and more accurate, or ``"paper"``, the published method.
    novel_types
        For the paper recipe: add the structure loss, stop once 75% of the query is selected, and
        call the least reliable cells novel. The default recipe always looks for novel types.
    max_rounds
        The most rounds to run. By default 5, or 21 for the paper recipe.

    Examples
    --------
    >>> import scbridge
    >>> mdata = scbridge.datasets.simulate()
    >>> scbridge.SCBRIDGE.setup_mudata(mdata)
    >>> model = scbridge.SCBRIDGE(mdata)
    >>> model.train()
    >>> labels = mdata["atac"].obs["scbridge_label"]
    """

    _state_types = (Outcome, Blend, Reliability, Mixture, Inputs, GeneScaler)
    #: The default recipe's input, or the paper's scaler for the reference and for each query.
    _inputs: Inputs | list[GeneScaler]
    _outcome: Outcome

    def __init__(
        self,
        mdata: MuData,
        *,
        recipe: str = "default",
        novel_types: bool = False,
        max_rounds: int | None = None,
    ) -> None:
        if max_rounds is not None and max_rounds < 1:
            raise InputError(f"`max_rounds` is {max_rounds}; it must be at least 1.")
        super().__init__(
            mdata,
            recipe=recipe,
            novel_types=novel_types or recipe == "default",
            max_rounds=max_rounds,
        )

    @property
    def rounds(self) -> pd.DataFrame:
        """What each round selected, and why training stopped."""
        self._check_trained()
        return self._outcome.rounds.copy()

    def _start_default(self, data: TrainingData, batch_size: int | None) -> Rounds:
        if self._reused:
            assert isinstance(self._inputs, Inputs)
            self._inputs = Inputs.fit(data, self._inputs)
            self.module = self.module.for_new_queries(self._inputs.ends[-1])
        else:
            self._inputs = Inputs.fit(data)
            sizes = len(self._inputs.whitener), self._inputs.ends[-1], data.n_classes
            self.module = SCBRIDGEModule(*sizes, dropout=0.0, separate_parts=False)
        return DefaultRounds(
            data, self._inputs, self.init_params_["max_rounds"], batch_size, self._reused
        )

    def _start_paper(self, data: TrainingData, batch_size: int | None) -> Rounds:
        self._inputs = [GeneScaler.fit(data.reference.cells, data.reference.normalizer)]
        self._inputs += [
            GeneScaler.fit(query.cells, query.adapter.normalizer) for query in data.queries
        ]
        self.module = SCBRIDGEModule(
            len(self._inputs[0].means), 0, data.n_classes, dropout=0.5, separate_parts=True
        )
        max_rounds, novel_types = self.init_params_["max_rounds"], self.init_params_["novel_types"]
        return PaperRounds(data, self._inputs, max_rounds, batch_size, novel_types)

    def _fit(self, data: TrainingData, runner: Runner) -> dict[str, list[np.ndarray]]:
        start = self._start_paper if self.recipe == "paper" else self._start_default
        rounds = start(data, runner.batch_size)
        plan = SCBRIDGETrainingPlan(
            self.module, rounds, **rounds.plan_defaults | runner.plan_kwargs
        )
        runner.fit(plan, rounds.max_epochs, usual_epochs=rounds.usual_epochs)
        self.history_ = history_tables(plan.records)

        embedding, logits = rounds.evaluate(self.module)
        prototypes = weighted_means(
            embedding[rounds.reference], rounds.progress.targets[rounds.reference]
        )
        blends = (
            _fit_blends(rounds, embedding, logits) if isinstance(rounds, DefaultRounds) else []
        )
        embedding, logits = embedding[rounds.all_queries], logits[rounds.all_queries]
        fit = Reliability.fit(prototypes, embedding, logits, data.seed)
        reliability = fit(embedding, logits)
        if not rounds.progress.stopped:
            rounds.close_round(
                0, plan.records[-1]["accuracy"], reliability, "the trainer stopped early"
            )
        measures = {
            "similarity": cosines(embedding, prototypes).max(axis=1),
            "loss": self_cross_entropy(logits),
        }
        histograms = {
            k: np.histogram(v.astype(float), _HISTOGRAM_BINS)[0] * _HISTOGRAM_BINS / len(v)
            for k, v in measures.items()
        }
        self._outcome = Outcome(pd.DataFrame(rounds.progress.table), fit, histograms, blends)
        if self.recipe == "paper":
            lowest = (
                Mixture.fit(reliability, data.seed).boundary()
                if self.init_params_["novel_types"]
                else 0
            )
            self._thresholds = replace(
                self._thresholds, max_novelty=min(1 - lowest, _MOST_UNRELIABLE)
            )
        return {"round": [rounds.progress.selected_in[rows] for rows in rounds.queries]}

    def _infer(self, cells: Cells, query: int | None) -> Inference:
        if not isinstance(self._inputs, Inputs):
            scaler = self._inputs[0 if query is None else query + 1]
            embedding, logits = evaluate_genes(self.module, scaler(cells), scaler.means)
            reliability = self._outcome.reliability(embedding, logits)
            columns = {
                "reliability": reliability,
                "novelty": np.minimum(1 - reliability, _MOST_UNRELIABLE),
            }
            return Inference(embedding, logits, columns)
        x = self._inputs(cells, query)
        encoded, logits = self.module.evaluate(x)
        embedding = self._inputs.with_skip(encoded, x)
        if query is not None:
            logits += self._inputs.offsets[query]
            embedding = self._outcome.blends[query](embedding, _blend_weights(logits))
        return Inference(
            embedding, logits, {"reliability": self._outcome.reliability(encoded, logits)}
        )

    def _chance_of_known_type(self, scores: Scores) -> np.ndarray:
        if self.recipe == "paper":  # its novelty is no evidence beyond the probabilities
            return (scores.novelty <= _MOST_UNRELIABLE).astype(np.float32)
        return super()._chance_of_known_type(scores)

    def _describe(self) -> dict[str, Any]:
        outcome = self._outcome
        mixtures = {
            name: vars(getattr(outcome.reliability, name)) | {"density": density}
            for name, density in outcome.histograms.items()
        }
        return {"rounds": outcome.rounds.rename(index=str), "mixtures": mixtures}

    def _state(self) -> dict[str, Any]:
        module = {"arguments": self.module.arguments, "weights": self.module.state_dict()}
        return {"module": module, "inputs": self._inputs, "outcome": self._outcome}

    def _restore(self, state: dict[str, Any]) -> None:
        self.module = SCBRIDGEModule(**state["module"]["arguments"])
        self.module.load_state_dict(state["module"]["weights"])
        self._inputs, self._outcome = state["inputs"], state["outcome"]
