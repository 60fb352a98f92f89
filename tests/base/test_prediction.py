"""Reading from a trained model."""

import numpy as np
import pandas as pd
import pytest

from scbridge._data import streaming
from scbridge.base import _expression
from tests.helpers import (
    GOOD,
    TYPES,
    changed,
    embedding,
    emptied,
    fit,
    key_of,
    log_normalized,
    probabilities,
    refused,
    results,
)

both_recipes = pytest.mark.parametrize("recipe", ["default", "paper"])


def assert_predicts(model, data, rows=slice(None)):
    np.testing.assert_allclose(
        model.predict(data, soft=True), probabilities(model)[rows], atol=1e-4
    )
    found = model.get_latent_representation(data)
    np.testing.assert_allclose(found, embedding(model)[rows], rtol=1e-3, atol=1e-3)
    assert list(model.predict(data)) == list(results(model)["label"].iloc[rows])


def test_predictions_are_the_written_results(trained):
    assert_predicts(trained, None)
    soft = trained.predict(soft=True)
    assert soft.index.equals(trained.adata["atac"].obs_names)
    assert list(soft.idxmax(axis=1)) == list(results(trained)["best_match"])


@both_recipes
def test_a_cell_does_not_depend_on_its_companions(cls, recipe, fitted, mdata, monkeypatch):
    model = fitted(cls, recipe)
    one_type = np.flatnonzero(mdata["atac"].obs["cell_type"] == "Type 4")
    for rows in ([7], one_type):
        assert_predicts(model, changed(mdata, rna=None, atac=mdata["atac"][rows]), rows)
    monkeypatch.setattr(streaming, "CHUNK_CELLS", 77)
    assert_predicts(model, mdata)


def test_large_results_stay_on_disk(mdata, trained, monkeypatch):
    expected = trained.get_latent_representation()
    monkeypatch.setattr(streaming, "CHUNK_CELLS", 50)
    monkeypatch.setattr(streaming, "_IN_MEMORY", 2_000)
    found = trained.get_latent_representation()
    assert isinstance(found.base, np.memmap)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    assert_predicts(trained, mdata)


def test_a_subset_or_reordered_mudata(trained):
    rows = np.random.default_rng(0).permutation(240)[:100]
    subset = trained.adata[trained.adata["atac"].obs_names[rows]]
    assert_predicts(trained, subset, rows)
    assert list(results(trained, mdata=subset)["label"]) == list(trained.predict(subset))


def test_data_filtered_in_place_after_training(cls, trained, saved):
    model = cls.load(saved, trained.adata.copy())
    model.adata.mod["atac"] = model.adata["atac"][::-2].copy()
    model.relabel()
    pd.testing.assert_series_equal(
        results(model)["best_match"], results(trained)["best_match"][::-2]
    )
    np.testing.assert_allclose(embedding(model), embedding(trained)[::-2], rtol=1e-3, atol=1e-3)


def test_other_data_can_be_assigned(cls, trained, saved, mdata):
    model = cls.load(saved, mdata)
    model.adata = changed(mdata, atac=mdata["atac"][:50].copy())
    assert model.summary_stats.n_cells_query_atac == 50
    assert list(model.predict()) == list(results(trained)["label"][:50])
    with refused("'atac' lacks 900 of the 1,000 genes"):
        model.adata = changed(mdata, atac=mdata["atac"][:, :100].copy())


def test_features_are_matched_by_name(trained, mdata):
    flipped = {name: mdata[name][:, ::-1].copy() for name in ("atac", "peaks")}
    assert_predicts(trained, changed(mdata, **flipped))


@both_recipes
def test_missing_genes(cls, recipe, fitted, mdata):
    model = fitted(cls, recipe)
    found = model.predict(changed(mdata, atac=mdata["atac"][:, 50:]), soft=True)
    assert np.mean(found.idxmax(axis=1) == results(model)["best_match"].astype(str)) > 0.85
    with refused("'atac' lacks 400 of the 1,000 genes", "'Gene1'", "load_query_data"):
        model.predict(changed(mdata, atac=mdata["atac"][:, 400:]))


def test_data_that_the_adapter_does_not_fit(trained, mdata):
    with refused("from a modality 'peaks', which this data lacks", "load_query_data"):
        trained.predict(mdata["atac"])
    with refused("'peaks' lacks 1,500 of the peaks", "load_query_data"):
        trained.predict(changed(mdata, peaks=mdata["peaks"][:, ::2]))
    with refused("set up with a modality 'atac'", "'rna', 'peaks'", "load_query_data"):
        trained.predict(changed(mdata, atac=None))
    with refused("Expected a MuData or an AnnData, not a ndarray"):
        trained.predict(np.ones((3, 1000)))
    mdata["atac"].layers["kept"], mdata["atac"].X = (
        mdata["atac"].X,
        log_normalized(mdata["atac"].X),
    )
    with refused("set up with counts, but X of modality 'atac' holds log-normalised"):
        trained.predict(mdata)
    mdata["atac"].layers["counts"] = mdata["atac"].layers["kept"]
    assert_predicts(trained, mdata)


def test_predicting_changes_nothing(cls, mdata, other_rna):
    model = fit(cls, changed(mdata, atac=other_rna[:120].copy(), peaks=None), assay="rna")
    view, adata = other_rna[120:], other_rna[120:].copy()
    wrapped = changed(mdata, atac=adata, peaks=None)
    for data in (view, adata, wrapped):
        assert np.mean(model.predict(data) == adata.obs["cell_type"].to_numpy()) > GOOD
    assert view.is_view
    assert not any([wrapped.uns, adata.uns, adata.obsm, adata.layers.keys() - {None}])
    pd.testing.assert_frame_equal(adata.obs, view.obs.copy())
    pd.testing.assert_frame_equal(adata.var, other_rna.var)
    assert (adata.X != view.X).nnz == 0


def test_rank_markers(trained):
    table = trained.rank_markers(3)
    assert table["cell_type"].value_counts().to_dict() == dict.fromkeys(TYPES, 3)
    assert table.groupby("cell_type")["score"].is_monotonic_decreasing.all()
    for name in ("rna", "atac"):
        adata = trained.adata[name]
        values = pd.DataFrame(log_normalized(adata.X).toarray(), adata.obs_names, adata.var_names)
        for row in table.itertuples():
            inside = adata.obs["cell_type"] == row.cell_type
            assert values.loc[inside, row.gene].mean() > values.loc[~inside, row.gene].mean()
    with refused("`n_genes` is 0"):
        trained.rank_markers(0)


def test_impute_expression(cls, trained, saved, mdata):
    mdata["atac"].X = emptied(mdata["atac"].X, rows=[0])
    model, rna = cls.load(saved, mdata), log_normalized(mdata["rna"].X).toarray()
    profiles = model.impute_expression(n_neighbors=10)
    assert profiles.index.equals(mdata["atac"].obs_names)
    assert profiles.columns.equals(mdata["rna"].var_names)
    assert list(profiles.isna().all(axis=1)) == list(model.predict() == "Unknown")
    assert profiles.iloc[0].isna().all()

    means = pd.DataFrame(rna).groupby(mdata["rna"].obs["cell_type"].to_numpy()).mean()
    known = profiles.dropna()
    nearest = np.linalg.norm(known.to_numpy()[:, None] - means.to_numpy(), axis=2).argmin(axis=1)
    assert np.mean(means.index[nearest] == mdata["atac"].obs["cell_type"][known.index]) > GOOD
    everyone = model.impute_expression("Gene7", n_neighbors=1000).dropna()
    np.testing.assert_allclose(everyone["Gene7"], rna[:, 6].mean(), rtol=1e-4)


def test_impute_expression_gives_genes_that_the_query_lacks(cls, mdata):
    model = fit(cls, changed(mdata, atac=mdata["atac"][:, 10:].copy()))
    assert "Gene2" not in model.adata.uns[key_of(model)]["features"]
    found = model.impute_expression(["Gene9", "Gene2"], n_neighbors=300).dropna()
    expected = log_normalized(mdata["rna"].X).toarray()[:, [8, 1]].mean(axis=0)
    np.testing.assert_allclose(found.iloc[0], expected, rtol=1e-4)


def test_impute_expression_refuses(cls, trained, saved, mdata, monkeypatch):
    with refused("no genes 'CD4'", "'Gene1'"):
        trained.impute_expression(["Gene1", "CD4"])
    with refused("`n_neighbors` is 0"):
        trained.impute_expression(n_neighbors=0)
    with refused("needs the reference's counts"):
        cls.load(saved, changed(mdata, rna=None)).impute_expression()
    monkeypatch.setattr(_expression, "_MAX_VALUES", 1000)
    with refused("240 cells × 1,000 genes", "`genes`"):
        trained.impute_expression()
