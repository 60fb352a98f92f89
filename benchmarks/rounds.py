"""Try the paper's idea on the large ATAC tasks: refit to the most reliable cells, and repeat.

Each trial starts from a trained model's probabilities, and fits a classifier to each type's most
reliable cells, with a larger share in each of five rounds. A cell never trains its own classifier.
"""

import run  # noqa: F401  # isort: skip (first, since it sets the number of threads)

import models
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from tables import number, write_table
from tasks import SNARE, TEASEQ, task_named

from scbridge import SCBRIDGE
from scbridge.models.scbridge.default._rounds import select_per_class

TASKS = [SNARE, TEASEQ, f"{TEASEQ} with progenitors", "snare → forebrain ATAC"]
SHARES = np.linspace(0.4, 0.8, 5)


def refitted(inputs, start: np.ndarray, reliability: np.ndarray, anchor: float) -> np.ndarray:
    """Give the calls after all rounds, in which the `start` keeps the weight `anchor`."""
    chances, folds = start, np.arange(len(start)) % 3
    for share in SHARES:
        calls, found = chances.argmax(axis=1), np.zeros_like(start)
        sure = reliability * chances.max(axis=1)
        selected = select_per_class(sure, calls, np.ones(len(calls), bool), share)
        if any(len(set(calls[selected & (folds != fold)])) == 1 for fold in range(3)):
            break  # the largest type has swallowed the rest
        for fold in range(3):
            fitted, asked = selected & (folds != fold), folds == fold
            classifier = LogisticRegression(C=10 if sparse.issparse(inputs) else 1, tol=1e-3)
            classifier.fit(inputs[fitted], calls[fitted])
            found[np.ix_(asked, classifier.classes_)] = classifier.predict_proba(inputs[asked])
        chances = anchor * start + (1 - anchor) * found
    return chances.argmax(axis=1)


def main() -> None:
    """Write the table."""
    rows = {}
    for name in TASKS:
        task = task_named(name)
        query = models.train(SCBRIDGE, task, 0).adata["query"]
        start, types = query.obsm["scbridge_probabilities"], query.uns["scbridge"]["classes"]
        reliability = query.obs["scbridge_reliability"].to_numpy() + 0.1
        inputs = {"LSI": query.obsm["scbridge_structure"]}
        inputs["peaks"] = TfidfTransformer().fit_transform(task.peaks.X > 0).astype("f4")
        calls = {"No refitting": start.argmax(axis=1)} | {
            f"On the {kind}{', anchored' * bool(anchor)}": refitted(x, start, reliability, anchor)
            for kind, x in inputs.items()
            for anchor in (0, 0.5)
        }
        rows[name] = {k: (types[x] == task.truth)[task.known].mean() for k, x in calls.items()}
        print(name, rows[name], flush=True)
    write_table("rounds", pd.DataFrame(rows).T.map(number, digits=3).rename_axis("Task"))


if __name__ == "__main__":
    main()
