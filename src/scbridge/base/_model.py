"""The one class behind both models. It holds their state, and leaves the work to functions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeAlias
from weakref import finalize

import mudata
import numpy as np
import pandas as pd
import rich.pretty
import scvi
import torch
from anndata import AnnData
from mudata import MuData
from scvi.model.base import BaseModelClass

from scbridge._checks import InputError, at_least, show
from scbridge._data.joint import JointReader
from scbridge._data.layout import Layout, Source, plan_layout, plan_new_queries
from scbridge._data.log import log_choices
from scbridge._data.manager import (
    Manager,
    as_mudata,
    as_new_sample,
    make_actual,
    plain_arguments,
    print_registry,
    share_record,
)
from scbridge._data.options import Options
from scbridge._data.reader import Reader
from scbridge._saved.file import read_run
from scbridge._saved.run import Run
from scbridge._tensors import Weights
from scbridge.base import _scoring, _storage, _training, _writing
from scbridge.base._calls import draw_calls
from scbridge.base._expression import neighbour_profiles
from scbridge.base._keywords import refuse
from scbridge.base._recipe import Recipe
from scbridge.base._record import shared_genes, type_markers
from scbridge.base._scoring import Scores
from scbridge.base._trainer import Runner
from scbridge.base._training import Borrowed, Job
from scbridge.reference import Reference
from scbridge.reference._names import check_names
from scbridge.reference._profiles import MAX_CELLS, MIN_MAX_CELLS, with_gene_sums

Name: TypeAlias = str | Mapping[str, str] | None
Table: TypeAlias = str | Path | pd.DataFrame | Mapping[str, str | Path | pd.DataFrame] | None
Indices: TypeAlias = Sequence[int] | Sequence[bool] | np.ndarray | None


def _register(
    mdata: MuData, layout: Layout, sources: list[Source], name: str, arguments: Mapping[str, Any]
) -> Manager:
    manager = Manager.of(layout, sources, name, arguments).register(mdata)
    log_choices(layout, [manager.reader(source) for source in sources])
    return manager


class TransferModel(BaseModelClass):
    """A model that labels queries from a reference. A subclass names its `recipes`."""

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

    @classmethod
    def setup_mudata(
        cls,
        mdata: MuData,
        *,
        labels_key: str | Sequence[str] | Mapping[str, str | Sequence[str]] = "cell_type",
        reference: str | Sequence[str] | None = None,
        rename_labels: Mapping[str, Any] | pd.DataFrame | str | Path | None = None,
        query: str | Sequence[str] | None = None,
        peaks: Name | bool = None,
        structure_key: Name = None,
        annotation: Table = None,
        query_labels_key: Name = None,
        assay: Name = None,
        layer: Name = None,
        input_scale: Name = None,
        batch_key: Name = None,
        unlabeled_category: str | Sequence[str] = "Unknown",
        orthologs: Table = None,
        paired: Name = None,
        **unsupported: Any,
    ) -> None:
        """Check a MuData, choose what to read from it, and log the choices.

        A keyword that describes a modality takes one value, or a mapping from modality to value.
        One column or layer name applies to the modalities that have it.

        Parameters
        ----------
        mdata
            The labelled reference and the queries, as modalities. Their cells need not be paired.
        labels_key
            The reference's label column, or nested columns from coarse to fine. A column is
            looked up in the modality, then in ``mdata.obs`` as ``key`` or ``modality:key``.
            Several references may each be mapped to their own.
        reference
            The labelled modality, or several, each with its own genes and types. By default
            ``"reference"`` or ``"rna"``. It may hold peaks.
        rename_labels
            New names for the references' labels: a mapping, or a table of old and new names. To
            rename in one reference only, nest the mapping under its name, or give the table a
            first column that holds it.
        query
            The modalities to label. By default the one other modality that is not peaks or, for
            a reference of peaks, the one that is.
        peaks
            The modality with an ATAC query's peaks, or False to use none. By default the one
            modality of intervals that has the query's cells.
        structure_key
            An ``obsm`` entry of the query, such as a PEAKVI latent, to use instead of its peaks.
        annotation
            Gene coordinates, where one side holds peaks and the other genes. By default the gene
            bodies and strands in that other side's ``var``.
        query_labels_key
            A column with the known labels of some query cells. No other query label is read. A
            label may name a new type, which the ``"Unknown"`` cells near it then take.
        assay
            ``"rna"``, ``"atac"`` or ``"protein"``. By default told from each modality's features,
            values and name. A single ``"atac"`` describes the queries only.
        layer
            The layer to read, or ``"X"`` or ``"raw"``. By default wherever the counts are.
        input_scale
            ``"counts"``, or ``"normalized"`` for values that have been logged.
            By default told from the values.
        batch_key
            A column of samples or donors. Their technical offsets are removed, and their
            differences in composition are kept.
        unlabeled_category
            Labels that mean "no label", in any letter case. "Unknown", "None" and missing labels
            always do.
        orthologs
            Gene pairs between species: a table with the reference's names first, or a BioMart
            export.
        paired
            For a query of which some or all nuclei also have RNA, the modality with that RNA, as
            in ``{"atac": "multiome_rna"}``. It may be the reference. Cells are matched by name.
        """
        refuse(unsupported, "setup_mudata")
        options = Options(
            peaks,
            structure_key,
            annotation,
            query_labels_key,
            assay,
            layer,
            input_scale,
            batch_key,
            orthologs,
            paired,
        )
        roles = {
            "labels_key": labels_key,
            "reference": reference,
            "rename_labels": rename_labels,
            "query": query,
            "unlabeled_category": unlabeled_category,
        }
        arguments = plain_arguments(roles | vars(options))
        make_actual(mdata)
        layout = plan_layout(mdata, options, **roles)  # type: ignore[arg-type]
        manager = _register(
            mdata, layout, layout.references + layout.queries, cls.__name__, arguments
        )
        check_names(layout, manager.reader(layout.reference))
        manager.keep_in(cls._setup_adata_manager_store)

    @classmethod
    def setup_anndata(cls, *args: Any, **kwargs: Any) -> None:
        """Refuse, since the reference and the query are separate modalities."""
        raise InputError(
            "This model reads a MuData: build `mudata.MuData({'rna': reference, 'atac': query})` "
            f"and call `{cls.__name__}.setup_mudata`."
        )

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
        manager = _register(mdata, layout, sources, name, self.registry_["setup_args"])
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

    def train(
        self,
        max_epochs: int | None = None,
        *,
        accelerator: str = "auto",
        devices: int | list[int] | str = "auto",
        batch_size: int | None = None,
        max_cells: int = MAX_CELLS,
        key_added: str | None = None,
        plan_kwargs: dict[str, Any] | None = None,
        **trainer_kwargs: Any,
    ) -> None:
        """Train, and write the results into the MuData.

        Each query gets ``obs[f"{key}_label"]`` and the other result columns,
        ``obsm[f"{key}_probabilities"]`` and ``obsm[f"X_{key}"]``. Its peaks get the columns too,
        the reference gets the embedding, and ``mdata.uns[key]`` the record of the run.
        `scvi.settings.seed` fixes the result; unset, it counts as 0.

        Parameters
        ----------
        max_epochs
            How many epochs to run; by default the recipe's own number. Only SCBRIDGE's paper
            recipe can stop sooner, by its published rule, and `rounds` then says why.
        accelerator, devices
            Where to train, as in scvi-tools.
        batch_size
            Cells from each side in a step. By default the recipe's own.
        max_cells
            The most cells of each modality to fit to. All cells are then labelled in chunks.
        key_added
            The prefix of the results. By default the model's name in lower case.
        plan_kwargs
            The optimiser's settings and the losses' weights, such as ``{"lr": 1e-3}``.
        **trainer_kwargs
            Passed to `scvi.train.Trainer`, such as `strategy` or `enable_progress_bar`.
        """
        max_cells = at_least(max_cells, MIN_MAX_CELLS, "max_cells")
        seed = int(scvi.settings.seed or 0)
        runner = Runner(accelerator, devices, max_epochs, **trainer_kwargs)
        recipe = self.hyperparameters.with_plan(plan_kwargs or {})
        recipe = recipe if batch_size is None else replace(recipe, batch_size=batch_size)
        mdata, layout, name = self._data(), self._layout, type(self).__name__
        if self._borrowed is None and not self._has_reference():
            raise InputError(
                f"Training needs the reference, {layout.reference.modality!r}, which this data "
                "lacks. To fit a sample without it, use `load_query_data`."
            )
        key = key_added or name.lower()
        _writing.check_key(mdata, layout, key, is_usual=key == name.lower())
        job = Job(self.adata_manager, layout, self._borrowed, recipe, runner, max_cells, seed)
        described = {"model": name, "key": key, "parameters": self.init_params_}
        with _training.restarted(self.module, job) as module:
            run, scores, embedding = _training.train(
                job, module, self._chosen_thresholds, **described
            )
        self.module, self.trainer = module, runner.trainer
        self._adopt(run)
        _writing.write(mdata, run, scores, embedding, replace_all=True)
        share_record(mdata, key)

    def _query_indices(self, query: str | None) -> list[int]:
        names = [source.modality for source in self._layout.queries]
        if query is not None and query not in names:
            raise InputError(f"`query` is {query!r}, but the model's queries are {show(names)}.")
        return [i for i, name in enumerate(names) if query in (None, name)]

    def _score(
        self,
        adata: MuData | AnnData | None,
        query: str | None,
        indices: Indices = None,
        batch_size: int | None = None,
    ) -> tuple[Scores, pd.Index]:
        run, chosen = self._trained(), self._query_indices(query)
        sources = [self._layout.queries[i] for i in chosen]
        if isinstance(adata, AnnData) and len(sources) > 1:
            raise InputError(
                f"The model has the queries {show(source.modality for source in sources)}. Say "
                "which one these cells are from with `query`."
            )
        mdata = None if adata is None else as_mudata(adata, sources[0].modality)
        readers = {i: self._reader(run.layout.queries[i], mdata) for i in chosen}
        try:
            return _scoring.score_queries(run, readers, indices, batch_size, check_sample=True)
        except _scoring.OtherSampleError:
            # A few rare cells of the model's own data may look like another sample, and are none.
            is_part = self.adata is not None and (adata is not None or indices is not None)
            if not is_part or not all(
                _scoring.are_fitted_cells(run, i, reader, self._reader(reader.source))
                for i, reader in readers.items()
            ):
                raise
        return _scoring.score_queries(run, readers, indices, batch_size, check_sample=False)

    def predict(
        self,
        adata: MuData | AnnData | None = None,
        soft: bool = False,
        *,
        indices: Indices = None,
        batch_size: int | None = None,
        query: str | None = None,
        **unsupported: Any,
    ) -> np.ndarray | pd.DataFrame:
        """Label query cells, without writing anything.

        A cell's result does not depend on the other cells that are passed with it.

        Parameters
        ----------
        adata
            Cells of the sample that the model was trained on; by default the model's own data.
            Features are matched by name. For another sample, see `load_query_data`.
        soft
            Whether to return probabilities instead of labels.
        indices
            The positions of the cells to label, or a mask. By default all.
        batch_size
            How many cells to read at a time. It bounds the memory, and changes no result.
        query
            One of several queries. By default all, one after another.

        Returns
        -------
        The labels, with ``"Unknown"`` where there is none, or a cells × types table.
        """
        refuse(unsupported, "predict")
        if np.ndim(soft):
            raise InputError("The second argument of `predict` is `soft`. Write `indices=`.")
        scores, names = self._score(adata, query, indices, batch_size)
        if soft:
            return pd.DataFrame(scores.probabilities, names, self._layout.answers.finest)
        calls = draw_calls(scores, self._layout.answers, self._trained().thresholds)
        return calls["label"].to_numpy(dtype=object)

    def _reference_of(self, adata: object) -> str | None:
        """Name the reference whose own AnnData this is, or a part or copy of it, if any."""
        if not isinstance(adata, AnnData) or not self._has_reference():
            return None
        mdata, references = self._data(), [s.modality for s in self._layout.references]
        names = references + [source.modality for source in self._layout.queries]
        found = [name for name in references if adata is mdata[name]] or [
            name for name in names if _scoring.is_part_of(adata, mdata[name])
        ]
        return found[0] if len(found) == 1 and found[0] in references else None

    def _embed_reference(
        self,
        adata: MuData | AnnData | None = None,
        indices: Indices = None,
        batch_size: int | None = None,
        name: str | None = None,
    ) -> np.ndarray:
        """Embed the cells of all references, one after another, or of the one with this `name`."""
        run, whole = self._trained(), self._layout.reference
        source = next((part for part in whole.parts if part.modality == name), whole)
        if not run.module.knows_reference:
            raise InputError(
                "This model came from `load_query_data`, and never saw the reference's counts. "
                "Ask the model that was trained on them."
            )
        reader = self._reader(source, None if adata is None else as_mudata(adata, source.modality))
        if source is not whole:
            reader = JointReader(whole, [reader])
        rows = None if indices is None else _scoring.as_rows(indices, len(reader))
        return _scoring.embed_reference(run.module, reader, rows, batch_size)

    def get_latent_representation(
        self,
        adata: MuData | AnnData | None = None,
        indices: Indices = None,
        *,
        batch_size: int | None = None,
        query: str | None = None,
        modality: str | None = None,
        **unsupported: Any,
    ) -> np.ndarray:
        """Give the joint embedding of query cells, or of the reference's.

        Parameters
        ----------
        adata, indices, batch_size, query
            As in `predict`. The reference's own AnnData gives the reference's embedding.
        modality
            The name of the reference or of a query. It means the same as `query`.
        """
        refuse(unsupported, "get_latent_representation")
        name, layout = modality or query or self._reference_of(adata), self._layout
        if name in {s.modality for s in layout.references} - {s.modality for s in layout.queries}:
            return self._embed_reference(adata, indices, batch_size, name)
        return self._score(adata, name, indices, batch_size)[0].embedding

    def rank_markers(self, n_genes: int = 10, *, query: str | None = None) -> pd.DataFrame:
        """List, for each type, the genes that are raised in it in both the reference and a query.

        The calls were made from these same genes, so the list is a check against what is known
        of each type, not a test of significance.

        Parameters
        ----------
        n_genes
            The most genes for each type. A type that no query cell has, or all do, gets none.
        query
            One of several queries. By default all.

        Returns
        -------
        Columns ``query``, ``cell_type``, ``gene``, ``reference_effect`` and ``query_effect``
        (in standard deviations above the other cells), and ``score``, their geometric mean.
        """
        run, n_genes = self._trained(), at_least(n_genes, 1, "n_genes")
        tables = {
            run.layout.queries[i].modality: type_markers(run, i, n_genes)
            for i in self._query_indices(query)
        }
        return pd.concat(tables, names=["query"]).reset_index(level=0).reset_index(drop=True)

    def impute_expression(
        self,
        genes: str | Sequence[str] | None = None,
        *,
        query: str | None = None,
        n_neighbors: int = 50,
    ) -> pd.DataFrame:
        """Give each query cell the mean RNA profile of its nearest reference cells.

        Parameters
        ----------
        genes
            Any of the reference's genes, shared or not. By default all.
        query
            One of several queries. By default all, one after another.
        n_neighbors
            How many reference cells to average.

        Returns
        -------
        Cells × genes log1p counts per 10,000. Empty and novel cells, which have no true
        neighbours in the reference, are NaN.
        """
        run, n_neighbors = self._trained(), at_least(n_neighbors, 1, "n_neighbors")
        if not self._has_reference():
            raise InputError(
                "Imputing needs the reference's counts, which a model does not keep. Train on, or "
                "load the model with, a MuData that holds both the reference and the query."
            )
        if run.layout.reference.parts or run.layout.genes.n_peaks:
            raise InputError(
                "Imputing borrows the values of one reference of genes or proteins, and this "
                "model has several references, or peaks. Train a model on that one reference."
            )
        reader = self._reader(run.layout.reference)
        rng = np.random.default_rng(run.provenance["seed"])
        scores, names = self._score(None, query)
        rows = reader.read_non_empty(
            np.sort(rng.permutation(len(reader))[: run.provenance["max_cells"]])
        )[1]
        wanted = [genes] if isinstance(genes, str) else genes
        anchors = self._embed_reference(None, rows)
        profiles = neighbour_profiles(reader, rows, anchors, scores.embedding, wanted, n_neighbors)
        status = draw_calls(scores, run.layout.answers, run.thresholds)["status"]
        profiles[(status == "novel").to_numpy() | scores.empty] = np.nan
        return profiles.set_axis(names)

    def relabel(
        self, *, min_confidence: float | None = None, max_novelty: float | None = None
    ) -> None:
        """Write the queries' results again, under new thresholds, without training.

        Parameters
        ----------
        min_confidence
            The least confidence of a ``confident`` call; 0.7 at first.
        max_novelty
            Cells with a higher novelty are ``novel`` and labelled ``"Unknown"``.
        """
        run = self._trained()
        given = {"min_confidence": min_confidence, "max_novelty": max_novelty}
        chosen = {name: float(value) for name, value in given.items() if value is not None}
        for name, value in chosen.items():
            if not 0 <= value <= 1:
                raise InputError(f"`{name}` is {given[name]}; it must be between 0 and 1.")
        mdata, layout = self._data(), self._layout
        _writing.check_key(mdata, layout, run.key, is_usual=run.key == run.model.lower())
        scores = [
            _scoring.score_with(run, i, self._reader(source), check_sample=True)
            for i, source in enumerate(layout.queries)
        ]
        # The data of a loaded model may hold no results yet, or those of another training.
        is_ours, embedding = _writing.holds_results(mdata, run, scores), None
        if self._has_reference():
            stored = [mdata[s.modality].obsm.get(f"X_{run.key}") for s in layout.references]
            is_stored = is_ours and all(part is not None for part in stored)
            embedding = np.vstack(stored) if is_stored else self._embed_reference()
        run = replace(
            run,
            thresholds=run.thresholds | chosen,
            chosen_thresholds=run.chosen_thresholds | chosen,
        )
        self._adopt(run)
        _writing.write(mdata, run, scores, embedding, replace_all=not is_ours)
        share_record(mdata, run.key)

    def save(
        self,
        dir_path: str | Path,
        prefix: str | None = None,
        overwrite: bool = False,
        save_anndata: bool = False,
        save_kwargs: dict[str, Any] | None = None,
        **anndata_write_kwargs: Any,
    ) -> None:
        """Write the trained model to a folder, whole or not at all.

        Parameters
        ----------
        dir_path
            The folder. Other files in it are left alone.
        prefix
            Put before the file names.
        overwrite
            Whether to replace a model that is already there.
        save_anndata
            Whether to write the MuData too, with its results.
        save_kwargs
            Passed to `torch.save`.
        **anndata_write_kwargs
            Passed to `mudata.write_h5mu`.
        """
        run = self._trained()
        if self.trainer is not None and not self.trainer.is_global_zero:
            return  # every process of a distributed run holds the same model
        if save_anndata and (
            self.adata is None or any(m.isbacked for m in self.adata.mod.values())
        ):
            raise InputError("The model has no data in memory to save. Leave out `save_anndata`.")
        _storage.save(
            replace(run, registry=self.registry_),
            self.adata if save_anndata else None,
            _storage.Files(dir_path, prefix),
            overwrite,
            save_kwargs or {},
            anndata_write_kwargs,
        )

    @classmethod
    def load(
        cls,
        dir_path: str | Path,
        adata: MuData | Literal[False] | None = None,
        accelerator: str = "auto",
        device: int | str = "auto",
        prefix: str | None = None,
        **unsupported: Any,
    ) -> Self:
        """Read a model that `save` wrote. Nothing in the file is executed.

        Parameters
        ----------
        dir_path
            The folder.
        adata
            Data with the queries that the model was trained on. By default the data saved with
            the model, if any; False loads none. For another sample, see `load_query_data`.
        accelerator, device
            Accepted as in scvi-tools. The model starts on the CPU; `to_device` moves it.
        prefix
            As given to `save`.
        """
        refuse(unsupported, "load")
        files = _storage.Files(dir_path, prefix)
        run, with_data = read_run(files.model)
        if run.model != cls.__name__:
            raise InputError(f"{dir_path} holds a {run.model} model. Use `{run.model}.load`.")
        recipe = cls._recipe_class(run.parameters["recipe"]).restored(run.hyperparameters)
        model = cls._without_data(run.registry, run.layout, recipe, None)
        if isinstance(run.module, Weights):
            run.module.load_into(model.module.eval())
        else:
            model.module = run.module
        if not model.module.knows_reference:
            model._borrowed = Borrowed(run.profiles, model.module.anchors)
        model.init_params_ = run.parameters
        model._adopt(run)
        if adata is None and with_data and files.data.exists():
            adata = mudata.read_h5mu(files.data)
        if adata is not None and adata is not False:
            model.adata = adata
        return model

    @staticmethod
    def load_registry(dir_path: str | Path, prefix: str | None = None) -> dict[str, Any]:
        """Give the registry of a saved model."""
        return read_run(_storage.Files(dir_path, prefix).model)[0].registry

    @staticmethod
    def view_setup_args(dir_path: str | Path, prefix: str | None = None) -> None:
        """Print the keywords that a saved model was set up with."""
        rich.pretty.pprint(TransferModel.load_registry(dir_path, prefix)["setup_args"])

    @classmethod
    def load_query_data(
        cls,
        adata: MuData | AnnData,
        reference_model: Reference | Self | str | Path,
        *,
        query: str | Sequence[str] | None = None,
        **keywords: Any,
    ) -> Self:
        """Set up a new sample against a reference or a trained model; `train()` then labels it.

        The sample may be of any assay, with its own peaks and any of the reference's genes, and
        the reference's counts are not needed. Given a model, the sample joins its embedding. What
        is given is left as it is.

        Parameters
        ----------
        adata
            The new sample. Results are written into it.
        reference_model
            A :class:`~scbridge.Reference`, a model trained with the default recipe, or the folder
            that either was saved to.
        query
            The modalities to label. By default the one that is neither peaks nor the reference.
        **keywords
            Those of `setup_mudata` that describe a query, such as `batch_key` or `annotation`.
            `annotation` and `orthologs` are not saved, so pass them again.
        """
        described = vars(Options())
        refuse(keywords, "load_query_data", described)
        options = Options(**{k: v for k, v in keywords.items() if k in described})
        given = reference_model
        if isinstance(given, str | Path):
            given = (
                Reference.load(given)
                if _storage.holds_reference(given)
                else cls.load(given, False)
            )
        if isinstance(given, Reference):
            borrowed, recipe = Borrowed(given._profiles), cls._recipe_class("default")()  # type: ignore[call-arg]
        elif isinstance(given, cls):
            run, recipe = given._trained(), given.hyperparameters
            if (anchors := run.module.anchors) is None:
                raise InputError(
                    "The paper recipe trains on the reference's counts, which a model does not "
                    "keep. Train it on the reference and this sample, or use the default recipe."
                )
            borrowed = Borrowed(run.profiles, anchors)
        else:
            raise InputError(
                f"`reference_model` is a {type(given).__name__}. Pass a {cls.__name__} model, a "
                "Reference, or the folder that one was saved to."
            )
        mdata = as_new_sample(adata, given._layout, options, query)
        make_actual(mdata)
        layout = plan_new_queries(mdata, given._layout, options, query=query)
        borrowed.profiles = with_gene_sums(borrowed.profiles, layout.genes)
        arguments = plain_arguments({"query": query, **vars(options)})
        model = cls._without_data(
            Manager.of(layout, [], cls.__name__, arguments).registry, layout, recipe, borrowed
        )
        if isinstance(given, cls):
            model.init_params_ = dict(given.init_params_)
            model._chosen_thresholds = given._chosen_thresholds
        model.adata = mdata
        return model
