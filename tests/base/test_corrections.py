"""Labels that the user gives to some query cells."""

import numpy as np
import pytest

from scbridge import SCBRIDGE, pl, report
from scbridge._data.spelling import is_near_miss
from tests.helpers import changed, fit, refused, results


@pytest.fixture
def lacking(tissue, mdata):
    """An RNA query with a type that the reference lacks."""
    reference = mdata["rna"][mdata["rna"].obs["cell_type"] != "Type 1"].copy()
    return changed(mdata, rna=reference, query=tissue["rna"][300:].copy(), atac=None, peaks=None)


def given(mdata, rows, name):
    mdata["query"].obs["known"] = np.where(np.isin(range(mdata["query"].n_obs), rows), name, "")
    return {"query_labels_key": "known"}


def test_an_unknown_group_takes_the_name_of_twenty_of_its_cells(cls, lacking, tmp_path):
    before = results(fit(cls, lacking), "query")
    unknown = (before["label"] == "Unknown").to_numpy()
    is_new = (lacking["query"].obs["cell_type"] == "Type 1").to_numpy()
    assert unknown[is_new].mean() > 0.8
    model = fit(cls, lacking, **given(lacking, np.flatnonzero(unknown & is_new)[:20], "Tumour"))
    after = results(model, "query")
    assert (after["label"][is_new] == "Tumour").mean() > 0.8
    assert (after["label"][~is_new] == "Tumour").mean() < 0.05
    assert "Tumour" in model.predict(soft=True)

    model.save(tmp_path)
    loaded = cls.load(tmp_path, lacking)
    np.testing.assert_array_equal(loaded.predict(), after["label"])
    again = cls.load_query_data(lacking["query"].copy(), loaded)
    assert again._layout.answers.finest == model._layout.classes.finest


def test_a_new_name_does_not_take_over_a_known_type(lacking, tmp_path):
    rows = np.flatnonzero(lacking["query"].obs["cell_type"] == "Type 2")
    table = results(fit(SCBRIDGE, lacking, **given(lacking, rows[:20], "Treg")), "query")
    labels = table["label"]
    assert table["candidates"].iloc[rows[20:]].str.contains("Treg").mean() > 0.9
    assert (labels.iloc[rows[:20]] == "Treg").all()
    assert (labels.iloc[rows[20:]] == "Type 2").mean() > 0.9
    pl.markers(lacking)
    report.write(lacking, tmp_path / "report.html")
    assert "Treg" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "name", ["type 2", "Type2", "Tpye 2", "Type 2 cells", "Types 2", "2 Type"]
)
def test_a_near_miss_of_a_type_is_refused(lacking, name):
    with refused(repr(name), "close to 'Type 2'"):
        SCBRIDGE.setup_mudata(lacking, **given(lacking, [0], name))


@pytest.mark.parametrize(
    ("name", "known", "is_near"),
    [
        ("CD14 monocyte", "CD14 Mono", True),
        ("CD4 T", "CD4+ T", True),
        ("Immature B", "Mature B", False),
        ("NKT cell", "NK cell", False),
    ],
)
def test_near_misses_of_real_names(name, known, is_near):
    assert is_near_miss(name, known) == is_near


def test_another_number_is_another_type(lacking):
    SCBRIDGE.setup_mudata(lacking, **given(lacking, [0], "Type 9"))
    assert SCBRIDGE(lacking)._layout.answers.finest[-1] == "Type 9"


def test_a_scattered_new_name_leaves_the_other_cells_alone(lacking):
    before, rows = results(fit(SCBRIDGE, lacking), "query"), np.arange(0, 240, 12)
    after = results(fit(SCBRIDGE, lacking, **given(lacking, rows, "Doublet")), "query")
    others = np.setdiff1d(range(240), rows)
    assert (after["label"].iloc[others] == "Doublet").mean() < 0.02
    sure = [(table["status"].iloc[others] == "confident").mean() for table in (before, after)]
    assert sure[1] > sure[0] - 0.05 > 0.5


def test_labels_on_the_wrong_rows_are_refused(mdata):
    obs = mdata["atac"].obs
    obs["known"] = np.roll(obs["cell_type"].astype(str), 1)
    with refused("'known'", "wrong rows", "by barcode"):
        fit(SCBRIDGE, mdata, query_labels_key={"atac": "known"})
