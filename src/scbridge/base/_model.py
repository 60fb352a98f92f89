"""The base of both models: training from counts to written results."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scvi
import torch
from anndata import AnnData
from mudata import MuData

from scbridge._align.adapter import Cells
from scbridge._align.linalg import one_hot
from scbridge._checks import InputError, show
from scbridge._input.reader import CHUNK_CELLS, NEW_SAMPLE, Reader
from scbridge._keys import ResultKeys
from scbridge.base._assessment import assess
from scbridge.base._calls import Scores, Thresholds, chance_of_known_type, draw_calls
from scbridge.base._expression import neighbour_profiles
from scbridge.base._preparation import (
    Query,
    Reference,
    TrainingData,
    prepare_query,
    prepare_reference,
)
from scbridge.base._record import describe_query, type_markers, versions
from scbridge.base._registry import logger
from scbridge.base._storage import StorageMixin
from scbridge.base._trainer import Runner

MAX_CELLS = 30_000
_MIN_MAX_CELLS = 100


@dataclass
class Inference:
    """What a network gives for some cells."""

    embedding: np.ndarray
    logits: np.ndarray
    #: Further result columns. A ``"novelty"`` here replaces the shared one.
    columns: dict[str, np.ndarray] = field(default_factory=dict)


class TransferModel(StorageMixin):
    """A model that labels queries from a reference. A subclass supplies the network."""

    @abstractmethod
    def _fit(self, data: TrainingData, runner: Runner) -> dict[str, list[np.ndarray]]:
        """Train, setting `module` and `history_`.

        Returns the result columns that exist only for training cells: integers, one array for
        each query. Other cells get -1.
        """

    @abstractmethod
    def _infer(self, cells: Cells, query: int | None) -> Inference:
        """Run the trained network on cells of one query, or of the reference for None."""

    def _describe(self) -> dict[str, Any]:
        """Give the subclass's additions to the record in `uns`."""
        return {}

    def train(
        self,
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
        ``obsm[f"{key}_probabilities"]`` and ``obsm[f"X_{key}"]``. The reference gets the
        embedding, and ``mdata.uns[key]`` the record of the run. `scvi.settings.seed` fixes the
        result; unset, it counts as 0.

        Parameters
        ----------
        accelerator, devices
            Where to train, as in scvi-tools.
        batch_size
            Cells from each side in a step. By default the recipe's own.
        max_cells
            The most cells of each modality to fit to. All cells are then labelled in chunks.
        key_added
            The prefix of the results. By default the model's name in lower case.
        plan_kwargs
            Passed to the training plan, such as ``{"lr": 1e-3}``.
        **trainer_kwargs
            Passed to `scvi.train.Trainer`, such as `strategy` or `enable_progress_bar`.
        """
        if max_cells < _MIN_MAX_CELLS:
            raise InputError(f"`max_cells` is {max_cells}; it must be at least {_MIN_MAX_CELLS}.")
        runner = Runner(accelerator, devices, batch_size, dict(plan_kwargs or {}), trainer_kwargs)
        key = self._check_key(key_added or self._key)
        seed = scvi.settings.seed or 0
        readers = [Reader(self._data(), self._layout, source) for source in self._sources]
        if self._reused:
            assert self._reference is not None
            reference = self._reference
        else:
            reference, rows = prepare_reference(self._layout, readers[0], max_cells, seed)
        query_readers = readers[-len(self._layout.queries) :]
        queries = [prepare_query(reference.projection, r, max_cells, seed) for r in query_readers]

        self.is_trained_, self._key = False, key
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            columns = self._fit(TrainingData(reference, queries, seed), runner)
        self.trainer = runner.trainer
        logits = [self._infer(query.cells, i).logits for i, query in enumerate(queries)]
        self._fits = [
            assess(query, found, seed) for query, found in zip(queries, logits, strict=True)
        ]
        self._reference = reference.for_saving(np.random.default_rng(seed))
        self._run = {"seed": seed, "max_cells": max_cells, "versions": versions()}

        scores = [
            self._score(r, i, query)
            for i, (r, query) in enumerate(zip(query_readers, queries, strict=True))
        ]
        for name, arrays in columns.items():
            for found, query, values in zip(scores, queries, arrays, strict=True):
                found.extra[name] = np.full(len(found.empty), -1, dtype=np.int16)
                found.extra[name][query.rows] = values
        if not self._reused:
            embedding = self._embed_reference(readers[0], reference, rows)
            readers[0].adata.obsm[ResultKeys(key).embedding] = embedding
        self.is_trained_ = True
        self._write(scores, stale=list(self.adata.uns.get(key, {}).get("columns", [])))

    def _data(self) -> MuData:
        if self.adata is None:
            raise InputError("The model was loaded without data. Pass the MuData as `adata`.")
        return self.adata

    def _check_key(self, key: str) -> str:
        """Refuse a prefix whose results would replace something of the user's."""
        record = self._data().uns.get(key)
        taken = record is not None and not (isinstance(record, dict) and "classes" in record)
        given = [source.labels_key or "" for source in self._layout.queries]
        if "/" in key or taken or ResultKeys(key).column("label") in given:
            raise InputError(
                f"Results cannot be stored under {key!r}. Choose another `key_added`."
            )
        return key

    def _embed_reference(
        self, reader: Reader, reference: Reference, rows: np.ndarray
    ) -> np.ndarray:
        fitted = self._infer(reference.cells, None).embedding
        embedding = np.empty((len(reader), fitted.shape[1]), dtype=np.float32)
        embedding[rows] = fitted
        if len(rows) < len(reader):
            others = np.ones(len(reader), dtype=bool)
            others[rows] = False
            for start, counts in zip(
                range(0, len(reader), CHUNK_CELLS), reader.chunks(), strict=True
            ):
                part = slice(start, start + CHUNK_CELLS)
                found = self._infer(reference.place(counts), None).embedding
                embedding[part][others[part]] = found[others[part]]
        return embedding

    def _score_cells(self, cells: Cells, query: int) -> Scores:
        assert cells.counts is not None
        fit, found, empty = self._fits[query], self._infer(cells, query), cells.counts.empty
        novelty, group = fit.novelty(cells.own)
        extra = dict(found.columns)
        novelty = extra.pop("novelty", novelty)
        given = cells.labels >= 0
        probabilities = fit.calibration(found.logits, cells.depth)
        probabilities[empty] = 1 / probabilities.shape[1]
        probabilities[given] = one_hot(cells.labels[given], probabilities.shape[1])
        novelty = np.where(given | empty, 0, novelty).astype(np.float32)
        return Scores(
            found.embedding, probabilities, novelty, group, cells.depth, empty, cells.labels, extra
        )

    def _score(self, reader: Reader, query: int, fitted: Query | None = None) -> Scores:
        """Score every cell of a query, reusing the `fitted` cells if they are all of them."""
        if fitted is not None and len(fitted.rows) == len(reader):
            return self._score_cells(fitted.cells, query)
        adapter = self._fits[query].adapter
        chunks = (adapter.transform(counts, reader.present) for counts in reader.chunks())
        return Scores.concatenate([self._score_cells(cells, query) for cells in chunks])

    def _chance_of_known_type(self, scores: Scores) -> np.ndarray:
        return chance_of_known_type(scores.novelty)

    def _calls(self, scores: Scores) -> pd.DataFrame:
        return draw_calls(
            scores, self._layout.classes, self._thresholds, self._chance_of_known_type(scores)
        )

    def _write(self, scores: list[Scores], stale: list[str]) -> None:
        mdata, layout, keys = self._data(), self._layout, ResultKeys(self._key)
        projection, diagnostics = self._check_trained().projection, {}
        for source, fit, found in zip(layout.queries, self._fits, scores, strict=True):
            adata, calls = mdata[source.modality], self._calls(found)
            diagnostics[source.modality] = report = describe_query(
                layout, projection, source, fit, calls
            )
            (logger.warning if report["grade"] == "failed" else logger.info)(
                f"{source.modality!r}: {report['verdict']}"
            )
            adata.obs = adata.obs.drop(columns=stale, errors="ignore")
            for name, column in calls.items():
                adata.obs[keys.column(str(name))] = column.array
            adata.obsm[keys.embedding] = found.embedding
            adata.obsm[keys.probabilities] = found.probabilities
            adata.uns[self._key] = {"classes": np.array(layout.classes.finest, dtype=object)}
        written = [keys.column(str(name)) for name in calls]
        kept = [c for c in mdata.uns.get(self._key, {}).get("columns", []) if c not in stale]
        mdata.uns[self._key] = {
            "model": type(self).__name__,
            "parameters": {k: v for k, v in self.init_params_.items() if v is not None}
            | vars(self._thresholds),
            **self._run,
            "reference": "" if self._reused else layout.reference.modality,
            "queries": [source.modality for source in layout.queries],
            "levels": list(layout.classes.levels),
            "classes": np.array(layout.classes.finest, dtype=object),
            "features": np.array(layout.genes.names, dtype=object),
            "columns": list(dict.fromkeys([*written, *kept])),
            "diagnostics": diagnostics,
            **self._describe(),
        }

    def _query_indices(self, query: str | None) -> list[int]:
        names = [source.modality for source in self._layout.queries]
        if query is not None and query not in names:
            raise InputError(f"`query` is {query!r}, but the model's queries are {show(names)}.")
        return [i for i, name in enumerate(names) if query in (None, name)]

    def _score_data(
        self, adata: MuData | AnnData | None, query: str | None
    ) -> tuple[Scores, pd.Index]:
        self._check_trained()
        indices = self._query_indices(query)
        sources = [self._layout.queries[i] for i in indices]
        if isinstance(adata, AnnData):
            if len(sources) > 1:
                raise InputError(
                    f"The model has several queries. Say which this is with `query`. {NEW_SAMPLE}"
                )
            adata = MuData({sources[0].modality: adata})
        mdata = self._data() if adata is None else adata
        readers = [Reader(mdata, self._layout, source) for source in sources]
        scores = [self._score(reader, i) for i, reader in zip(indices, readers, strict=True)]
        names = readers[0].adata.obs_names.append(
            [reader.adata.obs_names for reader in readers[1:]]
        )
        return Scores.concatenate(scores), names

    def predict(
        self,
        adata: MuData | AnnData | None = None,
        soft: bool = False,
        *,
        query: str | None = None,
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
        query
            One of several queries. By default all, one after another.

        Returns
        -------
        The labels, with ``"Unknown"`` where there is none, or a cells × types table.
        """
        scores, names = self._score_data(adata, query)
        if soft:
            return pd.DataFrame(scores.probabilities, names, self._layout.classes.finest)
        return self._calls(scores)["label"].to_numpy(dtype=object)

    def get_latent_representation(
        self, adata: MuData | AnnData | None = None, *, query: str | None = None
    ) -> np.ndarray:
        """Give the joint embedding of query cells. The arguments are those of `predict`."""
        return self._score_data(adata, query)[0].embedding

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
        self._check_trained()
        given = {"min_confidence": min_confidence, "max_novelty": max_novelty}
        thresholds = replace(self._thresholds, **{k: v for k, v in given.items() if v is not None})
        readers = [Reader(self._data(), self._layout, source) for source in self._layout.queries]
        scores = [self._score(reader, i) for i, reader in enumerate(readers)]
        self._thresholds = thresholds
        self._write(scores, stale=[])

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
        projection, layout = self._check_trained().projection, self._layout
        tables = {
            layout.queries[i].modality: type_markers(layout, projection, self._fits[i], n_genes)
            for i in self._query_indices(query)
        }
        return pd.concat(tables, names=["query"]).reset_index(level=0).reset_index(drop=True)

    def impute_expression(
        self, genes: list[str] | None = None, *, query: str | None = None, n_neighbors: int = 50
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
        reference = self._check_trained()
        if self._reused:
            raise InputError(
                "Imputing needs the reference's counts, which a reused model lacks. Train on the "
                "reference and this sample together."
            )
        reader = Reader(self._data(), self._layout, self._layout.reference)
        scores, names = self._score_data(None, query)
        rows = np.flatnonzero(reader.labels >= 0)
        rows = np.sort(
            np.random.default_rng(self._run["seed"]).permutation(rows)[: self._run["max_cells"]]
        )
        anchors = self._infer(reference.place(reader.read(rows)), None).embedding
        profiles = neighbour_profiles(reader, rows, anchors, scores.embedding, genes, n_neighbors)
        profiles[(self._calls(scores)["status"] == "novel").to_numpy() | scores.empty] = np.nan
        return profiles.set_axis(names)
