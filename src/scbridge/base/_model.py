"""The one class behind both models, with the methods that train, save and reuse it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import mudata
import numpy as np
import rich.pretty
import scvi
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, at_least
from scbridge._data.manager import (
    Manager,
    as_new_sample,
    make_actual,
    plain_arguments,
    share_record,
)
from scbridge._data.options import Options
from scbridge._data.planning import find_new_queries, plan_new_queries
from scbridge._saved.file import read_run
from scbridge._tensors import Weights
from scbridge.base import _scoring, _storage, _training, _writing
from scbridge.base._describing import DescriptionMixin
from scbridge.base._keywords import refuse
from scbridge.base._setup import SetupMixin
from scbridge.base._trainer import Runner
from scbridge.base._training import Borrowed, Job
from scbridge.reference import Reference
from scbridge.reference._markers import callable_types, only_types, with_queries_genes
from scbridge.reference._profiles import MAX_CELLS, MIN_MAX_CELLS, with_gene_sums


class TransferModel(SetupMixin, DescriptionMixin):
    """A model that labels queries from a reference. A subclass names its `recipes`."""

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

        After a distributed training, call it on every rank. The first writes, and all wait for it.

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
        if save_anndata and (
            self.adata is None or any(m.isbacked for m in self.adata.mod.values())
        ):
            raise InputError("The model has no data in memory to save. Leave out `save_anndata`.")
        if self.trainer is None or self.trainer.is_global_zero:
            _storage.save(
                replace(run, registry=self.registry_),
                self.adata if save_anndata else None,
                _storage.Files(dir_path, prefix),
                overwrite,
                save_kwargs or {},
                anndata_write_kwargs,
            )
        if self.trainer is not None:
            self.trainer.strategy.barrier()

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
            model._borrowed = Borrowed(run.profiles, model.module.anchors, copy(model.module))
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
            borrowed = Borrowed(run.profiles, anchors, copy(run.module))
        else:
            raise InputError(
                f"`reference_model` is a {type(given).__name__}. Pass a {cls.__name__} model, a "
                "Reference, or the folder that one was saved to."
            )
        mdata = as_new_sample(adata, given._layout, options, query)
        make_actual(mdata)
        layout, queries = given._layout, find_new_queries(mdata, given._layout, options, query)
        arguments = plain_arguments({"query": query, **vars(options)})
        if layout.about.get("kind") == "markers":
            names, profiles = queries + options.partners, borrowed.profiles
            layout, profiles, options = with_queries_genes(mdata, names, options, layout, profiles)
            kept, anchors = callable_types(layout, profiles, options), borrowed.anchors
            borrowed.anchors = None if anchors is None else anchors[kept[profiles.labels]]
            layout, borrowed.profiles = only_types(layout, profiles, kept)
        layout = plan_new_queries(mdata, layout, options, queries)
        borrowed.profiles = with_gene_sums(borrowed.profiles, layout.genes)
        model = cls._without_data(
            Manager.of(layout, [], cls.__name__, arguments).registry, layout, recipe, borrowed
        )
        if isinstance(given, cls):
            model.init_params_ = dict(given.init_params_)
            model._chosen_thresholds = given._chosen_thresholds
        model.adata = mdata
        return model
