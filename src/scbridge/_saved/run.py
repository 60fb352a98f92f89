"""Everything that training leaves behind. None of it refers to the code that did the training."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from scbridge._data.layout import Layout
from scbridge._moments import Moments
from scbridge._predictor import Predictor
from scbridge.reference._profiles import Profiles


@dataclass
class Summary:
    """What was learnt of a query as a whole."""

    #: The positions of its genes among the reference's, and which of those were compared.
    genes: np.ndarray
    used: np.ndarray
    #: The moments of those genes in the cells called as each type, and last in all other cells.
    types: Moments
    #: Columns ``group``, ``gene`` and ``effect``.
    group_markers: pd.DataFrame
    #: Columns ``cell_type``, ``cells``, ``other_cells``, ``raised`` and ``lowered``.
    split_types: pd.DataFrame
    #: Whether the transfer failed, and whether not even the genes' overall levels agree.
    failed: bool
    levels_unrelated: bool
    #: The estimated share of its commonest type.
    largest_share: float


@dataclass
class Bridge:
    """How the RNA of a query's own nuclei enters their results."""

    #: From the RNA's counts to its results.
    rna: Predictor
    #: From the results of both assays to one; None if the RNA told too little to be used.
    joint: Predictor | None


@dataclass
class Run:
    """A trained model."""

    model: str
    layout: Layout
    profiles: Profiles
    #: For each query, from its counts to its results.
    predictors: list[Predictor]
    summaries: list[Summary]
    #: To ``"embedding"`` from the counts of a reference cell, unless the model never saw them.
    reference_predictor: Predictor | None
    #: To ``"embedding"`` from a place in the reference's own space, if new samples can join it.
    embedder: Predictor | None
    #: scvi-tools' registry, the constructor's keywords, and all of the recipe's hyperparameters.
    registry: dict[str, Any]
    parameters: dict[str, Any]
    hyperparameters: dict[str, Any]
    #: The prefix of the results; the seed, `max_cells` and the versions.
    key: str
    provenance: dict[str, Any]
    #: Where calls are cut, and those of the cuts that the user chose, which later trainings keep.
    thresholds: dict[str, float]
    chosen_thresholds: dict[str, float]
    #: Each loss by epoch, and the model's additions to the record in ``uns``.
    history: dict[str, list[float]]
    record: dict[str, Any] = field(default_factory=dict)
    #: For each query with paired nuclei, by its modality.
    bridges: dict[str, Bridge] = field(default_factory=dict)
