"""Training, from a manager's data to a finished run."""

from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr

from scbridge import _bridge
from scbridge._checks import InputError
from scbridge._data.genes import are_donor_genes
from scbridge._data.layout import Layout
from scbridge._data.manager import Manager
from scbridge._data.sampling import sample_query
from scbridge._mapping import Mapped, map_query
from scbridge._mapping.markers import rank_group_markers, top_genes
from scbridge._mapping.new_types import with_new_types
from scbridge._mapping.outputs import outputs
from scbridge._mapping.residual import fit_residual
from scbridge._moments import Moments
from scbridge._predictor import Cells, Predictor, Step, steps
from scbridge._saved.run import Bridge, Run, Summary
from scbridge.base._calls import THRESHOLDS
from scbridge.base._recipe import Recipe, Trained, TrainingData
from scbridge.base._scoring import Scores, embed_reference, score_query, with_rna
from scbridge.base._trainer import Runner
from scbridge.reference._profiles import Profiles, fit_profiles

_PACKAGES = ("scbridge", "scvi-tools", "torch", "anndata", "mudata", "numpy", "scikit-learn")
_SPLIT_GENES = 8
#: A failed query is told that its genes' overall levels disagree unless they pass this p-value.
_CHANCE = 0.01


@dataclass
class Borrowed:
    """A reference that was fitted earlier, and the embedding to join, if there is one."""

    profiles: Profiles
    embedder: Predictor | None = None


@dataclass
class Job:
    """The data to train on, and the user's choices."""

    manager: Manager
    layout: Layout
    borrowed: Borrowed | None
    recipe: Recipe
    runner: Runner
    max_cells: int
    seed: int


def _pair(
    job: Job, profiles: Profiles, query: Mapped, rows: np.ndarray, usable: np.ndarray
) -> _bridge.Pairs:
    """Map the RNA of a query's own nuclei, of which these `rows` were fitted."""
    source, pairs = query.source.paired, job.manager.reader(query.source).pairs
    assert source is not None
    if pairs is None:
        raise InputError(
            f"Training needs {source.modality!r}, which holds the RNA of the paired nuclei, and "
            "this data lacks it. Add it, or set up again without `paired`."
        )
    if source.modality in (other.modality for other in job.layout.queries):
        raise InputError(
            f"{source.modality!r} holds the RNA of paired nuclei, and is labelled together with "
            f"{query.source.modality!r}. Leave it out of `query`."
        )
    partner = _bridge.Partner.fit(
        profiles, job.manager.reader(source), usable, job.recipe.naming, job.max_cells, job.seed
    )
    return _bridge.Pairs.of(query, partner, pairs[rows])


def prepare(job: Job) -> tuple[TrainingData, list[np.ndarray]]:
    """Fit the reference and map each query, and say which rows of each query were fitted."""
    manager, layout, borrowed, seed = job.manager, job.layout, job.borrowed, job.seed
    readers = [manager.reader(source) for source in layout.queries]
    for reader in readers:
        reader.check()
    if borrowed is None:
        reader = manager.reader(layout.reference)
        reader.check()
        profiles, reference = fit_profiles(layout, reader, job.max_cells, seed)
    else:
        profiles, reference = borrowed.profiles, None
    usable, queries, fitted_rows = ~are_donor_genes(layout.genes.names), [], []
    for reader in readers:
        counts, rows = sample_query(reader, job.max_cells, seed)
        counts, rows = _bridge.with_pairs(reader, counts, rows, job.max_cells, seed)
        queries.append(
            map_query(
                profiles, counts, reader.source, reader.present, usable, job.recipe.naming, seed
            )
        )
        fitted_rows.append(rows)
    pairs = {
        i: _pair(job, profiles, query, fitted_rows[i], usable)
        for i, query in enumerate(queries)
        if query.source.paired is not None
    }
    taught = _bridge.teach(queries, pairs, seed)
    pairs = {i: found.checked(taught[i]) if i in taught else found for i, found in pairs.items()}
    queries = [taught.get(i, query) for i, query in enumerate(queries)]
    embedder = borrowed.embedder if borrowed else None
    return TrainingData(
        profiles, layout.reference, reference, embedder, queries, seed, pairs, list(taught)
    ), fitted_rows


def fit(recipe: Recipe, data: TrainingData, runner: Runner) -> Trained:
    """Run a recipe under its own seed, leaving PyTorch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(data.seed)
        return recipe.fit(data, runner)


def _query_predictor(query: Mapped, learnt: dict[str, Step], job: Job) -> Predictor:
    """Give the steps from a query's counts to its results, with what a recipe `learnt` of it."""
    own = learnt | {"structure": query.structure, "residual": fit_residual(query, job.seed)}
    found = outputs(query, own.pop("logits", query.logits), own.pop("calls", None))
    if query.failed:
        own.pop("novelty", None)
    return Predictor(with_new_types(found | own, query, len(job.layout.answers.finest)))


def _reference_predictor(data: TrainingData, trained: Trained) -> Predictor | None:
    """Give the steps from a reference cell's counts to its embedding."""
    if data.reference is None:
        return None
    if trained.reference is not None:
        return Predictor({"embedding": trained.reference})
    assert trained.embedder is not None
    return Predictor(trained.embedder.applied_to(latent=data.reference.place))


def _bridge_of(pairs: _bridge.Pairs, own: Scores, data: TrainingData, trained: Trained) -> Bridge:
    """Give the RNA an embedding, and a say beside the query's `own` results."""
    rna = dict(pairs.partner.predictor.outputs)
    latent = rna.pop("latent")
    if trained.embedder is None:
        assert trained.reference is not None
        rna["embedding"] = trained.reference
    else:
        rna |= trained.embedder.applied_to(latent=latent)
    n_new = own.probabilities.shape[1] - data.n_types
    rna["probabilities"] = steps.join(rna["probabilities"], np.zeros(n_new))
    chances = np.c_[own.probabilities[:, : data.n_types] * own.known[:, None], 1 - own.known]
    joint = _bridge.joint_predictor(chances[~own.empty].mean(axis=0), n_new, pairs.false_share)
    return Bridge(Predictor(rna), joint if pairs.used else None)


def _describe_pairs(pairs: _bridge.Pairs, calls: np.ndarray) -> dict[str, Any]:
    """Say what came of a query's pairs, given the `calls` of its fitted cells without RNA."""
    agree = (calls[pairs.rows] == pairs.calls)[pairs.sure]
    return {
        "rna": pairs.partner.reader.source.modality,
        "used": pairs.used,
        "agreement": float(agree.mean()) if len(agree) else float("nan"),
    }


def _summarise(query: Mapped, calls: np.ndarray, layout: Layout) -> Summary:
    """Describe the genes of the fitted cells by their `calls`, and by group."""
    genes, types = np.flatnonzero(query.present), layout.classes.finest
    values, used = query.cells[query.viewed.values], query.used[genes]
    values = values if query.present.all() else values[:, genes]
    names = np.array(layout.genes.names, dtype=object)[genes]
    splits = []
    for split in query.groups.splits:
        sides = np.repeat([0, 1], [len(split.rows), len(split.main_rows)])
        effects = Moments.of(values[np.r_[split.rows, split.main_rows]], sides).effects(0) * used
        raised, lowered = (
            ", ".join(names[top_genes(e, _SPLIT_GENES)]) for e in (effects, -effects)
        )
        splits.append(
            (types[split.cell_type], len(split.rows), len(split.main_rows), raised, lowered)
        )
    calls = np.where(query.familiar & (calls < len(types)), calls, len(types))
    levels = (x[query.used] for x in (query.viewed.means, query.reference.means.mean(axis=0)))
    return Summary(
        genes,
        used,
        Moments.of(values, calls, len(types) + 1),
        rank_group_markers(Moments.of(values, query.cell_groups), names, used),
        pd.DataFrame(splits, columns=["cell_type", "cells", "other_cells", "raised", "lowered"]),
        failed=query.failed,
        levels_unrelated=not spearmanr(*levels, alternative="greater").pvalue < _CHANCE,
        largest_share=float(query.probabilities.mean(axis=0).max()),
    )


def train(
    job: Job, chosen_thresholds: dict[str, float], **described: Any
) -> tuple[Run, Any, list[Scores], np.ndarray | None]:
    """Give the run, its network, the scores of each query and the reference's embedding."""
    data, fitted_rows = prepare(job)
    trained = fit(job.recipe, data, job.runner)
    predictors = [
        _query_predictor(query, trained.queries[i], job) for i, query in enumerate(data.queries)
    ]
    scores, summaries, bridges, paired = [], [], {}, {}
    for i, (query, rows) in enumerate(zip(data.queries, fitted_rows, strict=True)):
        reader = job.manager.reader(query.source)
        if len(rows) == len(reader):
            found = Scores.of(
                predictors[i](query.cells), replace(query.counts, labels=query.given)
            )
        else:
            found = score_query(predictors[i], reader, data.n_types)
        for column, values in trained.columns.items():
            found.extra[column] = np.full(len(reader), -1, dtype=np.int16)
            found.extra[column][rows] = values[i]
        if pairs := data.pairs.get(i):
            name = query.source.modality
            bridges[name] = _bridge_of(pairs, found, data, trained)
            paired[name] = _describe_pairs(pairs, found.probabilities[rows].argmax(axis=1))
            found = with_rna(found, bridges[name], job.layout, reader)
            paired[name]["n_pairs"] = int(found.extra["paired"].sum())
        scores.append(found)
        summaries.append(_summarise(query, found.probabilities[rows].argmax(axis=1), job.layout))

    of_reference, embedding = _reference_predictor(data, trained), None
    if data.reference is not None and of_reference is not None:
        reader = job.manager.reader(job.layout.reference)
        embedding = trained.reference_embedding
        if embedding is None and trained.embedder is not None:
            embedding = trained.embedder(Cells({"latent": data.reference.latent}))["embedding"]
        if embedding is None or len(embedding) < len(reader):
            fitted, embedding = embedding, embed_reference(of_reference, reader, data.n_types)
            if fitted is not None:
                embedding[data.reference.rows] = fitted
    record = trained.record
    if paired:
        names = [job.layout.queries[i].modality for i in data.taught]
        record = record | {"paired": paired, "taught_queries": names}
    versions = {name: version(name) for name in _PACKAGES}
    run = Run(
        layout=job.layout,
        profiles=data.profiles,
        predictors=predictors,
        summaries=summaries,
        reference_predictor=of_reference,
        embedder=trained.embedder,
        registry=job.manager.registry,
        hyperparameters=asdict(job.recipe),
        provenance={"seed": job.seed, "max_cells": job.max_cells, "versions": versions},
        thresholds=THRESHOLDS | chosen_thresholds | trained.thresholds,
        chosen_thresholds=chosen_thresholds,
        history=job.runner.history,
        record=record,
        bridges=bridges,
        **described,
    )
    return run, trained.module, scores, embedding
