"""What `train` and `relabel` write, and what they leave alone."""

import copy
import random
import signal

import numpy as np
import pandas as pd
import pytest
import scvi
import torch
from lightning.pytorch import Callback

from scbridge._data import streaming
from scbridge._matrices.rows import stratified_sample
from tests.helpers import (
    GOOD,
    TYPES,
    accuracy,
    assert_finite,
    assert_same_results,
    create,
    embedding,
    fit,
    key_of,
    probabilities,
    refused,
    results,
    train,
)


def random_states():
    legacy = np.random.get_state()  # noqa: NPY002
    return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist()


def test_results(trained):
    assert_finite(trained)
    assert accuracy(trained, column="label") > GOOD
    table, record = results(trained), trained.adata.uns[key_of(trained)]
    assert list(table)[:6] == [
        "label",
        "best_match",
        "confidence",
        "status",
        "novelty",
        "novel_group",
    ]
    assert sorted(record["classes"]) == TYPES
    assert list(record["classes"][probabilities(trained).argmax(axis=1)]) == list(
        table["best_match"]
    )
    assert (record["model"], record["seed"]) == (type(trained).__name__, 0)
    assert record["versions"]["scvi-tools"] == scvi.__version__
    assert results(trained, "rna").columns.empty
    assert not trained.adata["peaks"].obsm


def test_training_again_repeats_itself_and_touches_nothing_else(
    cls, trained, mdata, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    before, states = mdata.copy(), random_states()
    keywords = {"plan_kwargs": {}, "callbacks": []}
    model = create(cls, mdata)
    train(model, plan_kwargs=(plan := {"lr": 0.1}))
    assert not np.array_equal(embedding(model), embedding(trained))
    assert_same_results(train(model, **keywords), trained)
    assert (plan, keywords) == ({"lr": 0.1}, {"plan_kwargs": {}, "callbacks": []})
    assert random_states() == states
    assert not list(tmp_path.iterdir())
    for name, adata in before.mod.items():
        assert (mdata[name].X != adata.X).nnz == 0
        pd.testing.assert_frame_equal(mdata[name].obs[adata.obs.columns], adata.obs)
        pd.testing.assert_frame_equal(mdata[name].var, adata.var)


def test_loading_draws_no_random_numbers(cls, saved, other_sample):
    states = random_states()
    cls.load_query_data(other_sample, saved)
    assert random_states() == states


def test_the_seed_is_that_of_scvi_tools(cls, trained, mdata, monkeypatch):
    monkeypatch.setattr(scvi.settings, "_seed", 5)
    model = fit(cls, mdata)
    assert mdata.uns[key_of(model)]["seed"] == 5
    assert not np.array_equal(embedding(model), embedding(trained))


def test_key_added(cls, trained, mdata):
    model = train(create(cls, mdata), key_added="first")
    assert results(model).columns.empty
    first = results(model, key="first")
    pd.testing.assert_frame_equal(first, results(trained))
    np.testing.assert_array_equal(mdata["rna"].obsm["X_first"], embedding(trained, "rna"))
    model.relabel(min_confidence=0.2)
    assert mdata.uns["first"]["parameters"]["min_confidence"] == 0.2
    train(model, key_added="first")
    train(model)
    assert list(results(model)) == list(results(model, key="first")) == list(first)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("umap", "would replace 'X_umap'"),
        ("predicted", "would replace 'predicted_label'"),
        ("notes", "would replace 'notes'"),
        ("a/b", "cannot store the name 'a/b'"),
    ],
)
def test_results_never_replace_the_user_s(cls, mdata, key, message):
    mdata["rna"].obsm["X_umap"] = np.zeros((300, 2))
    mdata["atac"].obs["predicted_label"] = "B"
    mdata["atac"].uns["notes"] = "keep"
    with refused(message, "`key_added`"):
        train(create(cls, mdata), key_added=key)


def test_results_never_replace_the_known_labels(cls, mdata):
    column = f"{cls.__name__.lower()}_label"
    mdata["atac"].obs[column] = mdata["atac"].obs["cell_type"]
    with refused(f"would replace {column!r}"):
        fit(cls, mdata, query_labels_key=column)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_cells": 99}, "`max_cells` is 99; it must be at least 100"),
        ({"batch_size": 1}, "`batch_size` is 1; it must be at least 2"),
        ({"early_stopping": True}, "`early_stopping` needs a validation loss"),
        ({"enable_checkpointing": True}, "`enable_checkpointing` needs a validation loss"),
    ],
)
def test_wrong_keywords(cls, mdata, keywords, message):
    with refused(message):
        train(create(cls, mdata), **keywords)


@pytest.mark.parametrize("method", ["predict", "relabel", "rank_markers", "impute_expression"])
def test_an_untrained_model(cls, mdata, method):
    with refused("not trained yet", "train()"):
        getattr(create(cls, mdata), method)()


def test_ctrl_c(cls, mdata):
    class Interrupt(Callback):
        def on_train_epoch_end(self, *args):
            raise KeyboardInterrupt

    model, handler = create(cls, mdata), signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(model, callbacks=[Interrupt()], enable_progress_bar=True)
    assert signal.getsignal(signal.SIGINT) is handler
    assert not model.is_trained
    assert results(model).columns.empty


def test_more_cells_than_max_cells(cls, tissue, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_CELLS", 100)
    mdata = tissue.copy()
    mdata["rna"].obs["cell_type"] = [*mdata["rna"].obs["cell_type"][:-1], "Lone"]
    model = train(create(cls, mdata), max_cells=240)
    assert_finite(model)
    assert accuracy(model) > GOOD
    assert list(model.predict()) == list(results(model)["label"])
    assert model._run.profiles.sizes.sum() == 240
    places, types = embedding(model, "rna")[:-1], mdata["rna"].obs["cell_type"].to_numpy()[:-1]
    centres = np.array([places[types == name].mean(axis=0) for name in TYPES])
    nearest = np.linalg.norm(places[:, None] - centres, axis=2).argmin(axis=1)
    assert np.mean(np.array(TYPES)[nearest] == types) > GOOD


def test_sampling_keeps_every_group():
    groups = np.repeat([0, 1, 2], [130_000, 500, 1])
    rows = stratified_sample(groups, 2001, np.random.default_rng(0))
    assert list(np.bincount(groups[rows])) == [1500, 500, 1]
    assert (np.diff(rows) > 0).all()


def test_relabel(cls, trained, saved):
    model, before = cls.load(saved, trained.adata.copy()), results(trained)
    cut = float(before["confidence"].median())
    model.relabel(min_confidence=cut, max_novelty=1)
    assert list(results(model)["status"] == "confident") == list(before["confidence"] >= cut)

    cut = float(before["novelty"].quantile(0.8))
    model.relabel(max_novelty=cut)
    table = results(model)
    assert list(table["label"] == "Unknown") == list(before["novelty"] > cut)
    assert list(table["label"]) == list(model.predict())
    assert list(table["best_match"]) == list(before["best_match"])
    assert list(table) == list(before)

    record = copy.deepcopy(model.adata.uns[key_of(model)]["parameters"])
    assert (record["min_confidence"], record["max_novelty"]) == (
        before["confidence"].median(),
        cut,
    )
    with refused("`min_confidence` is 70", "between 0 and 1"):
        model.relabel(min_confidence=70)
    pd.testing.assert_frame_equal(results(model), table)


def test_relabel_replaces_the_results_of_another_training(cls, trained, saved, mdata):
    fit(cls, mdata, labels_key=["lineage", "cell_type"], peaks=False)
    mdata["rna"].obsm[f"X_{key_of(trained)}"] += 100
    model = cls.load(saved, mdata)
    model.relabel()
    assert list(results(model)["label"]) == list(results(trained)["label"])
    assert "label_lineage" not in results(model)
    ours, theirs = embedding(model, "rna"), embedding(trained, "rna")
    assert np.linalg.norm(ours - theirs) < 0.2 * np.linalg.norm(theirs)
