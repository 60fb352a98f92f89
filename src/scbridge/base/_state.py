"""What a model holds: its data, its layout, its recipe, its module and its run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self
from weakref import finalize

import pandas as pd
import scvi
import torch
from mudata import MuData
from scvi.model.base import BaseModelClass

from scbridge._checks import InputError, show
from scbridge._data.layout import Layout, Source
from scbridge._data.log import log_choices
from scbridge._data.manager import Manager, make_actual, print_registry
from scbridge._data.reader import Reader
from scbridge._saved.run import Run
from scbridge.base import _training
from scbridge.base._recipe import Recipe
from scbridge.base._record import shared_genes
from scbridge.base._training import Borrowed


def register(
    mdata: MuData, layout: Layout, sources: list[Source], name: str, arguments: Mapping[str, Any]
) -> Manager:
    manager = Manager.of(layout, sources, name, arguments).register(mdata)
    log_choices(layout, [manager.reader(source) for source in sources])
    return manager


class ModelState(BaseModelClass):
    """The state that the parts of `TransferModel` share."""

    #: The recipes that the constructor takes by name.
    recipes: ClassVar[tuple[type[Recipe], ...]]
    _adata: MuData | None
    registry_: dict[str, Any]

    def __init__(self, mdata: MuData, recipe: str | Recipe, **chosen: Any) -> None:
        """Start from a recipe. Each of `chosen` that is not None replaces its hyperparameter."""
        start = recipe if isinstance(recipe, self.recipes) else self._recipe_class(recipe)()  # type: ignore[call-arg]
        changes = {name: value for name, value in chosen.items() if value is not None}
        hyperparameters = replace(start, **changes)
        layout = self._get_most_recent_anndata_manager(mdata, required=True).fields[0].layout
        as_published = hyperparameters.name == "paper" or chosen.get("impute")
        if as_published and (layout.reference.parts or layout.genes.n_peaks):
            raise InputError(
                "The paper recipe and `impute` take one reference, of genes or proteins. For "
                "several references or one of peaks, leave out `recipe` and `impute`."
            )
        super().__init__(mdata)
        self._start(layout, hyperparameters, None)
        self.init_params_ |= {name: getattr(hyperparameters, name) for name in chosen}

    @classmethod
    def _get_most_recent_anndata_manager(cls, adata: MuData, required: bool = False) -> Any:
        manager = Manager.kept_in(cls._setup_adata_manager_store, adata)
        if manager is None and required:
            raise InputError(
                f"Call `{cls.__name__}.setup_mudata(mdata)` on this very object first; a copy or "
                "a subset needs a setup of its own."
            )
        return manager

    def _start(self, layout: Layout, hyperparameters: Recipe, borrowed: Borrowed | None) -> None:
        finalize(self, self._per_instance_manager_store.pop, self.id, None)
        self._layout, self._borrowed = layout, borrowed
        #: The recipe, with all of its hyperparameters.
        self.hyperparameters = hyperparameters
        self.init_params_: dict[str, Any] = {"recipe": hyperparameters.name}
        with _training.seeded(int(scvi.settings.seed or 0)):
            #: All that turns counts into results.
            self.module: Any = hyperparameters.module(layout, hyperparameters)
        self.trainer: Any = None
        self._run: Run | None = None
        self._chosen_thresholds: dict[str, float] = {}
        self._model_summary_string = (
            f"{type(self).__name__} model, {self.recipe} recipe: "
            f"{len(layout.classes.finest)} types on {len(shared_genes(layout)):,} features"
        )

    @classmethod
    def _without_data(
        cls, registry: dict[str, Any], layout: Layout, recipe: Recipe, borrowed: Borrowed | None
    ) -> Self:
        model = cls.__new__(cls)
        BaseModelClass.__init__(model, registry=registry)
        model._start(layout, recipe, borrowed)
        return model

    @classmethod
    def _recipe_class(cls, name: object) -> type[Recipe]:
        for recipe in cls.recipes:
            if recipe.name == name:
                return recipe
        raise InputError(f"`recipe` is {name!r}. Choose from {show(r.name for r in cls.recipes)}.")

    @property
    def recipe(self) -> str:
        """The name of the recipe."""
        return self.hyperparameters.name

    @property
    def adata(self) -> MuData | None:
        """The model's data. Other data can be assigned, if it has the same queries."""
        return self._adata

    @adata.setter
    def adata(self, mdata: MuData) -> None:
        make_actual(mdata)
        layout, name = self._layout, type(self).__name__
        sources = layout.references * self._has_reference(mdata) + layout.queries
        manager = register(mdata, layout, sources, name, self.registry_["setup_args"])
        self._adata, self._adata_manager = mdata, manager
        self.registry_, self.summary_stats = manager.registry, manager.summary_stats
        self._per_instance_manager_store[self.id] = {manager.adata_uuid: manager}

    @property
    def device(self) -> torch.device:
        """Where the networks are. Training leaves them on the CPU."""
        return self.module.device

    def to_device(self, device: str | int | torch.device) -> None:
        """Move the networks. Counts are always prepared on the CPU."""
        self.module.to(torch.device(device))

    def get_var_names(self, legacy_mudata_format: bool = False) -> list[str]:
        """Give the genes that the reference shares with the queries."""
        return shared_genes(self._layout)

    def view_registry(self, hide_state_registries: bool = False) -> None:
        """Print how the data was set up. The model need not have any data."""
        print_registry(self.registry_, with_states=not hide_state_registries)

    def _data(self) -> MuData:
        if self.adata is None:
            raise InputError("The model was loaded without data. Pass the MuData as `adata`.")
        return self.adata

    def _reader(self, source: Source, mdata: MuData | None = None) -> Reader:
        manager = self.adata_manager
        if manager is None or not any(field.source is source for field in manager.fields):
            manager = Manager.of(self._layout, [source])
        return manager.reader(source, self._data() if mdata is None else mdata)

    def _has_reference(self, mdata: MuData | None = None) -> bool:
        """Tell whether some data, by default the model's, holds the cells of every reference."""
        mdata = self.adata if mdata is None else mdata
        held = mdata is not None and all(s.modality in mdata.mod for s in self._layout.references)
        return held and self._borrowed is None

    def _trained(self) -> Run:
        if not self.is_trained_ or self._run is None:
            raise InputError("The model is not trained yet. Call `train()` first.")
        return replace(self._run, module=self.module)

    def _adopt(self, run: Run) -> None:
        self._run, self.is_trained_, self._chosen_thresholds = run, True, run.chosen_thresholds
        history = pd.DataFrame(run.history).rename_axis("epoch")
        self.history_ = {str(name): history[[name]] for name in history}
