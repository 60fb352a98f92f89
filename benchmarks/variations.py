"""Harder versions of the real tasks. Each function turns a task into another."""

from collections.abc import Sequence
from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
from data import LABELS_KEY, Task, unlabelled
from features import log_normalize
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis


def _rng(seed: int = 0) -> np.random.Generator:
    return np.random.default_rng(seed)


def _with_counts(adata: ad.AnnData, counts: sparse.csr_matrix) -> ad.AnnData:
    return ad.AnnData(counts, obs=adata.obs.copy(), var=adata.var.copy())


def query_cells(task: Task, keep: np.ndarray) -> Task:
    """Keep some query cells."""
    peaks = None if task.peaks is None else task.peaks[keep].copy()
    return replace(
        task, query=task.query[keep].copy(), peaks=peaks, truth=task.truth[keep], paired=False
    )


def reference_cells(task: Task, keep: np.ndarray) -> Task:
    """Keep some reference cells."""
    return replace(task, reference=task.reference[keep].copy(), paired=False)


def at_most(task: Task, n_cells: int, seed: int = 0) -> Task:
    """Keep a random sample of a larger query."""
    if task.query.n_obs <= n_cells:
        return task
    return query_cells(task, _rng(seed).permutation(task.query.n_obs) < n_cells)


def common_type(task: Task, seed: int) -> list[str]:
    """Draw a type of the reference that is at least 5% and 30 cells of the query.

    Consecutive seeds draw different ones. The list is empty if there is none.
    """
    sizes = pd.Series(task.truth[task.known]).value_counts()
    common = sorted(sizes.index[sizes >= max(0.05 * len(task.truth), 30)])
    return [_rng().permutation(common)[seed % len(common)]] if common else []


def only_types(task: Task, types: Sequence[str]) -> Task:
    """Keep only some types in the query, as sorting does."""
    return query_cells(task, np.isin(task.truth, types))


def missing_types(task: Task, types: Sequence[str]) -> Task:
    """Remove types from the reference."""
    return reference_cells(task, ~np.isin(task.labels, types))


def only_missing_types(task: Task, types: Sequence[str]) -> Task:
    """Keep only some types in the query, and remove them from the reference."""
    return only_types(missing_types(task, types), types)


def dominated(task: Task, types: Sequence[str]) -> Task:
    """Remove types from the reference, and make them 80% of the query, as a tumour is."""
    novel = np.isin(task.truth, types)
    keep = novel | (_rng().random(len(novel)) < novel.sum() / 4 / (~novel).sum())
    return query_cells(missing_types(task, types), keep)


def reweighted(task: Task, seed: int) -> Task:
    """Keep each type's cells at a rate drawn from a Dirichlet(0.7) distribution."""
    rng, (codes, types) = _rng(seed), pd.factorize(task.truth)
    rates = rng.dirichlet(np.full(len(types), 0.7))[codes]
    rates = np.minimum(rates * max(1 / rates.max(), 100 / rates.sum()), 1)
    return query_cells(task, rng.random(len(codes)) < rates)


def bulk_reference(task: Task) -> Task:
    """Average the rows of each reference type into one profile."""
    types = pd.get_dummies(task.labels, dtype=np.float32)
    types /= types.sum()
    counts = sparse.csr_matrix(types.to_numpy().T @ task.reference.X)
    obs = pd.DataFrame({LABELS_KEY: types.columns}, index=types.columns)
    kind = "profiles" if task.reference_assay == "rna" else "cells"
    reference = ad.AnnData(counts * (1 if kind == "profiles" else 1e3), obs, task.reference.var)
    return replace(task, reference=reference, paired=False, kind=kind)


def shuffled_labels(task: Task, share: float) -> Task:
    """Permute the labels of a random share of the reference among themselves."""
    rng, reference, labels = _rng(), task.reference.copy(), task.labels
    rows = np.flatnonzero(rng.random(len(labels)) < share)
    labels[rows] = labels[rng.permutation(rows)]
    reference.obs[LABELS_KEY] = labels
    return replace(task, reference=reference)


def shuffled_genes(task: Task) -> Task:
    """Permute the query's gene names, so that no cell has a type of the reference."""
    query = task.query.copy()
    query.var_names = _rng().permutation(query.var_names)
    return replace(task, query=query, truth=np.char.add(task.truth, " (shuffled)"))


def thin(adata: ad.AnnData, kept: float | np.ndarray) -> ad.AnnData:
    """Keep a share of the counts, which may differ between cells."""
    counts = sparse.csr_matrix(adata.X, dtype=np.float32, copy=True)
    shares = np.repeat(np.broadcast_to(kept, adata.n_obs), np.diff(counts.indptr))
    counts.data[:] = _rng().binomial(counts.data.astype(int), shares)
    counts.eliminate_zeros()
    return _with_counts(adata, counts)


def thinned(task: Task, kept: float | np.ndarray) -> Task:
    """Keep a share of the query's counts."""
    peaks = None if task.peaks is None else thin(task.peaks, kept)
    return replace(task, query=thin(task.query, kept), peaks=peaks)


def panel(task: Task, n_genes: int) -> Task:
    """Cut the query to genes drawn from the 1,000 most variable of those that it shares."""
    shared = task.query.var_names.intersection(task.reference.var_names)
    values = log_normalize(task.reference[:, shared].X)
    variable = shared[np.argsort(-mean_variance_axis(values, axis=0)[1])[:1_000]]
    return replace(task, query=task.query[:, _rng().permutation(variable)[:n_genes]].copy())


def six_samples(task: Task) -> Task:
    """Deal the query into six samples of unequal composition, one of them of a single type.

    Each sample captures each feature at a log-normal rate of its own.
    """
    rng, (codes, types) = _rng(), pd.factorize(task.truth)
    chances = rng.dirichlet(np.ones(5), len(types))
    samples = (rng.random(len(codes))[:, None] > chances.cumsum(axis=1)[codes, :-1]).sum(axis=1)
    samples[np.isin(task.truth, common_type(task, 0)) & (rng.random(len(codes)) < 0.5)] = 5

    def shifted(adata: ad.AnnData) -> ad.AnnData:
        counts = sparse.coo_matrix(adata.X, dtype=np.float32, copy=True)
        rates = rng.lognormal(0, 0.5, (6, adata.n_vars))[samples[counts.row], counts.col]
        counts.data = np.floor(counts.data * rates + rng.random(counts.nnz)).astype(np.float32)
        return _with_counts(adata, counts.tocsr())

    query, peaks = shifted(task.query), None if task.peaks is None else shifted(task.peaks)
    query.obs["sample"] = samples.astype(str)
    return replace(task, query=query, peaks=peaks, setup={"batch_key": {"query": "sample"}})


def with_droplets(task: Task) -> Task:
    """Add half as many simulated empty droplets as cells, whose depths overlap the cells'."""
    rng, counts, n = _rng(), sparse.csr_matrix(task.query.X), task.query.n_obs
    pool, usual = np.asarray(counts.sum(axis=0)).ravel(), np.median(counts.sum(axis=1).A1)
    depths = usual * rng.lognormal(np.log(0.2), 0.6, (n // 2, 1))
    droplets = sparse.csr_matrix(rng.poisson(depths * pool / pool.sum()), dtype=np.float32)
    query = ad.AnnData(sparse.vstack([counts, droplets], format="csr"), var=task.query.var)
    truth = np.r_[task.truth, np.full(n // 2, "droplet")]
    return replace(task, query=query, truth=truth, scored=truth != "droplet")


def with_given_labels(task: Task, share: float) -> Task:
    """Give a random share of the known cells their true labels, and score the others."""
    given, query = (_rng().random(len(task.truth)) < share) & task.known, task.query.copy()
    query.obs["given"] = np.where(given, task.truth, "Unknown")
    return replace(task, query=query, setup={"query_labels_key": "given"}, scored=~given)


def random_subtypes(task: Task) -> Task:
    """Split each type of the reference at random into three, and half of it off as the query."""
    rng, cells = _rng(), task.reference.copy()
    labels = np.char.add(task.labels, rng.choice([" a", " b", " c"], cells.n_obs))
    cells.obs[LABELS_KEY], held_out = labels, rng.random(cells.n_obs) < 0.5
    query, assay = unlabelled(cells[held_out].copy()), task.reference_assay
    return Task(cells[~held_out].copy(), query, None, labels[held_out], assay, assay)
