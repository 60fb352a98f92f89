import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import binomtest

from scbridge import InputError, tl
from scbridge._formats.bundle import bundle
from tests.old_results import old_results


def results(probabilities, novelty=0.0, grade="good", **columns):
    """Store simulated probabilities of the types A, B and C as a run would."""
    best, novel = np.array([*"ABC"])[probabilities.argmax(axis=1)], np.greater(novelty, 0.3)
    calls = {"label": np.where(novel, "Unknown", best), "best_match": best}
    calls["status"] = np.where(np.broadcast_to(novel, len(best)), "novel", "ambiguous")
    calls["confidence"] = probabilities.max(axis=1) * (1 - novelty)
    obs = pd.DataFrame({f"run_{name}": values for name, values in calls.items()} | columns)
    query = AnnData(obs=obs.rename(index=str), obsm={"run_probabilities": probabilities})
    mdata = bundle({"atac": query})
    mdata.uns["run"] = {
        "classes": [*"ABC"],
        "queries": ["atac"],
        "reference": "",
        "levels": ["cell_type"],
        "columns": [f"run_{name}" for name in calls],
        "diagnostics": {"atac": {"grade": grade}},
    }
    return mdata


def test_shares_are_the_counts_of_labels_by_several_columns():
    chances = np.random.default_rng(0).dirichlet(np.ones(3), 600)
    mdata = results(chances, day=np.repeat([10, 2], 300), sex=[*"mf"] * 300)
    obs = mdata["atac"].obs
    obs.loc[obs.index[:40], "run_label"] = "Mine"
    table = tl.proportions(mdata, ["day", "sex"])
    assert list(table) == ["day", "sex", "cell_type", "share", "low", "high"]
    assert list(table["day"]) == [2] * 10 + [10] * 10
    counted = obs.groupby(["day", "sex"])["run_label"].value_counts(normalize=True)
    shares = table.set_index(["day", "sex", "cell_type"])["share"]
    assert shares[shares > 0].to_dict() == pytest.approx(counted.to_dict())
    assert table["share"].between(table["low"], table["high"]).all()


def test_a_coarse_level_is_sure_where_its_types_are_not():
    chances = np.repeat([[0.6, 0.4, 0], [0, 0, 1]], [3000, 1000], axis=0)
    coarse = np.repeat(["T", "C"], [3000, 1000])
    mdata = results(chances, run_label_lineage=coarse)
    mdata["atac"].obs["run_label"] = coarse
    mdata.uns["run"]["columns"].append("run_label_lineage")
    mdata.uns["run"] |= {"levels": ["lineage", "cell_type"], "hierarchy": [[*"TTC"], [*"ABC"]]}
    fine, lineages = (
        tl.proportions(mdata, level=level).set_index("cell_type") for level in (None, "lineage")
    )
    assert list(fine.loc["A"]) == pytest.approx([0.75, 0, 0.75], abs=0.02)
    assert list(lineages.loc["T"]) == pytest.approx([0.75] * 3, abs=0.02)
    with pytest.raises(InputError, match="`level` is 'tissue'"):
        tl.proportions(mdata, level="tissue")


def test_sure_cells_leave_only_the_sampling_error():
    table = tl.proportions(results(np.eye(3)[[0] * 30 + [1] * 10]))
    assert list(table) == ["cell_type", "share", "low", "high"]
    for row, count in zip(table.itertuples(), [30, 10, 0, 0], strict=True):
        low, high = 40 * np.array(binomtest(count, 40).proportion_ci())
        cells = 40 * np.array([row.share, row.low, row.high])
        assert cells == pytest.approx([count, np.floor(low), np.ceil(high)])


def test_a_shared_doubt_does_not_average_out():
    probabilities = np.repeat([[1, 0, 0], [0, 0.7, 0.3], [0, 0, 1]], [5000, 4000, 1000], axis=0)
    mdata = results(probabilities, novelty=np.repeat([0, 0.99], [9000, 1000]))
    table = tl.proportions(mdata).set_index("cell_type")
    np.testing.assert_allclose(table["low"], [0.5, 0, 0, 0.1], atol=0.011)
    np.testing.assert_allclose(table["high"], [0.5, 0.4, 0.4, 0.1], atol=0.011)


def test_a_failed_transfer_rules_nothing_out():
    table = tl.proportions(results(np.eye(3), novelty=1.0, grade="failed"))
    assert list(table["share"]) == pytest.approx([0, 0, 0, 1])
    assert (table["high"] - table["low"] == 1).all()


def test_cells_without_counts_or_a_group_are_left_out():
    mdata = results(np.eye(3), sample=["x", "x", None])
    columns, empty = ["run_label", "run_status", "run_confidence"], ("Unknown", "low_quality", 0.0)
    mdata["atac"].obs.loc["1", columns] = empty
    assert list(tl.proportions(mdata, "sample")["share"]) == pytest.approx([1, 0, 0, 0])
    mdata["atac"].obs[columns] = empty
    with pytest.raises(InputError, match="None of these cells"):
        tl.proportions(mdata)


def test_results_of_the_first_release():
    mdata = old_results()
    table = tl.proportions(mdata, query="atac").set_index("cell_type")
    true = mdata["atac"].obs["cell_type"].value_counts(normalize=True)
    assert true.reindex(table.index).fillna(0).between(table["low"], table["high"]).all()
    assert table.loc["Unknown", "share"] < 0.01
    with pytest.raises(InputError, match="column 'cell_type' of its own"):
        tl.proportions(mdata, "cell_type", query="atac")
    with pytest.raises(InputError, match=r"no column 'donor'.*`groupby`"):
        tl.proportions(mdata, "donor", query="atac")
