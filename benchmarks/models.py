"""The models of scbridge, as functions of a task and a seed."""

import logging
from typing import Any

import numpy as np
import scvi
from anndata import AnnData
from data import LABELS_KEY, Task
from scoring import Outcome

from scbridge import SCBRIDGE, Reference, tl
from scbridge._formats.bundle import bundle
from scbridge.base._training import Job, prepare
from scbridge.reference._profiles import MAX_CELLS

scvi.settings.verbosity = logging.ERROR
for name in ("lightning.fabric", "lightning.pytorch"):
    logging.getLogger(name).setLevel(logging.WARNING)


def _from_table(model_class: Any, task: Task) -> Any:
    table = task.reference.to_df().T.rename_axis("gene")
    make = Reference.from_markers if task.kind == "markers" else Reference.from_profiles
    mdata = bundle({name: part for name, part in task.mudata().mod.items() if name != "reference"})
    scale = task.setup.get("input_scale", {}).get("query")
    keywords = {"assay": task.assay, "input_scale": scale, "orthologs": task.orthologs}
    keywords = {name: {"query": value} for name, value in keywords.items()}
    return model_class.load_query_data(mdata, make(table), query="query", **keywords)


def create(model_class: Any, task: Task, seed: int, **options: Any) -> Any:
    """Give ``model_class(**options)``, set up on a task."""
    scvi.settings.seed = seed
    mdata, sides = task.mudata(), {"reference": "reference", "query": "query"} | task.setup
    if task.kind != "cells":
        return _from_table(model_class, task)
    assay = dict.fromkeys(np.ravel(sides["reference"]).tolist(), task.reference_assay)
    assay |= dict.fromkeys(np.ravel(sides["query"]).tolist(), task.assay)
    model_class.setup_mudata(
        mdata, labels_key=LABELS_KEY, orthologs=task.orthologs, assay=assay, **sides
    )
    return model_class(mdata, **options)


def train(model_class: Any, task: Task, seed: int, **options: Any) -> Any:
    """Give a trained ``model_class(**options)``."""
    model = create(model_class, task, seed, **options)
    model.train(accelerator="cpu", enable_progress_bar=False)
    return model


def namer(task: Task, seed: int, *, refined: bool) -> Outcome:
    """Give the answers that the namer would teach a model, or those of its clusters alone."""
    model = create(SCBRIDGE, task, seed)
    layout, recipe = model._layout, model.hyperparameters
    data, rows = prepare(
        Job(model.adata_manager, layout, model._borrowed, recipe, None, MAX_CELLS, seed),
        model.module,
    )
    named = data.queries[0].named
    chances = np.zeros((task.query.n_obs, data.n_types + 1))
    chances[rows[0]] = named.chances if refined else named.clusters.chances
    return Outcome(
        labels=np.array(layout.classes.finest)[chances[:, :-1].argmax(axis=1)],
        confidence=chances[:, :-1].max(axis=1),
        novelty=chances[:, -1],
        unknown=chances[:, -1] > recipe.naming.max_novelty,
    )


def outcome(model: Any) -> Outcome:
    """Collect what a trained model wrote."""
    mdata, key = model.adata, type(model).__name__.lower()
    query = mdata["query"]
    return Outcome(
        labels=query.obs[f"{key}_best_match"].to_numpy(str),
        confidence=query.obs[f"{key}_confidence"].to_numpy(float),
        novelty=query.obs[f"{key}_novelty"].to_numpy(float),
        unknown=(query.obs[f"{key}_label"] == "Unknown").to_numpy(),
        confident=(query.obs[f"{key}_status"] == "confident").to_numpy(),
        candidates=query.obs[f"{key}_candidates"].to_numpy(str),
        shares=tl.proportions(mdata, key=key, query="query").set_index("cell_type"),
        failed=mdata.uns[key]["diagnostics"]["query"]["grade"] == "failed",
        reference_embedding=mdata.mod.get("reference", AnnData()).obsm.get(f"X_{key}"),
        query_embedding=query.obsm[f"X_{key}"],
        structure=query.obsm[f"{key}_structure"],
    )


def run(model_class: Any, task: Task, seed: int, **options: Any) -> Outcome:
    """Train, and collect the results."""
    return outcome(train(model_class, task, seed, **options))
