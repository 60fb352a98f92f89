"""Time the models beside PCA + Harmony + kNN on wide simulated data; see results/speed.csv.

Up to 20,000 cells, the data is in memory. Larger data is written to compressed files, which the
models read backed and Harmony loads, and which are deleted afterwards. Each run has a fresh
process and one thread. Its time covers counts to written results, with reading the files.
"""

from run import RESULTS, record  # isort: skip (first, since it sets the number of threads)

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import pandas as pd
import tables
from data import Task, wide, write_wide
from methods import METHODS

import scbridge
from scbridge._formats.bundle import bundle

_IN_MEMORY = 20_000


def _open(folder: Path, *, backed: bool) -> Task:
    parts = [
        ad.read_h5ad(folder / f"{name}.h5ad", backed="r" if backed or name == "peaks" else None)
        for name in ("rna", "atac", "peaks")
    ]
    return Task(*parts, pd.read_csv(folder / "truth.csv").iloc[:, 1].to_numpy(str), "atac")


def _labels(name: str, task: Task) -> Any:
    if name == "Harmony":
        return METHODS[name](task, 0).labels
    mdata = bundle({"reference": task.reference, "atac": task.query, "peaks": task.peaks})
    getattr(scbridge, name).setup_mudata(mdata)
    getattr(scbridge, name)(mdata).train(accelerator="cpu", enable_progress_bar=False)
    return mdata["atac"].obs[f"{name.lower()}_best_match"].to_numpy(str)


def _measure(name: str, n_cells: int, folder: Path) -> dict[str, Any]:
    task = wide(n_cells) if n_cells <= _IN_MEMORY else None
    start = time.process_time()
    task = task or _open(folder, backed=name != "Harmony")
    accuracy = (_labels(name, task) == task.truth).mean()
    return {
        "cells": n_cells,
        "method": name,
        "seconds": time.process_time() - start,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "accuracy": accuracy,
    }


def main() -> None:
    """Run each method at each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["Harmony", "SCBRIDGE", "GCNSC"]
    parser.add_argument("--cells", nargs="+", type=int, default=[_IN_MEMORY])
    parser.add_argument("--methods", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    for n_cells in args.cells:
        with TemporaryDirectory() as folder:
            if n_cells > _IN_MEMORY:
                write_wide(folder, n_cells)
            for name in args.methods:
                with ProcessPoolExecutor(1, get_context("fork")) as pool:
                    row = pool.submit(_measure, name, n_cells, Path(folder)).result()
                print(row, flush=True)
                record([row], RESULTS.with_name("speed.csv"), ["cells", "method"])
    tables.write_speed()


if __name__ == "__main__":
    main()
