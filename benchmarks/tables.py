"""Redraw the tables of the docs from the scores in results/."""

from pathlib import Path

import pandas as pd
from tasks import GROUP_OF, SNARE, TEASEQ, VARIATIONS

from scbridge._files import staged_file

RESULTS, DOCS = Path(__file__).parent / "results", Path(__file__).parents[1] / "docs" / "_results"
HEADINGS = {
    "accuracy": "Accuracy",
    "brier": "Brier",
    "confident_right": "Confident, right",
    "confident_wrong": "Confident, wrong",
    "known_unknown": "Known Unknown",
    "novel_unknown": "Novel Unknown",
    "whole_type_wrong": "A whole type confident, wrong",
    "failed": "Failed",
    "mixing": "Mixing",
    "structure": "Structure kept",
    "type_silhouette": "Silhouette of types",
    "share_coverage": "Intervals that hold the truth",
    "share_error": "Error of the shares",
    "count_error": "Error of counted labels",
    "seconds": "CPU seconds",
}
TRUST = ["accuracy", "brier", "confident_right", "confident_wrong"]
NOVELTY = ["known_unknown", "novel_unknown"]
EMBEDDING = ["mixing", "structure", "type_silhouette"]
COMPARED = ["SCBRIDGE", "GCNSC", "Seurat", "Harmony", "logistic regression"]


def number(value: float, digits: int = 2) -> str:
    """Write a score without its leading zero."""
    return "–" if pd.isna(value) else f"{value:.{digits}f}".removeprefix("0").replace("-0", "-")


def write_table(name: str, table: pd.DataFrame) -> None:
    """Write a table, with its index, as a Markdown fragment of the docs."""
    cells = table.reset_index().map(lambda value: "–" if pd.isna(value) else str(value))
    rows = [list(cells.columns), ["---"] * cells.shape[1], *cells.to_numpy().tolist()]
    with staged_file(DOCS / f"{name}.md") as scratch:
        scratch.write_text("".join(f"| {' | '.join(row)} |\n" for row in rows), encoding="utf-8")


def _write_means(name: str, runs: pd.DataFrame, by: list[str], scores: list[str]) -> None:
    """Average over the seeds of each task, and then over the tasks."""
    of_tasks = runs.groupby(list({*by, "task"}), observed=True)[scores].mean()
    table = of_tasks.groupby(by, observed=True).mean().map(number, digits=3)
    if "seconds" in table:
        table["seconds"] = table["seconds"].astype(float).map("{:.0f}".format)
    if "task" not in by:
        table.insert(0, "Tasks", of_tasks.groupby(by, observed=True).size())
    write_table(name, table.rename(columns=HEADINGS).rename_axis([*map(str.capitalize, by)]))


def write_suite() -> None:
    """Write every table of the suite."""
    runs = pd.read_csv(RESULTS / "suite.csv").dropna(subset="brier")
    runs["group"] = runs["task"].map(GROUP_OF)
    runs["query"] = (
        runs["task"].str.contains("→.*(?:ATAC|ChIP)").map({True: "Chromatin", False: "Other"})
    )
    methods = [*COMPARED, *sorted(set(runs["method"]) - set(COMPARED))]
    orders = {
        "method": methods,
        "task": GROUP_OF,
        "variation": VARIATIONS,
        "group": GROUP_OF.values(),
    }
    for column, order in orders.items():
        runs[column] = pd.Categorical(runs[column], list(dict.fromkeys(order)))
    ours, whole = runs["method"] == "SCBRIDGE", runs["variation"] == "whole"
    compared, core = runs["method"].isin(COMPARED), runs["group"] == "core"
    large, first = runs["variation"] == "all cells", runs["seed"] == 0

    def of(*groups: str) -> pd.Series:
        return whole & runs["group"].isin(groups)

    _write_means("core", runs[compared & of("core")], ["method"], TRUST + NOVELTY)
    of_cells = of("core") & ~runs["task"].str.contains("profiles")
    _write_means("assays", runs[compared & of_cells], ["query", "method"], TRUST)
    _write_means("groups", runs[ours & of("Hao", "further")], ["group"], TRUST + NOVELTY)
    _write_means("variations", runs[ours & core & ~whole], ["variation"], TRUST + NOVELTY)
    _write_means(
        "tasks", runs[ours & of("core")], ["task"], [*TRUST, *NOVELTY, "whole_type_wrong"]
    )
    _write_means("wrong_tissue", runs[ours & of("wrong tissue")], ["task"], [TRUST[-1], "failed"])
    shares = ["share_coverage", "share_error", "count_error"]
    _write_means("shares", runs[ours & of("core", "further")], ["query"], shares)
    for group in ("peaks", "several", "bridge"):
        _write_means(group, runs[ours & of(group)], ["task"], TRUST)
    _write_means("markers", runs[of("markers")], ["query", "method"], TRUST)
    _write_means("mixing", runs[compared & large], ["task", "method"], ["accuracy", *EMBEDDING])
    papers = large & first & runs["method"].str.fullmatch("(SCBRIDGE|GCNSC)(, paper)?")
    _write_means("recipes", runs[papers], ["task", "method"], [*TRUST, "seconds"])
    ablated = large & first & runs["task"].isin([SNARE, TEASEQ])
    ablated &= runs["method"].str.match("(SCBRIDGE|GCNSC)(?!, paper)")
    _write_means("ablation", runs[ablated], ["method"], ["accuracy", "brier", *EMBEDDING])
    stages = of("core") & first & (ours | runs["method"].str.contains("namer|one cut"))
    _write_means("stages", runs[stages], ["method"], TRUST)


def write_speed() -> None:
    """Write the tables of times. A call that was repeated has its median."""
    runs = pd.read_csv(RESULTS / "speed.csv").groupby(["part", "call", "cells"]).median()
    headings = {"peers": "Method", "formats": "File", "calls": "Call", "threads": "Threads"}
    for part, rows in runs.reset_index().groupby("part"):
        costs = rows[["elapsed" if part == "threads" else "seconds", "peak_mb"]].to_numpy()
        rows["cost"] = [f"{seconds:.1f} s, {mb / 1024:.1f} GB" for seconds, mb in costs]
        table = rows.pivot(index="call", columns="cells", values="cost")
        table = table.rename(columns="{:,} cells".format).rename_axis(headings[part])
        write_table(f"speed_{part}", table)


if __name__ == "__main__":
    write_suite()
    write_speed()
