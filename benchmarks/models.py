"""The models of scbridge, each a function of a task and a seed."""

from typing import Any

import numpy as np
import scvi
from data import LABELS_KEY, Task
from scoring import Outcome

import scbridge


def run_scbridge(task: Task, seed: int, **options: Any) -> Outcome:
    """Train `SCBRIDGE(mdata, **options)`."""
    return _run(scbridge.SCBRIDGE, "scbridge", task, seed, options)


def run_gcnsc(task: Task, seed: int, **options: Any) -> Outcome:
    """Train `GCNSC(mdata, **options)`."""
    return _run(scbridge.GCNSC, "gcnsc", task, seed, options)


def _run(model_class: Any, key: str, task: Task, seed: int, options: dict[str, Any]) -> Outcome:
    scvi.settings.seed = seed
    mdata = task.mudata()
    # Only a protein query has a reference that is not RNA.
    reference_assay = "protein" if task.assay == "protein" else "rna"
    model_class.setup_mudata(
        mdata,
        labels_key=LABELS_KEY,
        orthologs=task.orthologs,
        assay={"reference": reference_assay, task.query_modality: task.assay},
    )
    model_class(mdata, **options).train(accelerator="cpu", enable_progress_bar=False)
    query = mdata[task.query_modality]
    novelty = query.obs.get(f"{key}_novelty")
    return Outcome(
        labels=query.obs[f"{key}_best_match"].to_numpy(str),
        confidence=query.obs[f"{key}_confidence"].to_numpy(float),
        novelty=None if novelty is None or novelty.isna().all() else novelty.to_numpy(float),
        unknown=(query.obs[f"{key}_label"] == "Unknown").to_numpy(),
        reference_embedding=np.asarray(mdata["reference"].obsm[f"X_{key}"]),
        query_embedding=np.asarray(query.obsm[f"X_{key}"]),
    )
