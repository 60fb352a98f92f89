"""What a recipe is given, and what it must give back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from scbridge._bridge import Pairs
from scbridge._checks import InputError, at_least, show
from scbridge._data.layout import Source
from scbridge._mapping import Mapped
from scbridge._naming import NamingSettings
from scbridge.base._module import TransferModule
from scbridge.base._trainer import Runner
from scbridge.reference._profiles import Profiles, ReferenceCells


@dataclass
class TrainingData:
    """What a recipe learns from. Each side holds at most `max_cells` non-empty cells."""

    profiles: Profiles
    source: Source
    #: None if the model came from `load_query_data`.
    reference: ReferenceCells | None
    #: An earlier model's embedding of the profiles' cells, which the queries must join.
    anchors: np.ndarray | None
    queries: list[Mapped]
    seed: int
    #: For each query with paired nuclei, by its position, what their RNA says.
    pairs: dict[int, Pairs] = field(default_factory=dict)
    #: The positions of the queries that paired nuclei have taught, their own or another's.
    taught: list[int] = field(default_factory=list)
    #: The module that made the `anchors`.
    earlier: Any = None

    @property
    def n_types(self) -> int:
        """The number of reference types."""
        return len(self.profiles.sizes)

    @property
    def shared_genes(self) -> np.ndarray:
        """The positions of the reference's genes that any query has."""
        return np.flatnonzero(np.any([query.present for query in self.queries], axis=0))


@dataclass
class Trained:
    """What a recipe has to report, beside the weights that it left in the module."""

    #: The embedding of the fitted reference cells, if it is not what the module gives each.
    reference_embedding: np.ndarray | None = None
    #: Whole-number columns that only fitted cells have, with an array for each query.
    columns: dict[str, list[np.ndarray]] = field(default_factory=dict)
    #: Additions to the record in ``uns``, and cuts that differ from the usual ones.
    record: dict[str, Any] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """One way to train a model, with all of its hyperparameters.

    Attributes
    ----------
    lr, weight_decay, eps
        The optimiser's settings.
    batch_size
        The cells from each side in a step; None takes all.
    naming
        The settings of the steps before the network.
    """

    #: ``"default"`` or ``"paper"``.
    name: ClassVar[str]
    #: The class of the module that it trains.
    module: ClassVar[type[TransferModule]] = TransferModule
    #: The hyperparameters that ``train(plan_kwargs=...)`` may set.
    plan_keywords: ClassVar[tuple[str, ...]] = ("lr", "weight_decay", "eps")

    lr: float
    weight_decay: float
    eps: float = 1e-8
    batch_size: int | None = None
    naming: NamingSettings = field(default_factory=NamingSettings)

    def __post_init__(self) -> None:
        """Check each number by its declared type, and make it a plain one."""
        for item in fields(self):
            value, name = getattr(self, item.name), item.name
            if item.type is int or (item.type == int | None and value is not None):
                value = at_least(value, 2 if name in ("batch_size", "n_latent") else 1, name)
            elif item.type is float:
                if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                    raise InputError(f"`{name}` is {value!r}; it must be a number of at least 0.")
                value = float(value)
            elif item.type is bool:
                value = bool(value)
            object.__setattr__(self, name, value)

    @property
    def optimizer_settings(self) -> dict[str, Any]:
        """The keywords of the optimiser."""
        return {"lr": self.lr, "weight_decay": self.weight_decay, "eps": self.eps}

    def with_plan(self, plan_kwargs: Mapping[str, Any]) -> Self:
        """Apply the `plan_kwargs` of `train`."""
        if unknown := [name for name in plan_kwargs if name not in self.plan_keywords]:
            raise InputError(
                f"`plan_kwargs` has {show(unknown)}, which this training has no use for. It takes "
                f"{show(self.plan_keywords)}."
            )
        return replace(self, **plan_kwargs)

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Self:
        """Take from saved hyperparameters those that the recipe still has."""

        def kept(owner: Any, values: Mapping[str, Any]) -> dict[str, Any]:
            names = {item.name for item in fields(owner)} - {"naming"}
            return {name: value for name, value in values.items() if name in names}

        naming = NamingSettings(**kept(NamingSettings, saved.get("naming", {})))
        return cls(**kept(cls, saved), naming=naming)

    @abstractmethod
    def fit(self, module: Any, data: TrainingData, runner: Runner) -> Trained:
        """Train a module, whose sides are fitted already, through `runner`."""
