"""How well imputation recovers real counts that were hidden from it.

Run with ``SCBRIDGE_DATA`` set; writes ``results/imputation.csv``. There are two experiments:

- masked: a tenth of the nonzero entries are set to zero, and only those are scored.
- thinned: each molecule is held out with probability one half, and every entry is scored against
  the held-out half. Unlike masking, this charges for filling zeros that should stay low.

Scores are on log1p(counts per 10,000), over 2,000 variable genes chosen after hiding.
"""

import os
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from scbridge._files import staged_file
from scbridge.pp._impute import impute_counts

DATA_SETS = ("pancreas_human_mouse", "citeseq_pbmc3k")
SEEDS = (0, 1, 2)
N_GENES = 2000
N_CLUSTERS = 13


def log_normalize(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return log1p(counts per 10,000)."""
    return np.log1p(counts * 1e4 / totals[:, None])


def row_sums(counts: sparse.csr_matrix) -> np.ndarray:
    """Return each cell's total."""
    return counts @ np.ones(counts.shape[1])


def hide(counts: sparse.csr_matrix, experiment: str, seed: int) -> sparse.csr_matrix:
    """Return the counts that the methods get to see."""
    rng = np.random.default_rng(seed)
    seen = counts.copy()
    if experiment == "masked":
        seen.data[rng.random(seen.nnz) < 0.1] = 0
    else:
        seen.data[:] = rng.binomial(seen.data.astype(int), 0.5)
    seen.eliminate_zeros()
    return seen


def variable_genes(counts: sparse.csr_matrix) -> np.ndarray:
    """Return a mask of the most dispersed genes."""
    adata = ad.AnnData(counts.copy())
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=N_GENES)
    return adata.var["highly_variable"].to_numpy()


def baselines(seen: np.ndarray, totals: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Fill zeros with nothing, or with a mean over the cell's k-means cluster."""
    values = log_normalize(seen, totals)
    scores = PCA(30, random_state=seed).fit_transform(values)
    clusters = KMeans(N_CLUSTERS, n_init=3, random_state=seed).fit_predict(scores)
    member = np.eye(N_CLUSTERS)[clusters].T
    sums = member @ values
    mean = sums / member.sum(axis=1, keepdims=True)
    nonzero_mean = sums / np.maximum(member @ (seen > 0), 1)
    return {
        "leave zero": values,
        "cluster mean": np.where(seen > 0, values, mean[clusters]),
        "cluster mean of nonzeros": np.where(seen > 0, values, nonzero_mean[clusters]),
    }


def measure(counts: sparse.csr_matrix, experiment: str, seed: int) -> list[dict]:
    """Score every method on one hiding of the counts."""
    visible = hide(counts, experiment, seed)
    genes, totals = variable_genes(visible), row_sums(visible)
    seen, whole = visible[:, genes].toarray(), counts[:, genes].toarray()
    if experiment == "masked":
        truth, scored = log_normalize(whole, totals), whole != seen
    else:
        truth = log_normalize(whole - seen, row_sums(counts) - totals)
        scored = np.ones(seen.shape, bool)

    estimates = baselines(seen, totals, seed)
    start = time.process_time()
    imputed = impute_counts(visible[:, genes], totals=totals, n_jobs=1, seed=seed)
    seconds = time.process_time() - start
    estimates["scImpute"] = log_normalize(imputed.toarray(), totals)

    rows = []
    for method, estimate in estimates.items():
        found, wanted = estimate[scored], truth[scored]
        rows.append(
            {
                "method": method,
                "rmse": np.sqrt(np.mean((found - wanted) ** 2)),
                "bias": np.mean(found - wanted),
                "pearson": np.corrcoef(found, wanted)[0, 1] if found.any() else np.nan,
                "zeros_filled": np.mean(found[seen[scored] == 0] > 1e-9),
                "cpu_seconds": seconds if method == "scImpute" else np.nan,
            }
        )
    return rows


def main() -> None:
    """Write the mean over seeds for each data set, experiment and method."""
    if not os.environ.get("SCBRIDGE_DATA"):
        raise SystemExit("Set SCBRIDGE_DATA to the folder of benchmark data sets.")
    rows = []
    for name in DATA_SETS:
        reference = ad.read_h5ad(Path(os.environ["SCBRIDGE_DATA"], name, "reference.h5ad"))
        counts = sparse.csr_matrix(reference.X, dtype=np.float32)
        impute_counts(counts[:50], n_clusters=1)  # Compile before timing.
        for experiment in ("masked", "thinned"):
            keys = {"data_set": name, "cells": counts.shape[0], "experiment": experiment}
            rows += [keys | row for seed in SEEDS for row in measure(counts, experiment, seed)]
    table = pd.DataFrame(rows).groupby([*keys, "method"], sort=False).mean().round(3)
    with staged_file(Path(__file__).parent / "results" / "imputation.csv") as path:
        table.to_csv(path)
    print(table.to_string())


if __name__ == "__main__":
    main()
