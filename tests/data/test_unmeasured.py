"""Zeros that a join filled in, for genes or for a whole layer, are not measurements."""

import anndata
import numpy as np
import pytest
from scipy import sparse

from scbridge import SCBRIDGE, Reference
from scbridge._formats.bundle import bundle
from scbridge._matrices.matrix import find_matrix
from tests.helpers import GOOD, accuracy, changed, emptied, fit, layout_of, log_normalized, refused

LACKING = np.random.default_rng(0).random(1000) < 0.3


def joined(**parts):
    return anndata.concat(parts, join="outer", label="sample")


def padded(cells):
    return joined(first=cells[::2], second=cells[1::2, ~LACKING])


def query_genes(reference, query, **keywords):
    layout = layout_of(bundle({"rna": reference, "query": query}), assay="rna", **keywords)
    return layout.queries[0].gene_map.features


def share_kept(cells, genes, among):
    """Give the share of the reads of some genes that is in the kept `genes`."""
    reads = np.asarray(cells.X.sum(axis=0)).ravel() * among
    return reads[cells.var_names.isin(genes)].sum() / reads.sum()


@pytest.mark.parametrize("told", ["batch_key", "a column", "the order of the rows"])
def test_genes_that_one_sample_lacks_are_left_out(mdata, other_rna, log, told):
    query = padded(other_rna)
    if told == "a column":
        query = query[np.random.default_rng(0).permutation(len(query))].copy()
    elif told != "batch_key":
        del query.obs["sample"]
    keywords = {"batch_key": "sample"} if told == "batch_key" else {}
    genes = query_genes(mdata["rna"], query, **keywords)
    assert share_kept(other_rna, genes, LACKING) < 0.05
    assert share_kept(other_rna, genes, ~LACKING) > 0.98
    assert ("batches 'second'" if keywords else "Cells such as") in log()


def test_a_joined_reference_and_a_joined_query_give_right_labels(mdata, other_rna):
    mdata = bundle({"rna": padded(mdata["rna"]), "query": padded(other_rna)})
    before = mdata["query"].X.copy()
    model = fit(SCBRIDGE, mdata, batch_key="sample")
    assert accuracy(model, "query") > GOOD
    assert list(model.predict(mdata["query"][-60:])) == list(model.predict()[-60:])
    assert (before != mdata["query"].X).nnz == 0


def test_each_study_of_a_reference_lacks_its_own_genes(tissue):
    rna, other = tissue["rna"], np.roll(LACKING, 1)
    cells = joined(a=rna[::3], b=rna[1::3, ~LACKING], c=rna[2::3, ~other])
    genes = Reference.fit(cells, batch_key="sample").genes
    for lacking in (LACKING, other, LACKING & other):
        assert share_kept(rna, genes, lacking) < 0.05
    assert share_kept(rna, genes, ~LACKING & ~other) > 0.98


@pytest.mark.parametrize("also_lacks_genes", [False, True])
def test_a_sorted_batch_costs_no_marker(tissue, also_lacks_genes):
    rna, types = tissue["rna"].copy(), tissue["rna"].obs["cell_type"]
    largest, second = types.value_counts().index[:2]
    markers, counts = np.flatnonzero(~LACKING)[:20], rna.X.toarray()
    counts[:, markers] = 5 * (types == second).to_numpy()[:, None]
    rna.X = sparse.csr_matrix(counts)
    is_sorted = (types == largest).to_numpy() & (np.arange(len(rna)) % 2 == 0)
    cells = joined(whole=rna[~is_sorted], sorted=rna[is_sorted, ~(LACKING & also_lacks_genes)])
    genes = Reference.fit(cells, batch_key="sample").genes
    assert set(rna.var_names[markers]) <= set(genes)
    assert (len(genes) < 1000) == also_lacks_genes


@pytest.mark.parametrize("batches", ["cell_type", "one type", None])
def test_types_whose_markers_are_wholly_silent_in_the_others(batches):
    rng, types = np.random.default_rng(0), np.repeat(range(4), 100)
    rates = np.hstack([np.ones((4, 400)), np.repeat(3 * np.eye(4), 50, axis=1)])
    cells = anndata.AnnData(sparse.csr_matrix(rng.poisson(rates[types])))
    cells.var_names = [f"Gene{i}" for i in range(600)]
    cells.obs["cell_type"], cells.obs["one type"] = types, types == 0
    assert len(Reference.fit(cells, assay="rna", batch_key=batches).genes) == 600


def test_real_types_are_not_taken_for_a_join(real_data):
    for name in ("pancreas_human_mouse/query", "merfish_hypothalamus/reference"):
        cells = anndata.read_h5ad(real_data / f"{name}.h5ad")
        assert len(Reference.fit(cells, batch_key="cell_type").genes) == cells.n_vars


def test_an_antibody_that_one_sample_lacks(proteins):
    adt = anndata.AnnData(sparse.csr_matrix(proteins["adt"].X), var=proteins["adt"].var)
    mdata = changed(proteins, adt=joined(first=adt[::2], second=adt[1::2, 1:]))
    features = layout_of(mdata, assay="protein").queries[0].gene_map.features
    assert set(adt.var_names) - set(features) == {"CD1"}


def test_a_panel_joined_to_whole_cells_is_refused(mdata, other_rna):
    query = joined(first=other_rna[::2], second=other_rna[1::2, :200])
    with refused("batches 'second'", "X of modality 'query'", "modalities of their own"):
        query_genes(mdata["rna"], query, batch_key="sample")


@pytest.fixture
def half_a_layer(other_rna):
    first, second = other_rna[:200].copy(), other_rna[200:].copy()
    first.layers["counts"] = first.X
    first.X, second.X = log_normalized(first.X), log_normalized(second.X)
    return joined(first=first, second=second)


@pytest.mark.parametrize("dense", [False, True])
def test_a_layer_that_one_sample_lacks(half_a_layer, dense):
    if dense:
        half_a_layer.layers["counts"] = half_a_layer.layers["counts"].toarray()
    assert find_matrix(half_a_layer, "query", "rna").location == "X"
    with refused("layers/counts of modality 'query' is empty for some cells that X has"):
        find_matrix(half_a_layer, "query", "rna", "counts")
    half_a_layer.X = half_a_layer.X.toarray() - 1
    with refused("layers/counts of modality 'query' is empty"):
        find_matrix(half_a_layer, "query", "rna")


def test_counts_joined_to_logs_are_refused(half_a_layer):
    half_a_layer.X = sparse.vstack(
        [half_a_layer.layers["counts"][:200], half_a_layer.X[200:]], "csr"
    )
    with refused("X of modality 'query' has counts in some cells and log-normalised values"):
        find_matrix(half_a_layer, "query", "rna")


@pytest.mark.parametrize("shift", [0, 1], ids=["logged", "scaled"])
def test_cells_that_are_empty_everywhere_do_not_hide_the_counts(other_rna, shift):
    other_rna.layers["counts"] = counts = emptied(other_rna.X, rows=range(30))
    other_rna.X = log_normalized(counts).toarray() - shift
    assert find_matrix(other_rna, "query", "rna").location == "layers/counts"
