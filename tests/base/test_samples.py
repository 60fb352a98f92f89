"""`predict` takes any cells of the fitted sample, and refuses those of another."""

import numpy as np
import pytest
from anndata import concat
from scipy import sparse

from scbridge import SCBRIDGE
from scbridge.base import _scoring
from tests.helpers import GOOD, TYPES, changed, fit, refused, results, reuse


def another_sample():
    return refused("are of another sample", "load_query_data")


def shifted(adata):
    """Give the same cells, under the same names, as another protocol would have counted them."""
    rng, adata = np.random.default_rng(0), adata.copy()
    counts = rng.poisson(adata.X.toarray() * rng.lognormal(0, 0.7, adata.n_vars))
    adata.X = sparse.csr_matrix(counts, dtype=np.float32)
    return adata


@pytest.fixture(scope="module")
def cells(tissue):
    return tissue["rna"][300:].copy()


@pytest.fixture(scope="module")
def model(sample, cells):
    return fit(SCBRIDGE, changed(sample(), atac=None, peaks=None, rna2=cells[:160].copy()))


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.mark.parametrize("rows", [slice(160), slice(160, None)], ids=["fitted", "held back"])
def test_subsets_and_sorted_subsets_of_the_sample(folder, cells, rows):
    model, cells = SCBRIDGE.load(folder), cells[rows]
    types = cells.obs["cell_type"].to_numpy()
    assert np.mean((labels := model.predict(cells)) == types) > GOOD
    for part in [[0], [3, 5], *(types == name for name in TYPES)]:
        assert list(model.predict(cells[part])) == list(labels[part])


def test_held_back_atac_cells(trained, other_sample):
    atac = other_sample["atac"]
    types = atac.obs["cell_type"].to_numpy()
    assert np.mean((labels := trained.predict(other_sample)) == types) > GOOD
    for name in TYPES:
        found = trained.predict(changed(other_sample, atac=atac[types == name]))
        assert list(found) == list(labels[types == name])


def test_another_sample_is_refused_whatever_its_cells_are_called(model, cells):
    for other in (shifted(cells[160:]), shifted(cells[:160])):
        for call in (model.predict, model.get_latent_representation):
            with another_sample():
                call(other)
    reused = reuse(SCBRIDGE, other, model)
    assert np.mean(reused.predict() == other.obs["cell_type"].to_numpy()) > GOOD


def test_another_sample_is_refused_as_a_loaded_model_s_data(model, folder, cells):
    other = shifted(cells[160:])
    loaded = SCBRIDGE.load(folder, changed(model.adata, rna=None, rna2=other))
    for call in (loaded.predict, loaded.relabel, lambda: loaded.predict(other[:50])):
        with another_sample():
            call()
    with another_sample():
        loaded.predict(indices=range(50))
    assert results(loaded, "rna2").columns.empty


def test_the_model_s_own_cells_are_never_another_sample(model, cells, monkeypatch):
    """A few rare cells, or cells that have lost genes, can look like one."""
    monkeypatch.setattr(_scoring, "is_other_sample", lambda residuals: len(residuals) < 20)
    expected = list(results(model, "rna2")["label"][:10])
    assert list(model.predict(indices=range(10))) == expected
    assert list(model.predict(cells[:10, 20:])) == expected
    with another_sample():
        model.predict(cells[-10:])


def test_a_batch_that_was_not_fitted(mdata):
    mdata["atac"].obs["sample"] = ["a", "b"] * 120
    model = fit(SCBRIDGE, mdata, batch_key={"atac": "sample"})
    mdata["atac"].obs["sample"] = ["a", "c"] * 120
    with refused("not fitted to the batches 'c'", "load_query_data"):
        model.predict(mdata)


def test_another_sample_is_refused_among_the_model_s_own_cells(model, cells):
    with another_sample():
        model.predict(concat([cells[:160], shifted(cells[160:])]))
