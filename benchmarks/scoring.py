"""What a method returns, and every score of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from data import Task

from scbridge import metrics

#: A type of at least this many cells can be wrong as a whole.
WHOLE_TYPE = 20


@dataclass(frozen=True)
class Outcome:
    """A method's answer for the cells of a query, in their order."""

    #: The best match among the reference's types, and the probability that it is right.
    labels: np.ndarray
    confidence: np.ndarray
    #: Higher for cells less like the reference. Without it, low confidence is scored instead.
    novelty: np.ndarray | None = None
    #: Whether the method declined to label each cell, and whether it stands by each call.
    #: Without the second, a confidence of 0.7 is taken to.
    unknown: np.ndarray | None = None
    confident: np.ndarray | None = None
    candidates: np.ndarray | None = None
    #: Each type's estimated ``share``, with its interval from ``low`` to ``high``.
    shares: pd.DataFrame | None = None
    #: Whether the method says that the whole transfer failed.
    failed: bool | None = None
    reference_embedding: np.ndarray | None = None
    query_embedding: np.ndarray | None = None
    #: The PCA or LSI of the query that the method starts from.
    structure: np.ndarray | None = None
    #: The CPU time, if the method ran in a process of its own and measured it there.
    seconds: float | None = None


def label_scores(task: Task, outcome: Outcome) -> dict[str, float]:
    """Score the labels, the confidence and the search for novel types."""
    sure = outcome.confidence >= 0.7 if outcome.confident is None else outcome.confident
    novelty = -outcome.confidence if outcome.novelty is None else outcome.novelty
    cells = pd.DataFrame(
        {"truth": task.truth, "known": task.known, "sure": sure, "novelty": novelty}
        | {name: getattr(outcome, name) for name in ("labels", "confidence", "unknown")}
    )
    cells["right"] = cells["truth"] == cells["labels"]
    cells["misled"] = cells["sure"] & ~cells["right"]
    if outcome.candidates is not None:
        lists = (found.split(" | ") for found in outcome.candidates)
        cells["listed"] = [true in found for true, found in zip(task.truth, lists, strict=True)]
    cells = cells if task.scored is None else cells[task.scored]
    known, novel = cells[cells["known"]], cells[~cells["known"]]
    by_type = cells.groupby("truth")["misled"]
    scores = {
        "accuracy": known["right"].mean(),
        "macro_f1": metrics.macro_f1(known["truth"], known["labels"]) if len(known) else np.nan,
        "brier": ((cells["right"] - cells["confidence"]) ** 2).mean(),
        "confident_right": (cells["sure"] & cells["right"]).mean(),
        "confident_wrong": cells["misled"].mean(),
        "whole_type_wrong": ((by_type.mean() > 0.5) & (by_type.size() >= WHOLE_TYPE)).any(),
        "known_unknown": known["unknown"].mean(),
        "novel_unknown": novel["unknown"].mean(),
        "novel_confident": novel["sure"].mean(),
        "cancer_confident": cells["sure"][cells["truth"] == "cancer"].mean(),
        "novelty_auroc": metrics.novelty_auroc(~cells["known"], cells["novelty"]),
        "candidates_hold_truth": known["listed"].mean() if "listed" in known else np.nan,
        "failed": np.nan if outcome.failed is None else outcome.failed,
    }
    if outcome.shares is not None and task.scored is None:
        scores |= _share_scores(outcome.shares, cells)
    return {name: float(value) for name, value in scores.items()}


def _share_scores(shares: pd.DataFrame, cells: pd.DataFrame) -> dict[str, float]:
    """Score the types that the query holds or is labelled as. The others are trivially right."""
    true, counted = (
        names.mask(lacking, "Unknown").value_counts(normalize=True).reindex(shares.index).fillna(0)
        for names, lacking in (
            (cells["truth"], ~cells["known"]),
            (cells["labels"], cells["unknown"]),
        )
    )
    table = shares.assign(true=true, counted=counted)[true + counted > 0]
    return {
        "share_coverage": table["true"].between(table["low"], table["high"]).mean(),
        "share_error": (table["share"] - table["true"]).abs().mean(),
        "count_error": (table["counted"] - table["true"]).abs().mean(),
    }


def embedding_scores(task: Task, outcome: Outcome) -> dict[str, float]:
    """Score the joint embedding, if there is one."""
    reference, query = outcome.reference_embedding, outcome.query_embedding
    if reference is None or query is None:
        return {}
    joint, labels = np.vstack([reference, query]), np.concatenate([task.labels, task.truth])
    modality = np.repeat(["reference", "query"], [len(reference), len(query)])
    scores = {
        "type_silhouette": metrics.type_silhouette(joint, labels),
        "mixing": metrics.modality_mixing(joint, labels, modality),
    }
    if outcome.structure is not None:
        scores["structure"] = metrics.structure_preservation(query, outcome.structure, task.truth)
    if task.paired:
        scores["foscttm"] = metrics.foscttm(reference, query)
    return scores
