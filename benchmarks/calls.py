"""Time each call on wide simulated files, in Python and through the command.

The files are opened backed. Each call runs in a process of its own, on one thread, and the
commands include their imports. A peak of memory is that of the whole process.
"""

from run import RESULTS, record  # isort: skip (first, since it sets the number of threads)

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import models  # noqa: F401  (quietens the log)
import numpy as np
import pandas as pd
from data import write_wide
from tables import write_table

from scbridge import GCNSC, SCBRIDGE, Reference, pl, report, tl
from scbridge._formats.bundle import bundle

QUIET = {"accelerator": "cpu", "enable_progress_bar": False}


def measured(call: Callable[[], Any]) -> dict[str, float]:
    """Run a call in a copy of this process."""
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
    return {"seconds": used.ru_utime + used.ru_stime, "peak_mb": used.ru_maxrss // 1024}


def _command(line: str) -> Callable[[], None]:
    return lambda: os.execv(sys.executable, [sys.executable, "-m", "scbridge", *line.split()])


def _opened() -> Any:
    files = {"rna": "rna", "atac": "atac", "atac_peaks": "peaks"}  # as the command names them
    mdata = bundle({k: ad.read_h5ad(f"{file}.h5ad", backed="r") for k, file in files.items()})
    obs = mdata["atac"].obs
    obs["sample"] = np.arange(len(obs)) % 8
    obs["condition"] = obs["sample"] < 4
    return mdata


def _train(model_class: Any) -> None:
    model_class.setup_mudata(mdata := _opened())
    model_class(mdata).train(**QUIET)


def _reuse() -> None:
    SCBRIDGE.load_query_data(_opened(), "reference", query="atac").train(**QUIET)


def _of_results(model: Any) -> dict[str, Callable[[], Any]]:
    mdata, design = model.adata, ("sample", "condition")
    genes = mdata["rna"].var.rename_axis("gene").reset_index()
    return {
        "predict": model.predict,
        "save and load": lambda: (model.save("model"), SCBRIDGE.load("model")),
        "tl.label_groups": lambda: tl.label_groups(mdata),
        "tl.label_groups, of other clusters": lambda: tl.label_groups(mdata, "sample"),
        "explain": lambda: model.explain("1"),
        "tl.rename": lambda: tl.rename(mdata, {"1": "Mine"}),
        "tl.proportions": lambda: tl.proportions(mdata, "sample"),
        "tl.compare_proportions": lambda: tl.compare_proportions(mdata, *design),
        "tl.differential_peaks, markers": lambda: tl.differential_peaks(mdata),
        "tl.differential_peaks, conditions": lambda: tl.differential_peaks(mdata, *design),
        "link_peaks": lambda: model.link_peaks(genes),
        "pl.umap": lambda: pl.umap(mdata, show=False),
        "report.write": lambda: report.write(mdata, "report.html"),
    }


def time_calls(n_cells: int) -> None:
    """Time every call, in the current folder."""

    def run(calls: dict[str, Callable[[], Any]]) -> None:
        for name, call in calls.items():
            print(row := {"call": name, "cells": n_cells, **measured(call)}, flush=True)
            record([row], RESULTS.with_name("calls.csv"), ["call", "cells"])

    measured(lambda: write_wide(Path.cwd(), n_cells))
    Path("names.csv").write_text("1,Mine\n")
    run(
        {
            "Reference.fit": lambda: Reference.fit(_opened()["rna"]).save("reference"),
            "SCBRIDGE, train": lambda: _train(SCBRIDGE),
            "GCNSC, train": lambda: _train(GCNSC),
            "load_query_data and train": _reuse,
            "scbridge run": _command("run rna.h5ad atac.h5ad --peaks peaks.h5ad --out out"),
            "scbridge rename": _command("rename out names.csv"),
        }
    )
    model = SCBRIDGE.load("out/model", _opened())
    model.relabel()
    run(_of_results(model))


def main() -> None:
    """Time each size, and write the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", nargs="+", type=int, default=[2_000, 100_000])
    for n_cells in parser.parse_args().cells:
        with TemporaryDirectory() as folder, chdir(folder):
            time_calls(n_cells)
    runs = pd.read_csv(RESULTS.with_name("calls.csv"))
    runs["cost"] = [
        f"{s:.1f} s, {mb / 1000:.1f} GB" for s, mb in runs[["seconds", "peak_mb"]].values
    ]
    table = runs.pivot(index="call", columns="cells", values="cost")
    write_table("calls", table.rename(columns="{:,} cells".format).rename_axis("Call"))


if __name__ == "__main__":
    main()
