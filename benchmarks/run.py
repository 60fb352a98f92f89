"""Run methods on the suite's tasks and variations, and keep their scores in results/suite.csv.

Each run has one thread. Its time covers counts to labels, without reading the data or scoring. A
run replaces the earlier row of the same method, task, variation and seed. Needs Linux.
"""

# ruff: noqa: E402
import os

# Numerical libraries read these when they are imported.
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import argparse
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import methods
import pandas as pd
import tasks
from filelock import FileLock
from scoring import embedding_scores, label_scores

from scbridge import InputError

RESULTS = Path(__file__).parent / "results" / "suite.csv"
KEY = ["method", "task", "variation", "seed"]


def run(names: list[str], trial: tasks.Trial) -> list[dict[str, Any]]:
    """Give a row for each method that applies to a trial."""
    task, rows = trial.read(), []
    for name in (name for name in names if task and methods.applies(name, task)):
        row, start = {"method": name, **trial._asdict()}, time.process_time()
        try:
            outcome = methods.METHODS[name](task, trial.seed)
        except (ValueError, CalledProcessError) as error:
            if name not in methods.PEERS and not isinstance(error, InputError):
                raise
            rows.append(row | {"refused": str(getattr(error, "stderr", error))[:100]})
            continue
        row["seconds"] = outcome.seconds or time.process_time() - start
        row |= label_scores(task, outcome)
        rows.append(
            row | (embedding_scores(task, outcome) if trial.variation == "all cells" else {})
        )
    return rows


def record(rows: list[dict[str, Any]], path: Path, key: list[str]) -> None:
    """Add `rows` to the table at `path`, in place of any with the same `key`."""
    with FileLock(path.with_suffix(".lock")):
        earlier = pd.read_csv(path).to_dict("records") if path.exists() else []
        table = pd.DataFrame([*earlier, *rows]).drop_duplicates(key, keep="last")
        table.sort_values(key).round(4).to_csv(path.with_suffix(".partial"), index=False)
        path.with_suffix(".partial").replace(path)


def main() -> None:
    """Run the chosen methods on the chosen trials."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=methods.METHODS, default=["SCBRIDGE"])
    parser.add_argument("--groups", nargs="+", choices=tasks.GROUPS, default=tasks.GROUPS)
    parser.add_argument("--variations", nargs="+", choices=tasks.VARIATIONS, default=["whole"])
    parser.add_argument("--all-variations", action="store_true")
    parser.add_argument("--tasks", nargs="+", default=[""], help="parts of the tasks' names")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=RESULTS, help="the table to update")
    args = parser.parse_args()
    chosen = [
        trial
        for trial in tasks.trials(args.seeds)
        if tasks.GROUP_OF[trial.task] in args.groups
        and (args.all_variations or trial.variation in args.variations)
        and any(part in trial.task for part in args.tasks)
    ]
    with get_context("fork").Pool(args.jobs) as pool:
        for rows in filter(None, pool.imap(partial(run, args.methods), chosen)):
            record(rows, args.out, KEY)
            shown = pd.DataFrame(rows).filter([*KEY, "refused", "accuracy", "brier", "seconds"])
            print(shown.round(3).to_csv(header=False, index=False, sep="\t"), end="", flush=True)


if __name__ == "__main__":
    main()
