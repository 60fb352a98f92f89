"""The models of scbridge, each a function of a task and a seed."""

import logging
from typing import Any

import numpy as np
import scvi
from data import LABELS_KEY, Task
from mudata import MuData
from scoring import Outcome

from scbridge import GCNSC, SCBRIDGE

scvi.settings.verbosity = logging.ERROR
logging.getLogger("lightning.fabric").setLevel(logging.WARNING)


def run_scbridge(task: Task, seed: int, **options: Any) -> Outcome:
    """Train `SCBRIDGE`; see `train` for the `options`."""
    return outcome(train(SCBRIDGE, task, seed, **options), task.query_modality)


def run_gcnsc(task: Task, seed: int, **options: Any) -> Outcome:
    """Train `GCNSC`; see `train` for the `options`."""
    return outcome(train(GCNSC, task, seed, **options), task.query_modality)


def train(
    model_class: Any,
    task: Task,
    seed: int,
    *,
    setup: dict[str, Any] | None = None,
    plan_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Set up a task with any further `setup` keywords, and train ``model_class(**options)``."""
    scvi.settings.seed = seed
    mdata = task.mudata()
    # Only a protein query has a reference that is not RNA.
    reference_assay = "protein" if task.assay == "protein" else "rna"
    assay = {"reference": reference_assay, task.query_modality: task.assay}
    keywords = {"labels_key": LABELS_KEY, "orthologs": task.orthologs, "assay": assay}
    model_class.setup_mudata(mdata, **keywords | (setup or {}))
    model = model_class(mdata, **options)
    model.train(accelerator="cpu", enable_progress_bar=False, plan_kwargs=plan_kwargs)
    return model


def outcome(model: Any, query_modality: str) -> Outcome:
    """Collect what a trained model wrote."""
    mdata: MuData = model.adata
    key, query = type(model).__name__.lower(), mdata[query_modality]
    has_reference = "reference" in mdata.mod
    return Outcome(
        labels=query.obs[f"{key}_best_match"].to_numpy(str),
        confidence=query.obs[f"{key}_confidence"].to_numpy(float),
        novelty=query.obs[f"{key}_novelty"].to_numpy(float),
        unknown=(query.obs[f"{key}_label"] == "Unknown").to_numpy(),
        reference_embedding=mdata["reference"].obsm[f"X_{key}"] if has_reference else None,
        query_embedding=np.asarray(query.obsm[f"X_{key}"]),
    )
