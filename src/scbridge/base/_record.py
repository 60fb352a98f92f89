"""The record of a run in ``mdata.uns``: parameters, diagnostics and a plain verdict."""

from typing import Any

import numpy as np
import pandas as pd

from scbridge._checks import percent, show
from scbridge._data.layout import Layout
from scbridge._keys import UNKNOWN
from scbridge._mapping.markers import N_MARKERS, rank_shared_markers
from scbridge._results import Results
from scbridge._review.diagnostics import group_tables, large_doubts
from scbridge._review.groups import Review
from scbridge._saved.run import Run, Summary

_FEW_CELLS = 100


def _gene_names(run: Run, summary: Summary) -> np.ndarray:
    return np.array(run.layout.genes.names, dtype=object)[summary.genes]


def type_markers(run: Run, query: int, n_genes: int) -> pd.DataFrame:
    """Rank the genes that mark each type in both the reference and one query."""
    summary = run.summaries[query]
    return rank_shared_markers(
        run.profiles.moments.on(summary.genes),
        summary.types,
        run.layout.classes.finest,
        _gene_names(run, summary),
        summary.used,
        n_genes,
    )


def _verdict(
    summary: Summary, calls: pd.DataFrame, splits: pd.DataFrame, of_groups: list[str]
) -> tuple[str, str]:
    """Grade a query as ``"good"``, ``"caution"`` or ``"failed"``, and say why."""
    if summary.failed:
        cause = (
            "Not even the genes' overall levels agree, so the gene names may be shuffled, or "
            "come from the wrong annotation."
            if summary.levels_unrelated
            else "The reference may be of another tissue or lack this sample's type, or the query "
            "may be too small or shallow."
        )
        return "failed", (
            f"The transfer failed: this query matches none of the reference's types. {cause} Do "
            "not use the best matches."
        )
    shares = calls["status"].value_counts(normalize=True)
    counted = (
        "{confident} of cells have a confident label, {ambiguous} are ambiguous, {low_quality} "
        "are of low quality and {novel} match no reference type."
    ).format_map(shares.map(percent))
    doubts = []
    if shares["confident"] < 0.5 and len(calls) < _FEW_CELLS:
        doubts.append(
            "There are too few cells to check the calls against each other. Label them together "
            "with a larger sample."
        )
    elif shares["confident"] < 0.5:
        doubts.append(
            "Most calls are uncertain, so consider coarser types. For proportions, keep all cells "
            "and read the intervals, since the confident cells are a biased sample."
        )
    if shares["novel"] > 0.1:
        doubts.append("The reference seems to lack types that this query holds.")
    if split := list(dict.fromkeys(splits["cell_type"])):
        doubts.append(
            f"The cells called {show(split)} fall into clearly separate groups, of which one may "
            "be a type or state that the reference lacks: see the genes that differ."
        )
    groups = calls.get("group", pd.Series([0])).value_counts(normalize=True)
    if summary.largest_share > 0.8 and groups.max() > 0.8:
        doubts.append(
            "Nearly all cells look alike, so their type rests on the sample's mean profile alone: "
            "check its markers."
        )
    doubts += of_groups
    return "caution" if doubts else "good", " ".join([counted, *doubts])


def describe_query(run: Run, query: int, calls: pd.DataFrame) -> dict[str, Any]:
    """Give the diagnostics of one query."""
    source, summary = run.layout.queries[query], run.summaries[query]
    markers = type_markers(run, query, N_MARKERS)
    shown = pd.Index(_gene_names(run, summary)).get_indexer(markers["gene"])
    structure = "peaks" if source.peaks else source.structure_key or "genes"
    return {
        **({} if summary.evidence is None else {"evidence": summary.evidence}),
        "assay": source.assay,
        "scale": source.scale,
        "structure": structure,
        "peaks": source.peaks or "",
        "batch_key": source.batch_key or "",
        "n_shared": len(summary.genes),
        "n_genes": int(summary.used.sum()),
        "unknown_share": float((calls["label"] == UNKNOWN).mean()),
        "expected_accuracy": float(calls["confidence"].mean()),
        "markers": _storable(markers),
        "marker_means": {
            "reference": run.profiles.means[:, summary.genes[shown]],
            "query": summary.types.means[:-1, shown],
        },
    }


def judge_query(summary: Summary, results: Results, query: str) -> dict[str, Any]:
    """Give the diagnostics that rest on a query's groups, once its results are written."""
    calls, doubts = results.calls(query), []
    novel: Any = summary.group_markers
    splits: Any = summary.split_types
    if summary.evidence is not None:
        review = Review(results, query)
        (novel, splits), doubts = group_tables(review), large_doubts(review)
    grade, verdict = _verdict(summary, calls, splits, doubts)
    return {
        "grade": grade,
        "verdict": verdict,
        "novel_markers": _storable(
            novel[novel["group"].isin(calls["novel_group"].cat.categories)]
        ),
        "split_types": _storable(splits),
    }


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """Make a table that .h5mu can hold even when it has no rows."""
    text = {name: "category" for name, column in table.items() if column.dtype.kind not in "fiub"}
    return table.astype(text).set_axis(pd.Index(map(str, range(len(table))), dtype=object))


def shared_genes(layout: Layout) -> list[str]:
    """Name the genes that the reference shares with any query."""
    shared = np.unique(np.concatenate([query.gene_map.genes for query in layout.queries]))
    return [layout.genes.names[i] for i in shared]


def describe_references(layout: Layout) -> dict[str, dict[str, Any]]:
    """Record where each reference has its labels, and what they were renamed to."""
    return {
        source.modality: {
            "levels": source.levels or layout.classes.levels,
            "old_names": np.array(list(source.renames), dtype=object),
            "new_names": np.array(list(source.renames.values()), dtype=object),
        }
        for source in layout.references
    }


def _set_values(values: dict[str, Any]) -> dict[str, Any]:
    """Leave out what is None, which not every anndata can store."""
    return {
        k: _set_values(v) if isinstance(v, dict) else v for k, v in values.items() if v is not None
    }


def describe_run(run: Run) -> dict[str, Any]:
    """Give the part of the record that holds for all queries."""
    answers = run.layout.answers
    nesting = zip(answers.names, answers.parents, strict=True)
    tables = {k: v.rename(index=str) for k, v in run.record.items() if isinstance(v, pd.DataFrame)}
    return {
        "model": run.model,
        "parameters": _set_values(run.parameters) | run.thresholds,
        "hyperparameters": _set_values(run.hyperparameters),
        **run.provenance,
        "queries": [source.modality for source in run.layout.queries],
        "levels": list(run.layout.classes.levels),
        "classes": np.array(run.layout.answers.finest, dtype=object),
        "n_reference_types": len(run.layout.classes.finest),
        "hierarchy": np.array([np.array(names)[of] for names, of in nesting], dtype=object),
        "about": dict(run.layout.about),
        "features": np.array(shared_genes(run.layout), dtype=object),
        **run.record | tables,
    }
