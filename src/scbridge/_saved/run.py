"""Everything that training leaves behind."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from scbridge._data.layout import Layout
from scbridge._moments import Moments
from scbridge.reference._profiles import Profiles


@dataclass
class Summary:
    """What was learnt of a query as a whole."""

    #: The positions of its genes among the reference's, and which of those were compared.
    genes: np.ndarray
    used: np.ndarray
    #: The moments of those genes in the cells called as each type, and last in all other cells.
    types: Moments
    #: Whether the transfer failed, and whether not even the genes' overall levels agree.
    failed: bool
    levels_unrelated: bool
    #: The estimated share of its commonest type.
    largest_share: float
    #: The genes of its groups and of the types, as the diagnostics hold them.
    evidence: dict[str, Any] | None = None
    #: In their place, formats 1 and 2 have the finished tables of novel groups and split types.
    group_markers: pd.DataFrame | None = None
    split_types: pd.DataFrame | None = None


@dataclass
class Run:
    """A trained model."""

    model: str
    layout: Layout
    profiles: Profiles
    #: From counts to results. In a file of format 3 that was just read, it is still `Weights`.
    module: Any
    summaries: list[Summary]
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
