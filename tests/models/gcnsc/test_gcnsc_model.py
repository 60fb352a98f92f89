import numpy as np
import pytest
import torch

from scbridge import GCNSC, InputError, metrics
from scbridge._formats.bundle import bundle
from scbridge._mapping import mapped
from scbridge.datasets import simulate
from scbridge.models.gcnsc import DefaultRecipe, _default, _paper

QUIET = {"accelerator": "cpu", "enable_progress_bar": False}


@pytest.fixture(scope="module")
def tissue():
    return simulate(
        n_reference=600, n_query=30, n_genes=200, n_peaks=1500, n_types=3, genes_per_cell=100
    )


def two_rna(tissue, n=300):
    rna = tissue["rna"]
    return bundle({"rna": rna[:n].copy(), "query": rna[-n:].copy()})


def trained(mdata, setup=None, train=None, **options):
    GCNSC.setup_mudata(mdata, **setup or {})
    model = GCNSC(mdata, **options)
    model.train(**QUIET, **train or {})
    return model


def accuracy(adata):
    return metrics.accuracy(adata.obs["cell_type"], adata.obs["gcnsc_best_match"])


@pytest.fixture(scope="module", params=["default", "paper"])
def model(request, tissue):
    return trained(two_rna(tissue), recipe=request.param)


def test_both_networks_learn(model):
    assert set(model.history) == {"train_loss", "anchor_loss", "label_loss"}
    assert len(model.history["train_loss"]) == {"default": 60, "paper": 100}[model.recipe]
    learners = ["anchor_loss", "label_loss"] if model.recipe == "paper" else ["anchor_loss"]
    for losses in map(model.history.get, learners):
        assert losses.iloc[-1, 0] < 0.9 * losses.iloc[0, 0]
    assert accuracy(model.adata["query"]) > 0.9
    assert all(adata.obsm["X_gcnsc"].min() >= 0 for adata in model.adata.mod.values())
    assert model.adata.uns["gcnsc"]["parameters"]["impute"] == (model.recipe == "paper")


def test_the_default_label_network_learns_what_the_linear_copy_misses(tissue, monkeypatch):
    monkeypatch.setattr(mapped, "learn", lambda x, y, _: np.zeros((x.shape[1], y.shape[1])))
    model = trained(two_rna(tissue))
    losses = model.history["label_loss"]
    assert losses.iloc[-1, 0] < 0.5 * losses.iloc[0, 0]
    assert accuracy(model.adata["query"]) > 0.9


def test_predict_repeats_the_written_results_for_any_subset(model, tmp_path):
    query = model.adata["query"]
    model.save(tmp_path)
    loaded = GCNSC.load(tmp_path)
    for rows in (np.arange(query.n_obs), [7], [250, 3, 4]):
        cells = query[rows].copy()
        np.testing.assert_array_equal(loaded.predict(cells), cells.obs["gcnsc_label"])
        np.testing.assert_allclose(
            loaded.predict(cells, soft=True), cells.obsm["gcnsc_probabilities"], atol=1e-4
        )
        np.testing.assert_allclose(
            loaded.get_latent_representation(cells), cells.obsm["X_gcnsc"], atol=1e-3
        )


def test_new_cells_are_independent_of_each_other(model):
    new = model.adata["rna"][:40].copy()
    together = model.get_latent_representation(new)
    np.testing.assert_allclose(
        model.get_latent_representation(new[[5]].copy())[0], together[5], atol=1e-3
    )
    assert np.mean(model.predict(new) == new.obs["cell_type"]) > 0.8


@pytest.mark.parametrize(
    ("options", "same_labels"),
    [({"impute": True}, True), ({"graph": False}, False), ({"nmf": False}, True)],
)
def test_each_keyword_switches_its_stage(tissue, options, same_labels):
    usual, other = (
        trained(two_rna(tissue), train={"max_epochs": 5}, **keywords).adata["query"].obsm
        for keywords in ({}, options)
    )
    assert not np.array_equal(usual["X_gcnsc"], other["X_gcnsc"])
    assert (
        np.array_equal(usual["gcnsc_probabilities"], other["gcnsc_probabilities"]) == same_labels
    )


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_given_labels_teach_the_label_network(tissue, recipe):
    mdata = two_rna(tissue)
    obs = mdata["query"].obs
    first, second = obs["cell_type"].value_counts().index[:2]
    # Most cells of one type get another's name, which no anchor would suggest.
    renamed, given = obs["cell_type"] == first, np.arange(len(obs)) % 10 > 0
    obs["given"] = np.where(renamed & given, second, "Unknown")
    trained(mdata, {"query_labels_key": "given"}, recipe=recipe)
    assert np.mean(mdata["query"].obs["gcnsc_best_match"][renamed & ~given] == second) > 0.5


def test_a_sorted_sample_is_not_spread_over_the_types(tissue):
    mdata = two_rna(tissue)
    types = mdata["query"].obs["cell_type"]
    one_type = mdata["query"][types == types.value_counts().index[1]].copy()
    model = trained(bundle({"rna": mdata["rna"], "query": one_type}))
    assert accuracy(model.adata["query"]) > 0.95


def test_several_queries_share_one_embedding():
    tissue = simulate(n_reference=800, n_query=400)
    parts = dict(two_rna(tissue, 400).mod) | {
        name: tissue[name].copy() for name in ("atac", "peaks")
    }
    mdata = trained(bundle(parts), {"query": ["atac", "query"]}).adata
    reference = mdata["rna"]
    for name in ("atac", "query"):
        nearest = (mdata[name].obsm["X_gcnsc"] @ reference.obsm["X_gcnsc"].T).argmax(axis=1)
        found = reference.obs["cell_type"].iloc[nearest]
        assert metrics.accuracy(mdata[name].obs["cell_type"], found) > 0.8


def test_a_new_sample_joins_the_existing_embedding(tissue):
    first = trained(two_rna(tissue), impute=True)
    sample = first.adata["query"].copy()
    before = sample.obsm.pop("X_gcnsc")
    GCNSC.load_query_data(sample, first).train(**QUIET)
    assert np.median((before * sample.obsm["X_gcnsc"]).sum(axis=1)) > 0.95


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_thirty_cells_train_and_repeat_exactly(tissue, recipe):
    first, second = (
        trained(two_rna(tissue, 30), train={"batch_size": 8, "max_epochs": 10}, recipe=recipe)
        .adata["query"]
        .obsm["X_gcnsc"]
        for _ in range(2)
    )
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


def test_the_stored_graph_is_bounded_and_prefers_given_labels(tissue):
    model = trained(two_rna(tissue), recipe=DefaultRecipe(max_nodes=100))
    assert len(model.module.state_dict()["graphs.0.features"]) == 100
    assert accuracy(model.adata["query"]) > 0.9
    labels = np.where(np.arange(1000) % 100 == 0, 1, -1)
    assert (labels[_default._nodes(labels, 20, seed=0)] == 1).sum() == 10


def test_two_processes_learn_what_one_does(tissue):
    one, two = (
        trained(two_rna(tissue), train={"max_epochs": 8, **options})
        for options in ({}, {"devices": 2, "strategy": "ddp_fork"})
    )
    np.testing.assert_allclose(two.history["train_loss"], one.history["train_loss"], rtol=1e-3)
    torch.testing.assert_close(two.module.state_dict(), one.module.state_dict(), atol=1e-3, rtol=0)


def test_imputation_refuses_a_reference_without_rna_counts(tissue):
    mdata = two_rna(tissue)
    GCNSC.setup_mudata(mdata, assay="protein")
    with pytest.raises(InputError, match="scImpute needs RNA counts, but modality 'rna' holds"):
        GCNSC(mdata, impute=True)
    assert GCNSC(mdata, recipe="paper").init_params_["impute"] is False


def test_paper_recipe_refuses_data_without_common_variable_genes(tissue, monkeypatch):
    lists = iter([np.arange(50), np.arange(49, 99)])
    monkeypatch.setattr(_paper, "variable_genes", lambda values: next(lists))
    with pytest.raises(InputError, match=r"too few variable genes in common \(1\)"):
        trained(two_rna(tissue), recipe="paper")
