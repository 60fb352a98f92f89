"""Training, from a manager's data to a finished run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from scbridge._bridge import Pairs, refuse_misplaced, teach, with_pairs
from scbridge._checks import InputError
from scbridge._data.genes import are_donor_genes
from scbridge._data.layout import Layout
from scbridge._data.manager import Manager
from scbridge._data.sampling import sample_query
from scbridge._mapping import Mapped, Side, map_query
from scbridge._saved.run import Run
from scbridge.base._calls import THRESHOLDS
from scbridge.base._module import TransferModule
from scbridge.base._recipe import Recipe, Trained, TrainingData
from scbridge.base._scoring import Scores, embed_reference, score_query, with_rna
from scbridge.base._summary import summarise
from scbridge.base._trainer import Runner
from scbridge.reference._profiles import Profiles, fit_profiles

_PACKAGES = ("scbridge", "scvi-tools", "torch", "anndata", "mudata", "numpy", "scikit-learn")


@dataclass
class Borrowed:
    """A reference that was fitted earlier, and the embedding to join, if there is one."""

    profiles: Profiles
    anchors: np.ndarray | None = None
    #: The module that made that embedding.
    module: Any = None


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


def _pair(job: Job, query: Mapped, partner: Any, rows: np.ndarray, usable: np.ndarray) -> Pairs:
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
    reader, profiles = job.manager.reader(source), query.reference
    reader.check()
    counts, _ = sample_query(reader, job.max_cells, job.seed)
    counts = replace(counts, labels=np.full(len(counts), -1))  # they are weighed afterwards
    rna = map_query(
        partner.side, profiles, counts, source, reader.present, usable, query.settings, job.seed
    )
    rna.teach_side(len(profiles.sizes))
    return Pairs.of(query, partner, reader, pairs[rows])


def prepare(job: Job, module: TransferModule) -> tuple[TrainingData, list[np.ndarray]]:
    """Fit the module's preprocessing, name each query, and say which of its rows were fitted."""
    manager, layout, borrowed, seed = job.manager, job.layout, job.borrowed, job.seed
    readers = [manager.reader(source) for source in layout.queries]
    for reader in readers:
        reader.check()
    if borrowed is None:
        reader = manager.reader(layout.reference)
        reader.check()
        profiles, reference = fit_profiles(layout, reader, job.max_cells, seed)
        module.placer = reference.placer
    else:
        profiles, reference = borrowed.profiles, None
    usable, queries, fitted_rows = ~are_donor_genes(layout.genes.names), [], []
    for side, reader in zip(module.sides, readers, strict=True):
        counts, rows = sample_query(reader, job.max_cells, seed)
        counts, rows = with_pairs(reader, counts, rows, job.max_cells, seed)
        source, settings = reader.source, job.recipe.naming
        queries.append(
            map_query(side, profiles, counts, source, reader.present, usable, settings, seed)
        )
        refuse_misplaced(queries[-1])
        fitted_rows.append(rows)
    pairs = {
        int(i): _pair(job, queries[int(i)], partner, fitted_rows[int(i)], usable)
        for i, partner in module.partners.items()
    }
    taught = teach(queries, pairs, seed)
    queries = [taught.get(i, query) for i, query in enumerate(queries)]
    for i, found in pairs.items():
        false_share = found.false_share(queries[i]) if i in taught else 0.0
        shares = queries[i].named.chances.mean(axis=0)
        module.partners[str(i)].keep(shares=shares, false_share=false_share, used=found.used)
    for query in queries:
        query.teach_side(module.n_answers)
    anchors, earlier = (borrowed.anchors, borrowed.module) if borrowed else (None, None)
    data = TrainingData(
        profiles, layout.reference, reference, anchors, queries, seed, pairs, list(taught), earlier
    )
    return data, fitted_rows


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Run under a seed, leaving PyTorch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@contextmanager
def restarted(module: Any, job: Job) -> Iterator[TransferModule]:
    """Give a module fresh weights in place, and its earlier ones back if the training fails."""
    kind = job.recipe.module
    module = module if type(module) is kind else kind.__new__(kind)
    earlier = dict(vars(module))
    try:
        with seeded(job.seed):
            kind.__init__(module, job.layout, job.recipe)
            yield module
    except BaseException:
        vars(module).update(earlier)
        raise


def _describe_pairs(pairs: Pairs, calls: np.ndarray) -> dict[str, Any]:
    """Say what came of a query's pairs, given the `calls` of its fitted cells without RNA."""
    agree = (calls[pairs.rows] == pairs.calls)[pairs.sure]
    return {"used": pairs.used, "agreement": float(agree.mean()) if len(agree) else float("nan")}


def _number_by_size(side: Side, scores: Scores) -> None:
    """Rank a query's groups anew, now that all of its cells are placed."""
    groups = np.argsort(side["ranks"])[scores.extra["cluster"]]
    side.number_groups(groups[~scores.empty])
    numbers = side.numbers(groups)
    scores.extra["cluster"], scores.group = numbers["cluster"], numbers["group"]


def _embed_reference(
    job: Job, module: TransferModule, data: TrainingData, trained: Trained
) -> np.ndarray | None:
    if data.reference is None:
        return None
    reader, fitted = job.manager.reader(job.layout.reference), trained.reference_embedding
    if fitted is not None and len(fitted) == len(reader):
        return fitted
    embedding = embed_reference(module, reader, quiet=job.runner.quiet)
    if fitted is not None:
        embedding[data.reference.rows] = fitted
    return embedding


def train(
    job: Job, module: TransferModule, chosen_thresholds: dict[str, float], **described: Any
) -> tuple[Run, list[Scores], np.ndarray | None]:
    """Train a fresh module. Give the run, each query's scores and the reference's embedding."""
    data, fitted_rows = prepare(job, module)
    trained = job.recipe.fit(module, data, job.runner)
    scores, summaries, paired, given = [], [], {}, {}
    for i, (query, rows) in enumerate(zip(data.queries, fitted_rows, strict=True)):
        reader = job.manager.reader(query.source)
        if len(rows) == len(reader):
            counts = replace(query.counts, labels=query.given)
            found = Scores.of(module.results(i, query.seen), counts)
        else:
            found = score_query(module, i, reader, quiet=job.runner.quiet)
        _number_by_size(query.side, found)
        for column, values in trained.columns.items():
            found.extra[column] = np.full(len(reader), -1, dtype=np.int16)
            found.extra[column][rows] = values[i]
        if (rna := query.source.paired) is not None:
            report = _describe_pairs(data.pairs[i], found.probabilities[rows].argmax(axis=1))
            found = with_rna(found, module, i, job.layout, reader)
            counted = {"rna": rna.modality, "n_pairs": int(found.extra["paired"].sum())}
            paired[query.source.modality] = counted | report
        scores.append(found)
        summaries.append(summarise(query, found, rows, job.layout))
        given[query.source.modality] = int((reader.labels >= 0).sum())

    record = trained.record | {"given_labels": given}
    if paired:
        names = [job.layout.queries[i].modality for i in data.taught]
        record = record | {"paired": paired, "taught_queries": names}
    versions = {name: version(name) for name in _PACKAGES}
    run = Run(
        layout=job.layout,
        profiles=data.profiles,
        module=module,
        summaries=summaries,
        registry=job.manager.registry,
        hyperparameters=asdict(job.recipe),
        provenance={"seed": job.seed, "max_cells": job.max_cells, "versions": versions},
        thresholds=THRESHOLDS | chosen_thresholds | trained.thresholds,
        chosen_thresholds=chosen_thresholds,
        history=job.runner.history,
        record=record,
        **described,
    )
    return run, scores, _embed_reference(job, module, data, trained)
