"""Groups, their evidence and their renaming, on simulated data with one novel type."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import scbridge
from scbridge import SCBRIDGE, Reference, pl, tl
from scbridge.pl import _layout
from tests.helpers import fit, refused, reuse

pytestmark = pytest.mark.filterwarnings("ignore:::mudata")


@pytest.fixture(scope="module")
def model():
    sizes = {"n_reference": 400, "n_query": 600, "n_genes": 1000, "n_peaks": 3000}
    mdata = scbridge.datasets.simulate(**sizes, n_types=4, n_novel_types=1, genes_per_cell=400)
    mdata["atac"].obs["sample"] = pd.Categorical(np.repeat(["a", "b"], [450, 150]))
    return fit(SCBRIDGE, mdata, batch_key="sample")


@pytest.fixture
def mdata(model, monkeypatch):
    monkeypatch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
    yield model.adata
    tl.rename(model.adata, None)
    plt.close("all")


def group_of(mdata, cell_type):
    obs = mdata["atac"].obs
    return obs["scbridge_group"][obs["cell_type"] == cell_type].mode()[0]


def section(mdata, selector):
    return BeautifulSoup(scbridge.report.render(mdata), "html.parser").select_one(selector)


def levels(adata, genes):
    cells = adata[:, genes].to_df() / np.asarray(adata.X.sum(axis=1))
    return cells.groupby(adata.obs["cell_type"], observed=True).mean()


def test_groups_are_the_true_types_numbered_by_size(mdata):
    obs = mdata["atac"].obs
    sizes = obs["scbridge_group"].value_counts(sort=False)
    assert list(sizes.index) == [*"12345"]
    assert sizes.is_monotonic_decreasing
    assert pd.crosstab(obs["scbridge_group"], obs["cell_type"]).max(axis=1).sum() > 590
    assert list(mdata["peaks"].obs["scbridge_group"]) == list(obs["scbridge_group"])


@pytest.mark.parametrize("groupby", [None, "cell_type"])
def test_the_genes_for_a_group_are_highest_in_its_cells(mdata, groupby):
    table = tl.label_groups(mdata, groupby)
    for cell_type in ("Type 1", "Novel 1"):
        row = table.loc[cell_type if groupby else group_of(mdata, cell_type)]
        genes = row["genes_for"].split(", ")[:5]
        assert (levels(mdata["atac"], genes).idxmax() == cell_type).mean() >= 0.8
        assert row["label"] == cell_type.replace("Novel 1", "Unknown")
        assert bool(row["doubt"]) == (cell_type == "Novel 1")
        assert row["top_batch_share"] == pytest.approx(0.75, abs=0.12)
    depth = np.median(np.asarray(mdata["atac"].X.sum(axis=1)))
    assert table["depth"].median() == pytest.approx(depth, rel=0.15)
    assert mdata.uns["scbridge"]["diagnostics"]["atac"]["grade"] == "caution"


def test_explain_weighs_for_the_label_and_turns_against_a_wrong_one(model, mdata):
    group = group_of(mdata, "Type 1")
    table = model.explain(int(group), "Type 4")
    assert list(table) == ["weight", "in_group", "in_label", "in_versus"]
    assert table["weight"].sum() > 0
    tl.rename(mdata, {group: "Type 4"})
    wrong = model.explain(group, "Type 1")
    pd.testing.assert_series_equal(wrong["weight"][table.index], -table["weight"])
    against = tl.label_groups(mdata).loc[group, "genes_against"].split(", ")[:3]
    found = levels(mdata["atac"], against)
    assert (found.loc["Type 1"] > 1.5 * found.loc["Type 4"]).all()
    with refused("`group` is 9", "'1', '2'"):
        model.explain(9)
    with refused("`versus` is 'Type 9'"):
        model.explain(group, "Type 9")


def test_names_outlive_their_column_and_an_older_table(model, mdata):
    obs, older = mdata["atac"].obs, tl.label_groups(mdata)
    obs["mine"] = np.arange(len(obs)) < 50
    tl.rename(mdata, {True: "First"}, "mine")
    del mdata["atac"].obs["mine"]
    tl.rename(mdata, {"Type 2": "Two"}, "scbridge_label")
    model.relabel(min_confidence=0.7)
    expected = mdata["atac"].obs["scbridge_label"].astype(str)
    assert list(np.flatnonzero(expected == "First")) == list(range(50))
    tl.rename(mdata, older.assign(new_name=pd.Series({"5": "Last"})))
    obs = mdata["atac"].obs
    assert list(obs["scbridge_label"]) == list(expected.mask(obs["scbridge_group"] == "5", "Last"))
    tl.rename(mdata, {"First": None}, "scbridge_label")
    assert not {"First", "Type 2"} & set(mdata["atac"].obs["scbridge_label"])


def test_another_name_for_a_sure_group_keeps_its_markers(mdata):
    before = scbridge.tl.label_groups(mdata)
    sure = before.index[before["doubt"] == ""][0]
    scbridge.tl.rename(mdata, {sure: "Naïve CD4 T"})
    after = scbridge.tl.label_groups(mdata).loc[sure]
    assert (after["label"], after["genes_for"]) == ("Naïve CD4 T", before.loc[sure, "genes_for"])


def test_a_saved_reference_explains_too(mdata, tmp_path):
    Reference.fit(mdata["rna"]).save(tmp_path)
    cells = mdata["atac"].copy()
    model = reuse(SCBRIDGE, cells, tmp_path, assay="atac")
    top = model.explain("Type 1", groupby="cell_type").head(10)
    assert top.attrs["label"] == "Type 1"
    own = top.index[top["in_label"] > top["in_versus"]]
    assert (levels(cells, own).idxmax() == "Type 1").mean() > 0.7


def test_a_name_reaches_every_result_and_can_be_undone(model, mdata, tmp_path):
    before, group = mdata["atac"].obs.copy(), group_of(mdata, "Novel 1")
    cells = (before["scbridge_group"] == group).to_numpy()
    tl.rename(mdata, {group: "<b>Tuft"})
    tl.rename(mdata, {"Type 1": "T", "Type 2": "T"}, "scbridge_label")
    model.relabel(min_confidence=0.7)
    mdata.write(tmp_path / "result.h5mu")
    stored = scbridge.io.read(tmp_path / "result.h5mu")
    expected = before["scbridge_label"].astype(str).replace({"Type 1": "T", "Type 2": "T"})
    expected[cells] = "<b>Tuft"
    for name in ("atac", "peaks"):
        assert list(stored[name].obs["scbridge_label"]) == list(expected)
    assert list(stored["atac"].obs["scbridge_best_match"]) == list(before["scbridge_best_match"])
    shares = tl.proportions(stored).set_index("cell_type")["share"]
    assert shares[shares > 0].to_dict() == pytest.approx(
        expected.value_counts(normalize=True).to_dict()
    )
    page = section(stored, "body")
    methods = " ".join(page.select_one("#methods p").text.split())
    assert f"{cells.sum()} cells (group {group}) were labelled “<b>Tuft”" in methods
    assert "The type “Type 2” was renamed “T”" in methods
    assert "No group needs a look" in page.select_one("#groups").text
    tl.rename(stored, {group: None})
    assert list(stored["atac"].obs["scbridge_label"][cells]) == list(
        before["scbridge_label"][cells]
    )
    tl.rename(mdata, None)
    pd.testing.assert_frame_equal(mdata["atac"].obs, before)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"1": "A", "17": "B"}, "no group of 'scbridge_group' called '17'"),
        ({1: "A", "1": "B"}, "'1' has two new names"),
        (pd.DataFrame({"group": [1], "label": ["A"], "cells": [3]}), "of another run"),
    ],
)
def test_a_mistake_changes_nothing(mdata, names, message):
    before = mdata["atac"].obs.copy()
    with refused(message):
        tl.rename(mdata, names)
    pd.testing.assert_frame_equal(mdata["atac"].obs, before)


@pytest.mark.parametrize(
    "text",
    [
        "2,=A\n",
        "Group;Cell type\n2.0;'=A\n3;\n",
        "new_name\tgroup\n=A\t2\n",
        "group,notes,name\n2,x,=A",
    ],
)
def test_names_as_people_type_them(mdata, tmp_path, text):
    (tmp_path / "names.csv").write_text(text, encoding="utf-8-sig")
    tl.rename(mdata, tmp_path / "names.csv")
    obs = mdata["atac"].obs
    assert ((obs["scbridge_label"] == "=A") == (obs["scbridge_group"] == "2")).all()


def test_the_report_leads_with_the_novel_group(mdata):
    page, group = section(mdata, "body"), group_of(mdata, "Novel 1")
    assert [section["id"] for section in page.select("section")][:2] == ["verdict", "groups"]
    (card,) = page.select("#groups article")
    assert card.h4.text.startswith(f"Group {group} matches no type")
    assert (
        card.select_one("path.own")["d"].count("M")
        == (mdata["atac"].obs["scbridge_group"] == group).sum()
    )
    assert tl.label_groups(mdata).loc[group, "own_genes"].startswith(card.em.text)


def test_plots_by_group(model, mdata):
    bars, *_ = pl.explain(mdata, "1", n_genes=3, show=False)
    assert [t.get_text() for t in bars.get_yticklabels()][:3] == list(model.explain("1").index[:3])
    panel, _ = pl.umap(mdata, groupby="scbridge_group", basis="query", show=False)
    assert sorted(text.get_text() for text in panel.texts) == [*"12345"]
    panel = pl.markers(mdata, groupby="scbridge_group", show=False)
    assert [t.get_text()[:2] for t in panel.get_yticklabels()] == [f"{n}:" for n in "12345"]
    _, panel = pl.markers(mdata, genes=["Gene1", "Gene2"], groupby="sample", show=False)
    assert [t.get_text() for t in panel.get_yticklabels()] == ["a (450)", "b (150)"]


def with_chances(mdata, cell_type, chances):
    """Copy the results, and give the group of one true type these probabilities."""
    mdata, group = mdata.copy(), group_of(mdata, cell_type)
    query, types = mdata["atac"], mdata.uns["scbridge"]["classes"]
    rows = np.flatnonzero(query.obs["scbridge_group"] == group)
    query.obsm["scbridge_probabilities"][rows] = [chances.get(name, 0) for name in types]
    return mdata, group


def test_the_rival_is_the_next_likeliest_type_though_no_cell_is_called_so(mdata):
    mdata, group = with_chances(mdata, "Type 1", {"Type 1": 0.5, "Type 2": 0.1, "Type 3": 0.4})
    obs = mdata["atac"].obs
    rows = np.flatnonzero(obs["scbridge_group"] == group)
    obs.loc[obs.index[rows], "scbridge_status"] = "ambiguous"
    obs.loc[obs.index[rows[:5]], "scbridge_label"] = "Type 2"
    assert tl.label_groups(mdata).loc[group, "doubt"] == "cannot be told from Type 3"
    tl.rename(mdata, {"Type 1": "Both", "Type 3": "Both"}, groupby="scbridge_label")
    assert "cannot be told" not in tl.label_groups(mdata).loc[group, "doubt"]


def test_an_unknown_group_shows_the_markers_that_it_has_of_each_near_type(mdata):
    mdata, group = with_chances(mdata, "Type 2", {"Type 1": 0.6, "Type 2": 0.3, "Type 3": 0.1})
    obs = mdata["atac"].obs
    obs.loc[obs["scbridge_group"] == group, "scbridge_label"] = "Unknown"
    obs.loc[obs["scbridge_group"] == group, ["scbridge_confidence", "scbridge_novelty"]] = 0.1, 0.9
    row = tl.label_groups(mdata).loc[group]
    assert row["doubt"] == "matches no type; nearest are Type 1 and Type 2"
    assert row["versus"] == "Type 1"
    # One of ten may be raised by chance.
    found = re.fullmatch(r"Type 1 \([01] of 10\).*; Type 2 \((\d+) of 10\): (.*)", row["markers"])
    genes = found[2].split(", ")
    assert len(genes) == int(found[1]) >= 5
    for name in ("rna", "atac"):
        assert (levels(mdata[name], genes).idxmax() == "Type 2").all()
    assert f"{found[1]} of 10 markers of Type 2: {found[2]}." in section(mdata, "#groups").text
    tl.rename(mdata, {"Type 1": "Both", "Type 2": "Both"}, groupby="scbridge_label")
    merged = tl.label_groups(mdata).loc[group]
    assert merged["doubt"] == "matches no type; nearest is Both"
    assert merged["markers"] == re.sub(r"(Type \d)", r"Both [\1]", row["markers"])


def test_every_gene_of_a_marker_list_is_looked_for(mdata, tmp_path):
    means = levels(mdata["rna"], mdata["rna"].var_names.intersection(mdata["atac"].var_names))
    folds = means / (means.mean() + 1e-4)
    listed = {name: list(row.nlargest(14).index) for name, row in folds.iterrows()}
    Reference.from_markers(listed).save(tmp_path)
    cells = reuse(SCBRIDGE, mdata["atac"].copy(), tmp_path, assay="atac").adata
    others = {gene for name in listed.keys() - {"Type 1"} for gene in listed[name]}
    sought = len(set(listed["Type 1"]) - others)
    assert sought > 10
    found = tl.label_groups(cells, "cell_type").loc["Type 1", "markers"]
    assert re.match(rf"Type 1 \(([7-9]|1\d) of {sought}\)", found)


def test_a_coarser_label_is_not_the_rival_of_its_own_type(mdata):
    mdata, group = with_chances(mdata, "Type 1", {"Type 1": 0.5, "Type 2": 0.1, "Type 3": 0.4})
    obs = mdata["atac"].obs
    obs["scbridge_label"] = obs["scbridge_label"].cat.rename_categories({"Type 1": "Lymphoid"})
    obs.loc[obs["scbridge_group"] == group, "scbridge_status"] = "ambiguous"
    assert tl.label_groups(mdata).loc[group, "doubt"] == "may be Type 1 or Type 3"
    assert "For Type 1 over Type 3" in section(mdata, "#groups").text


def test_a_named_group_vouches_neither_for_its_new_name_nor_for_its_old(mdata):
    group = group_of(mdata, "Type 1")
    obs = mdata["atac"].obs
    groups = obs["scbridge_group"][obs["scbridge_label"] == "Type 1"].unique()
    tl.rename(mdata, dict.fromkeys(groups, "Type 2"))
    assert np.isnan(tl.label_groups(mdata).loc[group, "confident"])
    page = section(mdata, "body")
    assert "not found here: Type 1." in page.text
    rows = {row.td.text: row.select("td")[3].text for row in page.select("#groups tbody tr")}
    assert rows[group] == "–"
