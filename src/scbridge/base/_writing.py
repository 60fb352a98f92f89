"""Writing results into the MuData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data.layout import Layout
from scbridge._data.log import logger
from scbridge._data.roles import pair_rows, require_peak_rows
from scbridge._keys import MODEL_LABEL, UNKNOWN, ResultKeys
from scbridge._results import Results
from scbridge._review.renaming import Renaming
from scbridge._saved.run import Run
from scbridge.base._calls import draw_calls
from scbridge.base._record import describe_query, describe_references, describe_run, judge_query
from scbridge.base._scoring import Scores, score_rna

_NAMES = (
    *("label", "best_match", "confidence", "status", "novelty", "novel_group", "candidates"),
    *("reliability", "round", "probabilities", "structure", "paired", "group", "depth"),
)


def _record(data: AnnData | MuData, key: str) -> dict[str, Any]:
    """Give what an earlier run left in `uns`, if anything."""
    record = data.uns.get(key)
    return record if isinstance(record, dict) and "classes" in record else {}


def check_key(mdata: MuData, layout: Layout, key: str, *, is_usual: bool) -> None:
    """Refuse a prefix whose results would replace something of the user's.

    Names with the model's usual prefix are its own.
    """
    if "/" in key:
        raise InputError(f"Files cannot store the name {key!r}. Choose another `key_added`.")
    partners = [source.paired for source in layout.queries if source.paired is not None]
    keys, sources = ResultKeys(key), [*layout.references, *layout.queries, *partners]
    parts = [mdata[name] for s in sources for name in (s.modality, s.peaks) if name in mdata.mod]
    taken = [key for data in (mdata, *parts) if key in data.uns and not _record(data, key)]
    known = [source.labels_key or "" for source in (*layout.queries, *partners)]
    taken += [name for name in known if name.startswith(keys.column("label"))]
    for adata in parts:
        if not is_usual and not _record(adata, key):
            ours = [keys.embedding, *map(keys.column, _NAMES)]
            taken += [name for name in ours if name in adata.obs or name in adata.obsm]
    if taken:
        raise InputError(
            f"Results under {key!r} would replace {show(dict.fromkeys(taken))}. Choose "
            "another `key_added`."
        )


def holds_results(mdata: MuData, run: Run, scores: list[Scores]) -> bool:
    """Tell whether the results in a MuData are those of this run."""
    stored = [
        mdata[s.modality].obsm.get(ResultKeys(run.key).embedding) for s in run.layout.queries
    ]
    return all(
        np.shape(old) == new.embedding.shape and np.allclose(old, new.embedding, atol=1e-2)
        for old, new in zip(stored, scores, strict=True)
    )


def _write_columns(
    adata: AnnData, run: Run, calls: pd.DataFrame, *, replace_all: bool
) -> list[str]:
    earlier = [name for name in _record(adata, run.key).get("columns", []) if name in adata.obs]
    if replace_all:
        adata.obs, earlier = adata.obs.drop(columns=earlier), []
    written = calls.rename(columns=ResultKeys(run.key).column)
    for name, column in written.items():
        adata.obs[name] = column.array
    columns = list(dict.fromkeys([*written, *earlier]))
    adata.uns[run.key] = {
        "classes": np.array(run.layout.answers.finest, dtype=object),
        "columns": columns,
    }
    return columns


def _write_peaks(mdata: MuData, run: Run, calls: list[pd.DataFrame], *, replace_all: bool) -> None:
    """Give each modality of peaks the calls of its cells, from the first query that has them."""
    queries = {source.modality for source in run.layout.queries}
    tables: dict[str, pd.DataFrame] = {}
    for source, table in zip(run.layout.queries, calls, strict=True):
        if source.peaks is not None and source.peaks not in queries:
            table = table.set_axis(require_peak_rows(mdata, source.modality, source.peaks))
            tables[source.peaks] = pd.concat([tables.get(source.peaks), table])
    for name, table in tables.items():
        table = table[~table.index.duplicated()].reindex(range(mdata[name].n_obs))
        table["label"] = table["label"].astype(object).fillna(UNKNOWN)
        text = {column: "category" for column, values in table.items() if values.dtype.kind == "O"}
        _write_columns(mdata[name], run, table.astype(text), replace_all=replace_all)


def _score_partners(
    mdata: MuData, run: Run, scores: list[Scores]
) -> dict[str, tuple[Scores, np.ndarray]]:
    """Give each modality of paired RNA its scores, and mark the nuclei that a query has too.

    Those take the answer of the first query that has them, and keep their own embedding.
    """
    partners: dict[str, tuple[Scores, np.ndarray]] = {}
    for i, (source, found) in enumerate(zip(run.layout.queries, scores, strict=True)):
        if source.paired is None or (name := source.paired.modality) not in mdata.mod:
            continue
        if name not in partners:
            rna = score_rna(run.module, i, run.layout, mdata)
            partners[name] = rna, np.zeros(len(rna.empty), dtype=bool)
        (rna, paired), rows = partners[name], pair_rows(mdata, source.modality, name)
        new = (rows >= 0) & ~paired[rows]
        for part in ("probabilities", "known", "novelty", "group", "shallow", "empty"):
            getattr(rna, part)[rows[new]] = getattr(found, part)[new]
        paired[rows[new]] = True
    return partners


def _taken_off(mdata: MuData, key: str) -> Renaming | None:
    """Take the user's names off the results, if they have any."""
    if ResultKeys(key).column(MODEL_LABEL) not in list(_record(mdata, key).get("columns", ())):
        return None
    renaming = Renaming.of(results := Results(mdata, key))
    renaming.cleared().write(results)
    return renaming


def write(
    mdata: MuData,
    run: Run,
    scores: list[Scores],
    reference: np.ndarray | None,
    *,
    replace_all: bool,
) -> None:
    """Write the queries' `scores` and the `reference`'s embedding.

    Unless `replace_all`, the columns that only training gives stay.
    """
    layout, keys, record = run.layout, ResultKeys(run.key), describe_run(run)
    renaming = _taken_off(mdata, run.key)
    calls = [draw_calls(found, layout.answers, run.thresholds) for found in scores]
    diagnostics, columns, partners = {}, [], _score_partners(mdata, run, scores)
    for i, (source, found) in enumerate(zip(layout.queries, scores, strict=True)):
        diagnostics[source.modality] = describe_query(run, i, calls[i])
        adata = mdata[source.modality]
        columns += _write_columns(adata, run, calls[i], replace_all=replace_all)
        adata.obsm[keys.embedding] = found.embedding
        adata.obsm[keys.probabilities] = found.probabilities
        if "structure" in found.extra:
            adata.obsm[keys.column("structure")] = found.extra["structure"]
    _write_peaks(mdata, run, calls, replace_all=replace_all)
    for name, (found, paired) in partners.items():
        table = draw_calls(found, layout.answers, run.thresholds).assign(paired=paired)
        table = table.drop(columns="group", errors="ignore")
        # The groups are the query's own, so RNA alone is in none.
        table["novel_group"] = table["novel_group"].where(paired).cat.remove_unused_categories()
        _write_columns(mdata[name], run, table, replace_all=replace_all)
        mdata[name].obsm[keys.embedding] = found.embedding
        mdata[name].obsm[keys.probabilities] = found.probabilities
    start = 0
    for source in layout.references if reference is not None else ():
        adata = mdata[source.modality]
        adata.obsm[keys.embedding] = np.asarray(reference)[start : (start := start + adata.n_obs)]
        if "columns" not in _record(adata, run.key):  # or else it was once a query
            adata.uns[run.key] = {"classes": record["classes"]}
    mdata.uns[run.key] = record | {
        "reference": "" if reference is None else layout.reference.modality,
        "references": {} if reference is None else describe_references(layout),
        "columns": list(dict.fromkeys(columns)),
        "diagnostics": diagnostics,
    }
    results = Results(mdata, run.key)
    for summary, (name, report) in zip(run.summaries, diagnostics.items(), strict=True):
        report |= judge_query(summary, results, name)
        log = logger.warning if report["grade"] == "failed" else logger.info
        log(f"{name!r}: {report['verdict']}")
    if renaming is not None and not replace_all:
        renaming.write(results)
    elif renaming is not None:
        logger.warning(f"The labels are new, so your names are gone: {show(renaming.names, 50)}.")
