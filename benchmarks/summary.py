"""Draw the docs' tables and figures from the files in results/."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from scbridge._files import staged_file

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs" / "_results"
SETS = {
    "snare_cortex": "snare",
    "teaseq_granja": "teaseq",
    "pancreas_human_mouse": "pancreas",
    "citeseq_pbmc3k": "citeseq",
    "protein_cite_asap": "protein",
    "mixology_celseq2_dropseq": "mixology",
}
METHODS = {
    "scbridge": "SCBRIDGE",
    "scbridge-one-round": "SCBRIDGE, one round",
    "scbridge-paper": "SCBRIDGE, paper",
    "gcnsc": "GCNSC",
    "gcnsc-paper": "GCNSC, paper",
    "harmony": "Harmony + kNN",
    "logistic": "Logistic regression",
    "scanvi": "scANVI",
    "glue": "GLUE",
}
SCORES = {
    "label_accuracy": 'Accuracy of the label, "Unknown" included',
    "calibration_error": "Calibration error",
    "error_auroc": "AUROC, right against wrong",
    "modality_mixing": "Modality mixing",
    "alignment_score": "Alignment score",
    "type_silhouette": "Type silhouette",
    "silhouette_f1": "Silhouette F1",
    "structure_preservation": "Structure within types",
    "foscttm": "FOSCTTM",
    "weighted_f1": "F1 weighted by inverse size",
    "cpu_seconds": "CPU seconds",
    "peak_memory_mb": "Peak MB",
}


def _number(value: float, digits: int = 2) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:,.0f}" if abs(value) > 1.5 else f"{value:.{digits}f}".replace("0.", ".", 1)


def _pair(table: pd.DataFrame) -> pd.Series:
    return table["accuracy"].map(lambda v: _number(v, 3)) + " / " + table["macro_f1"].map(_number)


def write_table(name: str, table: pd.DataFrame) -> None:
    """Write a table, with its index, as a Markdown fragment of the docs."""
    cells = table.reset_index().fillna("–").astype(str)
    rows = [list(cells.columns), ["---"] * cells.shape[1], *cells.to_numpy().tolist()]
    with staged_file(DOCS / f"{name}.md") as scratch:
        scratch.write_text("".join(f"| {' | '.join(row)} |\n" for row in rows), encoding="utf-8")


def _save(name: str, figure: Figure) -> None:
    with staged_file(DOCS / f"{name}.png") as scratch:
        figure.savefig(scratch, dpi=110)


def _means(name: str) -> pd.DataFrame:
    """Average the finished runs over seeds."""
    runs = pd.read_csv(RESULTS / f"{name}.csv")
    groups = runs[runs["status"] == "finished"].groupby(["method", "dataset"])
    return groups.mean(numeric_only=True).assign(
        seeds=groups.size(), spread=groups["accuracy"].max() - groups["accuracy"].min()
    )


def _by_set(values: pd.Series) -> pd.DataFrame:
    return values.unstack().reindex(columns=list(SETS)).rename(columns=SETS)


def _best_genes(means: pd.DataFrame) -> pd.DataFrame:
    """Keep each peer's more accurate choice of genes on each set."""
    means = means.reset_index()
    means["method"] = means["method"].str.removesuffix("-variable")
    means = means.sort_values("accuracy").drop_duplicates(["method", "dataset"], keep="last")
    return means.set_index(["method", "dataset"])


def write_accuracy() -> None:
    """Compare the methods."""
    means = _best_genes(_means("accuracy"))

    def by_method(values: pd.Series, methods: list[str]) -> pd.DataFrame:
        return _by_set(values).reindex(methods).rename(index=METHODS).rename_axis("Method")

    single = (means["seeds"] == 1) & (means.index.get_level_values("method") != "logistic")
    write_table(
        "accuracy", by_method(_pair(means) + single.map({True: " †", False: ""}), list(METHODS))
    )
    shown = [name for name in METHODS if name != "scbridge-one-round"]
    blocks = {
        title: by_method(means[name], shown).dropna(how="all").map(_number)
        for name, title in SCORES.items()
    }
    blocks["Range of accuracy over seeds"] = by_method(means["spread"], ["scbridge", "gcnsc"]).map(
        lambda v: _number(v, 3)
    )
    scores = pd.concat(blocks, names=["Score"]).reset_index()
    scores["Score"] = scores["Score"].mask(scores["Score"].duplicated(), "")
    write_table("scores", scores.set_index("Score"))
    novel = means.xs("teaseq_granja_progenitors", level="dataset").reindex(shown).dropna(how="all")
    columns = {
        "novelty_auroc": "AUROC",
        "novelty_f1": "F1",
        "unknown_of_novel": "Progenitors Unknown",
        "unknown_of_known": "Others Unknown",
    }
    write_table(
        "progenitors",
        novel[list(columns)]
        .map(_number)
        .rename(index=METHODS, columns=columns)
        .rename_axis("Method"),
    )

    figure = Figure((10, 5.5), layout="constrained")
    for axes, (name, title) in zip(
        figure.subplots(2, sharex=True),
        {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}.items(),
        strict=True,
    ):
        by_method(means[name], shown).dropna(how="all").T.plot.bar(
            ax=axes, rot=0, width=0.85, legend=False
        )
        axes.set(ylabel=title, xlabel="", ylim=(0, 1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    _save("accuracy", figure)


def write_robustness() -> None:
    """Tabulate the harder tasks and the ablations."""
    means = _means("robustness").reset_index()
    means[["kind", "method"]] = means["method"].str.split(": ", n=1, expand=True)
    kinds = {kind: table.set_index(["method", "dataset"]) for kind, table in means.groupby("kind")}
    unchanged = _means("accuracy").loc[["scbridge"]].rename(index={"scbridge": "unchanged"})
    inputs = [
        unchanged,
        kinds["input"],
        kinds["reuse"].rename(index="held-out half, {}".format, level=0),
    ]
    write_table(
        "inputs", pd.concat(_by_set(_pair(table)) for table in inputs).rename_axis("Input")
    )

    lineages = {
        "Sorted: accuracy": kinds["sorted"]["accuracy"],
        "Sorted: taken by absent types": kinds["sorted"]["absent_type_share"],
        "Missing: Unknown": kinds["missing"]["unknown_of_novel"],
        "Missing: others Unknown": kinds["missing"]["unknown_of_known"],
        "80% of the query: Unknown": kinds["dominant"]["unknown_of_novel"],
        "80% of the query: others Unknown": kinds["dominant"]["unknown_of_known"],
    }
    table = pd.DataFrame(lineages).map(_number).swaplevel().sort_index().rename(index=SETS)
    write_table("lineages", table.rename_axis(["Set", "Lineage"]))

    columns = {"accuracy": "Accuracy", "calibration_error": "Calibration error"}
    subtypes = kinds["subtype"][list(columns)].rename(columns=columns).map(_number).swaplevel()
    write_table("subtypes", subtypes.rename(index=SETS).rename_axis(["Set", "Sorted subtype"]))

    columns |= {"error_auroc": "AUROC, right against wrong", "confident": "Confident"}
    levels = kinds["nested"].droplevel("dataset")[list(columns)].rename(columns=columns)
    write_table("levels", levels.map(_number).rename_axis("Level"))

    removed = kinds["removed"]["novelty_auroc"].groupby("dataset")
    lost = kinds["impossible"]
    rows = {
        "Each large type removed: mean AUROC": removed.mean(),
        "Each large type removed: lowest AUROC": removed.min(),
        **{
            f"Unknown, {name}": t["unknown_of_novel"].droplevel(0)
            for name, t in lost.groupby("method")
        },
        "Unknown among cells thinned to 20%": kinds["thinned"]["unknown_of_known"].droplevel(0),
        "Unknown among known types, unchanged input": unchanged["unknown_of_known"].droplevel(0),
    }
    write_table(
        "novelty", _by_set(pd.concat(rows)).reindex(rows).map(_number).rename_axis("Trial")
    )

    parts = _means("ablation")
    whole = parts[~parts.index.get_level_values("method").str.contains(": ")]
    skewed = parts["accuracy"].drop(whole.index).droplevel("dataset")
    skewed.index = skewed.index.str.split(": ", expand=True)
    table = _by_set(_pair(whole)).dropna(axis=1).join(skewed.unstack().map(_number))
    for name in ("calibration_error", "modality_mixing", "structure_preservation"):
        table[SCORES[name]] = whole[name].groupby("method").mean().map(_number)
    write_table(
        "ablation",
        table.sort_index(key=lambda names: names != "whole recipe", kind="stable").rename_axis(
            "Recipe"
        ),
    )


def write_held_out() -> None:
    """Tabulate the tasks that did not guide the design."""
    means = _best_genes(_means("held_out"))
    table = _pair(means).unstack("method")
    table = table[[name for name in METHODS if name in table]].rename(columns=METHODS)
    ours = means.loc["scbridge"]
    table["SCBRIDGE: calibration error"] = ours["calibration_error"].map(_number)
    table["SCBRIDGE: known types Unknown"] = ours["unknown_of_known"].map(_number)
    write_table("held_out", table.rename_axis("Task"))


def write_speed() -> None:
    """Tabulate time and memory, and plot them against the number of cells."""
    runs = pd.read_csv(RESULTS / "speed.csv")
    runs[["cells", "Data"]] = runs["dataset"].str.split(" ", n=1, expand=True)
    runs["cells"] = runs["cells"].astype(int)
    runs["Method"] = runs["method"].replace(
        METHODS | {"harmony-variable": "Harmony + kNN, variable genes"}
    )
    runs = runs.sort_values(["Data", "cells", "Method"], ascending=[False, True, False])
    columns = {
        "cpu_seconds": "CPU seconds",
        "wall_seconds": "Wall seconds",
        "peak_memory_mb": "Peak MB",
        "accuracy": "Accuracy",
    }
    table = runs[list(columns)].map(_number).rename(columns=columns)
    table["CPU seconds"] = table["CPU seconds"].where(runs["status"] == "finished", runs["status"])
    write_table(
        "speed",
        table.set_index(
            [runs["cells"].map(_number).rename("Cells"), runs["Data"], runs["Method"]]
        ),
    )

    figure = Figure((8, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("cpu_seconds", "peak_memory_mb"), strict=True):
        for method, curve in runs[runs["Data"] == "backed"].groupby("Method"):
            axes.loglog(curve["cells"], curve[name], "o-", label=method)
        axes.set(xlabel="Cells", ylabel=columns[name])
    axes.legend(frameon=False)
    _save("speed", figure)


if __name__ == "__main__":
    write_accuracy()
    write_robustness()
    write_held_out()
    write_speed()
