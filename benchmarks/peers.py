"""Other tools for label transfer, each a function of a task and a seed."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import harmonypy
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from data import Task, data_folder
from features import (
    N_VARIABLE,
    log_normalize,
    normalize_for,
    principal_components,
    shared_counts,
    stack,
    standardize,
    variable_genes,
)
from scipy import sparse
from scipy.io import mmwrite
from scoring import Outcome
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from scbridge._matrices.values import MAX_LOGGED


def harmony(task: Task, seed: int, *, variable: bool = False) -> Outcome:
    """Take 50 PCs of the shared or variable genes, run Harmony, and let 10 neighbours vote."""
    reference, query = _normalized(task, variable=variable)
    components = principal_components(reference, query, n_components=50, seed=seed)
    sides = np.repeat(["reference", "query"], [reference.shape[0], query.shape[0]])
    corrected = harmonypy.run_harmony(
        components,
        pd.DataFrame({"side": sides}),
        "side",
        random_state=seed,
        verbose=False,
        ncores=int(os.environ.get("OMP_NUM_THREADS", 0)),
    ).Z_corr
    found = _vote(task, *np.split(np.asarray(corrected, np.float32), [reference.shape[0]]))
    return replace(found, structure=components[reference.shape[0] :])


def seurat(task: Task, seed: int) -> Outcome:
    """Run Seurat's label transfer in R. Its time leaves out starting R and reading the files."""
    matrices = dict(zip(("reference", "query"), shared_counts(task), strict=True))
    matrices |= {} if task.peaks is None else {"peaks": sparse.csr_matrix(task.peaks.X)}
    with TemporaryDirectory() as scratch:
        folder, script = Path(scratch), Path(__file__).with_name("seurat.R")
        for name, counts in matrices.items():
            mmwrite(folder / f"{name}.mtx", counts.T.astype(float))
        (folder / "labels.txt").write_text("\n".join([*task.labels, ""]), encoding="utf-8")
        command = ["Rscript", script, folder, task.assay, str(seed)]
        subprocess.run(command, check=True, capture_output=True)
        calls = pd.read_csv(folder / "calls.csv", keep_default_na=False)
    confidence = calls["confidence"].to_numpy(float)
    return Outcome(calls["label"].to_numpy(str), confidence, seconds=calls["seconds"][0])


def logistic(task: Task, seed: int, *, variable: bool = False) -> Outcome:
    """Fit a logistic regression to the reference, with each side standardised on its own."""
    (reference, reference_offset), (query, query_offset) = map(
        standardize, _normalized(task, variable=variable)
    )
    classifier = LogisticRegression(max_iter=1_000, random_state=seed)
    classifier.fit(reference.toarray() - reference_offset, task.labels)
    return _from_probabilities(
        classifier.predict_proba(query.toarray() - query_offset), classifier.classes_
    )


def neighbour_graph(points: np.ndarray) -> AnnData:
    """Give scanpy's graph of each cell's 15 exact neighbours."""
    cells = AnnData(points)
    sc.pp.neighbors(cells, use_rep="X", transformer="sklearn")
    return cells


def leiden(graph: AnnData, seed: int, resolution: float = 1) -> np.ndarray:
    """Give scanpy's Leiden clusters of a `neighbour_graph`."""
    sc.tl.leiden(graph, resolution, flavor="igraph", n_iterations=2, random_state=seed)
    return graph.obs["leiden"].to_numpy(int)


def by_cluster(task: Task, seed: int, *, ulm: bool) -> Outcome:
    """Score each type's markers, by scanpy or by decoupler, and name each Leiden cluster."""
    query, listed = task.query, task.reference.to_df()
    values = sparse.csr_matrix(query.X)
    is_logged = values.max() < MAX_LOGGED and (values.data % 1).any()
    cells = AnnData(values if is_logged else log_normalize(values), var=query.var[[]])
    if ulm:
        import decoupler  # Here, as in `scanvi`.

        net = listed.stack().rename_axis(["source", "target"]).rename("weight").reset_index()
        decoupler.mt.ulm(cells, net[net["weight"] > 0], tmin=1, empty=False)
        scores = cells.obsm["score_ulm"]
    else:
        for name, row in listed.iterrows():
            if genes := list(row.index[row > 0].intersection(cells.var_names)):
                sc.tl.score_genes(cells, genes, score_name=name, random_state=seed)
        scores = cells.obs
    clusters = leiden(neighbour_graph(_own_components(task, cells, seed)), seed)
    calls = scores.groupby(clusters).mean().idxmax(axis=1)
    return Outcome(calls[clusters].to_numpy(str), np.ones(len(clusters)))


def _own_components(task: Task, cells: AnnData, seed: int) -> np.ndarray:
    """Give the LSI of a query's peaks without its first component, or else 30 PCs."""
    n = min(30, cells.n_obs - 2)
    if task.peaks is not None:
        weighted = TfidfTransformer(norm="l1").fit_transform(task.peaks.X) * 1e4
        return TruncatedSVD(n + 1, random_state=seed).fit_transform(weighted.log1p())[:, 1:]
    variable = cells.X[:, variable_genes(cells.X, cells.X)].toarray()
    return PCA(n, random_state=seed).fit_transform(sc.pp.scale(variable, max_value=10))


def celltypist(task: Task, seed: int) -> Outcome:
    """Train CellTypist on the variable genes, and annotate with its best match."""
    import celltypist  # Here, as in `scanvi`.

    reference, query = (AnnData(values) for values in _normalized(task, variable=False))
    genes = variable_genes(reference.X, query.X)
    model = celltypist.train(
        reference.X[:, genes].toarray(),
        task.labels,
        reference.var_names[genes],
        check_expression=False,
        use_SGD=True,  # its other solver passes a keyword that scikit-learn 1.8 has dropped
        random_state=seed,
    )
    probabilities = celltypist.annotate(query, model).probability_matrix
    return _from_probabilities(probabilities.to_numpy(), probabilities.columns.to_numpy(str))


def singler(task: Task, seed: int) -> Outcome:
    """Annotate with SingleR, with markers by Cohen's d. It gives no probability."""
    from singler import annotate_single  # Here, as in `scanvi`.

    reference, query = _normalized(task, variable=False)
    genes = [str(column) for column in range(query.shape[1])]
    found = annotate_single(
        query.sorted_indices().T,
        reference.sorted_indices().T,
        list(task.labels),
        test_features=genes,
        ref_features=genes,
        train_args={"marker_method": "cohens_d"},
    )
    return Outcome(np.array(found.column("best"), dtype=str), np.ones(query.shape[0]))


def scanvi(task: Task, seed: int) -> Outcome:
    """Train scVI and then scANVI on variable genes, as scvi-tools' integration tutorial does."""
    import scvi  # Here, so that the other peers' memory can be measured without it.

    scvi.settings.seed = seed
    adata = stack(*shared_counts(task))
    adata.obs["label"] = np.concatenate([task.labels, np.full(task.query.n_obs, "Unknown")])
    if adata.n_vars > N_VARIABLE:
        sc.pp.highly_variable_genes(
            adata, flavor="seurat_v3", n_top_genes=N_VARIABLE, batch_key="side", subset=True
        )
    options = {"accelerator": "cpu", "enable_progress_bar": False}
    scvi.model.SCVI.setup_anndata(adata, batch_key="side")
    unsupervised = scvi.model.SCVI(adata, n_layers=2, n_latent=30, gene_likelihood="nb")
    unsupervised.train(**options)
    model = scvi.model.SCANVI.from_scvi_model(unsupervised, "Unknown", labels_key="label")
    model.train(max_epochs=20, n_samples_per_label=100, **options)

    n_reference = task.reference.n_obs
    probabilities = model.predict(soft=True).iloc[n_reference:]
    return _from_probabilities(
        probabilities.to_numpy(),
        probabilities.columns.to_numpy(),
        *np.split(model.get_latent_representation(), [n_reference]),
    )


def glue(task: Task, seed: int) -> Outcome:
    """Embed RNA and peaks with GLUE, in its own environment, and let 10 neighbours vote."""
    python = os.environ.get("SCBRIDGE_GLUE_PYTHON")
    if not python:
        raise RuntimeError(
            "Set SCBRIDGE_GLUE_PYTHON to the interpreter of an environment made from "
            "benchmarks/glue-requirements.txt."
        )
    genes = data_folder() / "formats" / "genes" / f"{task.genome}.tsv.gz"
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        task.reference.write_h5ad(folder / "rna.h5ad")
        task.peaks.write_h5ad(folder / "peaks.h5ad")
        script = Path(__file__).with_name("glue.py")
        subprocess.run([python, script, folder, genes, f"--seed={seed}"], check=True)
        return _vote(task, np.load(folder / "rna.npy"), np.load(folder / "peaks.npy"))


def _normalized(task: Task, *, variable: bool) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    reference, query = (normalize_for(task.assay, counts) for counts in shared_counts(task))
    if variable:
        genes = variable_genes(reference, query)
        return reference[:, genes], query[:, genes]
    return reference, query


def _vote(task: Task, reference: np.ndarray, query: np.ndarray) -> Outcome:
    classifier = KNeighborsClassifier(10).fit(reference, task.labels)
    probabilities = classifier.predict_proba(query)
    return _from_probabilities(probabilities, classifier.classes_, reference, query)


def _from_probabilities(
    probabilities: np.ndarray,
    classes: np.ndarray,
    reference: np.ndarray | None = None,
    query: np.ndarray | None = None,
) -> Outcome:
    return Outcome(
        labels=classes[probabilities.argmax(axis=1)],
        confidence=probabilities.max(axis=1),
        reference_embedding=reference,
        query_embedding=query,
    )
