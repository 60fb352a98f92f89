"""From a predictor's outputs to each cell's answer."""

import numpy as np
import pandas as pd
import pytest

from scbridge import SCBRIDGE
from scbridge._data.columns import Classes
from scbridge.base._calls import THRESHOLDS, draw_calls
from scbridge.base._scoring import Scores
from scbridge.datasets import simulate
from tests.helpers import changed, fit, probabilities, results, train


def calls_of(shares, empty=False):
    shares, zeros = np.float32(shares), np.zeros(len(shares), dtype=np.float32)
    flags = zeros > 0
    scores = Scores(shares, shares, zeros + 1, zeros, zeros.astype(int), flags, flags | empty, {})
    return draw_calls(
        scores, Classes(["cell_type"], [["B", "T", "NK"]], [np.arange(3)]), THRESHOLDS
    )


def test_candidates_are_the_fewest_types_that_hold_nine_tenths():
    calls = calls_of([[0.03, 0.95, 0.02], [0.05, 0.35, 0.6], [0.5, 0.2, 0.3], [0.9, 0.05, 0.05]])
    assert list(calls["candidates"]) == ["T", "NK | T", "B | NK | T", "B"]
    assert list(calls["status"]) == ["confident", "ambiguous", "ambiguous", "confident"]


def test_an_empty_cell_has_no_candidates():
    assert calls_of([[1 / 3] * 3], empty=True)["candidates"].isna().all()


def test_candidates_start_with_the_best_match_and_hold_the_true_type(trained):
    table, truth = results(trained), trained.adata["atac"].obs["cell_type"]
    lists = [names.split(" | ") for names in table["candidates"]]
    assert [names[0] for names in lists] == list(table["best_match"])
    assert np.mean([name in names for name, names in zip(truth, lists, strict=True)]) > 0.9


def test_the_peaks_get_the_labels_of_their_own_cells(cls, trained, mdata):
    model = fit(cls, changed(mdata, atac=mdata["atac"][:200].copy(), peaks=mdata["peaks"][::-1]))
    ours, theirs = results(model), results(model, "peaks")
    for column in ("label", "status", "confidence", "candidates"):
        assert list(theirs.loc[ours.index, column]) == list(ours[column])
    assert (theirs.drop(ours.index)["label"] == "Unknown").all()
    assert theirs.drop(ours.index).drop(columns="label").isna().all(axis=None)


@pytest.mark.parametrize("queries", [["atac", "rna2"], ["rna2", "atac"]])
def test_an_atac_query_does_not_change_the_labels_of_an_rna_query(cls, mdata, other_rna, queries):
    alone = fit(cls, changed(mdata, rna2=other_rna.copy(), atac=None, peaks=None))
    both = fit(cls, changed(mdata, rna2=other_rna, atac=mdata["atac"][:, 300:]), query=queries)
    pd.testing.assert_series_equal(results(both, "rna2")["label"], results(alone, "rna2")["label"])
    np.testing.assert_allclose(
        probabilities(both, "rna2"), probabilities(alone, "rna2"), atol=1e-4
    )


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_truncated_training_is_not_more_confident(cls, recipe):
    mdata = simulate(n_reference=400, n_query=400, n_genes=600, n_peaks=2400, n_types=5)
    cls.setup_mudata(mdata)
    options = {"max_rounds": 2} if cls is SCBRIDGE else {"impute": False, "nmf": False}

    def confidence(**keywords):
        model = train(cls(mdata, recipe=recipe, n_hidden=64, **options), **keywords)
        table, truth = results(model), mdata["atac"].obs["cell_type"].astype(str)
        wrong = (table["status"] == "confident") & (table["label"].astype(str) != truth)
        return np.array([table["confidence"].mean(), wrong.mean()])

    np.testing.assert_array_less(confidence(max_steps=1), confidence() + 0.02)
