"""Time every call on wide simulated data, and keep the times in results/speed.csv.

Each call runs in a process of its own, on one thread unless its name says otherwise. The commands
include their imports, and a peak of memory is that of the whole process.
"""

from run import RESULTS, record  # isort: skip (first, since it sets the number of threads)

import argparse
import os
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import tables
import torch
from data import LABELS_KEY, wide
from files import FORMATS, write_format, write_wide
from methods import METHODS
from threadpoolctl import threadpool_limits

from scbridge import GCNSC, SCBRIDGE, Reference, io, pl, report, tl
from scbridge._formats.bundle import bundle

QUIET = {"accelerator": "cpu", "enable_progress_bar": False}
Calls = dict[str, Callable[[], Any]]


def measured(call: Callable[[], Any]) -> dict[str, float]:
    """Run a call in a copy of this process."""
    start = time.monotonic()
    if not (child := os.fork()):
        try:
            call()
        except BaseException as error:
            print(repr(error), flush=True)
            os._exit(1)
        os._exit(0)
    _, status, used = os.wait4(child, 0)
    if status:
        raise SystemExit("A call failed.")
    seconds, elapsed = used.ru_utime + used.ru_stime, time.monotonic() - start
    return {"seconds": seconds, "elapsed": elapsed, "peak_mb": used.ru_maxrss // 1024}


def _opened() -> Any:
    files = {"rna": "rna", "atac": "atac", "atac_peaks": "peaks"}  # as the command names them
    return bundle({k: ad.read_h5ad(f"{file}.h5ad", backed="r") for k, file in files.items()})


def _train(model_class: Any, mdata: Any = None, n_threads: int = 1, **setup: Any) -> None:
    torch.set_num_threads(n_threads)
    threadpool_limits(n_threads)
    model_class.setup_mudata(mdata := _opened() if mdata is None else mdata, **setup)
    model_class(mdata).train(**QUIET)


def _bridge() -> None:
    """Give the first 1,000 ATAC cells the RNA of a cell of their type."""
    parts = dict(_opened().mod)
    types = pd.read_csv("truth.csv", nrows=1_000).iloc[:, 1]
    rna = parts["rna"][:5_000].to_memory()
    rows, rng = rna.obs.groupby(LABELS_KEY, observed=True).indices, np.random.default_rng(0)
    counts = rna.X[[rng.choice(rows[name]) for name in types]]
    parts["own_rna"] = ad.AnnData(counts, parts["atac"].obs[: len(types)], rna.var)
    _train(SCBRIDGE, bundle(parts), paired={"atac": "own_rna"})


def _command(line: str) -> Callable[[], None]:
    return lambda: os.execv(sys.executable, [sys.executable, "-m", "scbridge", *line.split()])


def _of_files() -> Calls:
    Path("names.csv").write_text("1,Mine\n")
    run = "run rna.h5ad atac.h5ad --peaks peaks.h5ad --backed --overwrite --out out"
    return {
        "Reference.fit": lambda: Reference.fit(_opened()["rna"]).save("atlas", overwrite=True),
        "SCBRIDGE": partial(_train, SCBRIDGE),
        "GCNSC": partial(_train, GCNSC),
        "SCBRIDGE, with a bridge": _bridge,
        "load_query_data": lambda: SCBRIDGE.load_query_data(
            _opened(), "atlas", query="atac"
        ).train(**QUIET),
        "scbridge run": _command(run),
        "scbridge rename": _command("rename out names.csv"),
    }


def _of_results() -> Calls:
    model = SCBRIDGE.load("out/model", mdata := _opened())
    model.relabel()
    obs, design = mdata["atac"].obs, ("sample", "condition")
    obs["sample"] = np.arange(len(obs)) % 8
    obs["condition"] = obs["sample"] < 4
    genes = mdata["rna"].var.rename_axis("gene").reset_index()
    markers = list(genes["gene"][:20])

    def links() -> None:
        pl.links(table := model.link_peaks(genes), table["gene"][0], show=False)

    return {
        "predict": model.predict,
        "save and load": lambda: (model.save("model", overwrite=True), SCBRIDGE.load("model")),
        "impute_expression, 20 genes": partial(model.impute_expression, markers),
        "tl.label_groups": partial(tl.label_groups, mdata),
        "tl.label_groups, other clusters": partial(tl.label_groups, mdata, "sample"),
        "tl.rename": partial(tl.rename, mdata, {"1": "Mine"}),
        "tl.differential_peaks, markers, with its plot": lambda: pl.differential_peaks(
            tl.differential_peaks(mdata), show=False
        ),
        "tl.differential_peaks, conditions": partial(tl.differential_peaks, mdata, *design),
        "link_peaks, with its plot": links,
        "pl.explain": partial(pl.explain, mdata, "1", show=False),
        "pl.proportions": partial(pl.proportions, mdata, "sample", show=False),
        "pl.compare_proportions": partial(pl.compare_proportions, mdata, *design, show=False),
        "pl.confusion": partial(pl.confusion, mdata, "sample", show=False),
        "pl.markers, 20 genes": partial(pl.markers, mdata, genes=markers, show=False),
        "pl.umap": partial(pl.umap, mdata, show=False),
        "report.write": partial(report.write, mdata, "report.html"),
    }


def _in_memory(n_cells: int) -> Calls:
    task = wide(n_cells)
    parts = {"reference": task.reference, "atac": task.query, "peaks": task.peaks}
    return {
        "Harmony": partial(METHODS["Harmony"], task, 0),
        "SCBRIDGE": lambda: _train(SCBRIDGE, bundle(parts)),
        "GCNSC": lambda: _train(GCNSC, bundle(parts)),
    }


def _of_formats() -> Calls:
    for name in FORMATS:
        measured(partial(write_format, name))
    return {name: partial(io.read, name) for name in FORMATS}


def time_part(part: str, n_cells: int, chosen: list[str] | None) -> None:
    """Time one of the parts that `main` names, in the current folder."""
    groups: dict[str, list[Callable[[], Calls]]] = {
        "peers": [cache(partial(_in_memory, n_cells))] * 5,
        "formats": [_of_formats],
        "calls": [_of_files, _of_results],
        "threads": [lambda: {f"{n}": partial(_train, SCBRIDGE, n_threads=n) for n in (1, 2)}],
    }
    for repeat, group in enumerate(groups[part][: 1 if chosen else None]):
        for name, call in group().items():
            if chosen is None or name in chosen:
                row = {"part": part, "call": name, "cells": n_cells, "repeat": repeat}
                print(row | (cost := measured(call)), flush=True)
                record([row | cost], RESULTS.with_name("speed.csv"), list(row))


def main() -> None:
    """Time each size, and write the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["peers", "formats", "calls", "threads"])
    parser.add_argument("cells", nargs="+", type=int)
    parser.add_argument("--only", nargs="+", help="some of the calls, but not those of results")
    parser.add_argument("--folder", type=Path, help="where to keep the simulated files")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for n_cells in args.cells:
            folder = (args.folder or Path(scratch)).resolve() / str(n_cells)
            if args.part != "peers":
                measured(partial(write_wide, folder, n_cells))
            with chdir(scratch if args.part == "peers" else folder):
                time_part(args.part, n_cells, args.only)
    tables.write_speed()


if __name__ == "__main__":
    main()
