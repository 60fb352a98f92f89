"""Whole queries that differ from the reference in their mix of types, or hold a new state."""

import numpy as np
import pytest
from anndata import AnnData
from scipy import sparse

from scbridge import SCBRIDGE
from scbridge._formats.bundle import bundle
from tests.helpers import GOOD, TYPES, accuracy, changed, fit, refused, results


def with_query(mdata, cells):
    return changed(mdata, atac=None, peaks=None, rna2=cells.copy())


@pytest.mark.parametrize("kept", [TYPES[:1], TYPES[1:2], TYPES[1:3]], ids=" and ".join)
def test_a_sorted_query_keeps_its_types(mdata, other_rna, kept):
    model = fit(SCBRIDGE, with_query(mdata, other_rna[other_rna.obs["cell_type"].isin(kept)]))
    assert accuracy(model, "rna2") > GOOD


def test_a_query_of_a_few_cells_is_not_confident(mdata):
    few = changed(mdata, **{name: mdata[name][:20].copy() for name in ("atac", "peaks")})
    assert (results(fit(SCBRIDGE, few))["status"] != "confident").all()
    diagnostics = few.uns["scbridge"]["diagnostics"]["atac"]
    assert diagnostics["grade"] == "caution"
    assert "too few cells" in diagnostics["verdict"]


def two_states(mdata, cells, n_genes, extra):
    """Raise some genes in half of the largest type. Give the data, and those cells' rows."""
    rows, counts = np.flatnonzero(cells.obs["cell_type"] == "Type 2")[::2], cells.X.toarray()
    counts[rows, :n_genes] += np.random.default_rng(0).poisson(extra, (len(rows), n_genes))
    cells.X = sparse.csr_matrix(counts)
    return with_query(mdata, cells), rows


def test_a_type_in_one_state_is_not_split(mdata, other_rna):
    model = fit(SCBRIDGE, with_query(mdata, other_rna))
    assert model.adata.uns["scbridge"]["diagnostics"]["rna2"]["split_types"].empty


def test_a_new_state_of_a_type_is_not_confident(mdata, other_rna):
    mdata, rows = two_states(mdata, other_rna, 40, 3)
    confident = (results(fit(SCBRIDGE, mdata), "rna2")["status"] == "confident").to_numpy()
    assert confident[rows].mean() < 0.2
    assert np.delete(confident, rows).mean() > 0.8


def test_a_state_below_the_cut_of_novelty_is_reported_as_a_split(mdata, other_rna):
    mdata, rows = two_states(mdata, other_rna, 12, 5)
    fit(SCBRIDGE, mdata).relabel(max_novelty=1)
    diagnostics = mdata.uns["scbridge"]["diagnostics"]["rna2"]
    (split,) = diagnostics["split_types"].itertuples()
    assert (split.cell_type, split.cells) == ("Type 2", pytest.approx(len(rows), abs=3))
    assert set(split.raised.split(", ")) <= set(mdata["rna2"].var_names[:12])
    assert "called 'Type 2' fall into clearly separate groups" in diagnostics["verdict"]
    assert diagnostics["grade"] == "caution"


@pytest.mark.parametrize("modality", ["rna2", "atac"])
def test_a_few_arbitrary_genes_give_few_confident_mistakes(mdata, other_rna, modality):
    cells = (other_rna if modality == "rna2" else mdata["atac"])[:, :40].copy()
    model = fit(SCBRIDGE, changed(mdata, **{"atac": None, "peaks": None, modality: cells}))
    table = results(model, modality)
    wrong = table["label"].astype(str) != cells.obs["cell_type"].astype(str)
    assert np.mean(wrong & (table["status"] == "confident")) < 0.1


def test_genes_that_do_not_vary_are_refused(mdata, other_rna):
    silent = mdata["rna"].X.toarray()
    silent[:, :100] = 0
    mdata["rna"].X = sparse.csr_matrix(silent)
    with refused("Only 0 genes vary both in modality 'rna2'"):
        fit(SCBRIDGE, with_query(mdata, other_rna[:, :100]))


def test_more_types_than_clusters_can_be_confident():
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(0, 2, (120, 600)) * (rng.random((120, 600)) < 0.1))

    def cells(each):
        types = np.repeat(np.arange(120), each)
        adata = AnnData(sparse.csr_matrix(rng.poisson(rates[types]), dtype="f4"))
        adata.obs["cell_type"] = [f"Type {k}" for k in types]
        adata.var_names = "Gene" + adata.var_names
        adata.obs_names = f"{each}_" + adata.obs_names
        return adata

    model = fit(SCBRIDGE, bundle({"rna": cells(8), "rna2": cells(6)}))
    assert accuracy(model, "rna2") > GOOD
    assert np.mean(results(model, "rna2")["status"] == "confident") > 0.5
