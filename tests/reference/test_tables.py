"""References of markers and of mean profiles."""

import shutil

import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import scbridge
from scbridge import SCBRIDGE, Reference
from scbridge._formats.signatures import read_signatures, table_kind
from scbridge.pl import _layout
from tests.helpers import GOOD, TYPES, accuracy, changed, log_normalized, refused, reuse

LISTS = {"B cell": ["MS4A1", "CD79A", "CD19"], "T cell": ["CD3E", "IL7R", "CD19-"]}


@pytest.fixture(scope="module")
def means(tissue):
    rna = tissue["rna"]
    return rna.to_df().groupby(rna.obs["cell_type"].astype(str)).mean().T.rename_axis(columns=None)


@pytest.fixture(scope="module")
def markers(means):
    return {
        t: list((means[t] - means.drop(columns=t).max(axis=1)).nlargest(15).index) for t in TYPES
    }


@pytest.mark.parametrize(
    "text",
    [
        "cell_type,gene\nB cell,MS4A1\nB cell,CD79A\nB cell,CD19\n"
        "T cell,CD3E\nT cell,IL7R\nT cell,CD19-",
        "Gene;Cell type\nMS4A1;B cell\nCD79A;\nCD19+;\nCD3E;T cell\nIL7R;\ncd19-;",
        "B cell,MS4A1\nB cell,CD79A\nB cell,CD19\nT cell,CD3E\nT cell,IL7R\nT cell,-CD19",
        "B cell\tT cell\nMS4A1\tCD3E\nCD79A\tIL7R\nCD19\tCD19-",
        '"","B cell","T cell"\n"1","MS4A1","CD3E"\n"2","CD79A","IL7R"\n"3","CD19","CD19-"',
        "B cell,T cell,Remarks\nMS4A1,CD3E,checked\nCD79A,IL7R,checked\nCD19,CD19-,checked",
        "B cell,MS4A1,CD79A,CD19\nT cell,CD3E,IL7R,CD19-",
        'B cell,"MS4A1, CD79A, CD19"\nT cell,"CD3E, IL7R, CD19-"',
        'type,markers,negative markers\nB cell,"MS4A1, CD79A, CD19",\nT cell,CD3E IL7R,CD19',
        "type,gene,sign\nB cell,MS4A1 CD79A CD19,+\nT cell,CD3E IL7R,pos\nT cell,CD19,Negative",
        "cell_type,positive,negative\nB cell,MS4A1 CD79A CD19,\nT cell,CD3E IL7R,CD19",
        "cell_type,genes\nB cell,MS4A1,CD79A,CD19\nT cell,CD3E,IL7R,CD19 -",
        "B cell: MS4A1, CD79A, CD19\nT cell: CD3E, IL7R, CD19–",
        "Population,Marker 1,Marker 2,Marker 3\nB cell,MS4A1,CD79A,CD19\nT cell,CD3E,IL7R,CD19-",
        "cell_name,gene,type\nB cell,MS4A1 CD79A CD19,up\nT cell,CD3E IL7R,up\nT cell,CD19,down",
        "cell_type,MS4A1,CD79A,CD19,CD3E,IL7R\nB cell,x,x,x,,\nT cell,,,-,x,x",
        "gene,B cell,T cell\nMS4A1,1,0\nCD79A,1,0\nCD19,1,-1\nCD3E,0,1\nIL7R,0,1",
    ],
)
def test_every_form_of_a_list_gives_the_same(text, tmp_path):
    (tmp_path / "markers.csv").write_text(text)
    expected = read_signatures(LISTS)
    assert expected.loc["T cell"].to_dict() == {
        "CD19": -1,
        "CD3E": 1,
        "CD79A": 0,
        "IL7R": 1,
        "MS4A1": 0,
    }
    pd.testing.assert_frame_equal(read_signatures(tmp_path / "markers.csv"), expected)


def test_a_workbook_and_a_table(tmp_path):
    pd.DataFrame(LISTS).to_excel(tmp_path / "markers.xlsx", index=False)
    for given in (tmp_path / "markers.xlsx", pd.DataFrame(LISTS)):
        pd.testing.assert_frame_equal(read_signatures(given), read_signatures(LISTS))


def test_the_tables_of_scanpy_and_seurat(tissue, means, tmp_path):
    cells = tissue["rna"].copy()
    cells.X = log_normalized(cells.X)
    sc.tl.rank_genes_groups(cells, "cell_type")
    table = sc.get.rank_genes_groups_df(cells, None)
    found = read_signatures(table)
    assert (found.sum(axis=1) == 30).all()
    assert (
        np.mean([means.loc[g].idxmax() == t for (t, g), on in found.stack().items() if on]) > 0.9
    )
    names = {
        "group": "cluster",
        "names": "gene",
        "logfoldchanges": "avg_log2FC",
        "pvals_adj": "p_val_adj",
    }
    table.rename(columns=names).set_axis(table["names"].values).to_csv(tmp_path / "seurat.csv")
    assert table_kind(tmp_path / "seurat.csv") == "markers"
    pd.testing.assert_frame_equal(read_signatures(tmp_path / "seurat.csv"), found)


def test_markers_label_a_query_and_name_what_it_lacks(
    cls, mdata, markers, log, tmp_path, monkeypatch
):
    listed = {name: [gene.upper() for gene in genes] for name, genes in markers.items()}
    listed |= {"Ghost": ["NOSUCH1"], "Type 1": [*listed["Type 1"], "NOSUCH2"]}
    Reference.from_markers(listed, name="ours", species="mouse", citation="A paper").save(tmp_path)
    assert Reference.load(tmp_path).kind == "markers"
    model = reuse(cls, changed(mdata, rna=None), tmp_path)
    assert accuracy(model) > GOOD
    assert list(model.predict(soft=True)) == TYPES
    assert "lacks the markers 'NOSUCH1', 'NOSUCH2'" in log()
    assert "No marker is left of 'Ghost'" in log()
    monkeypatch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
    page = " ".join(scbridge.report.render(model.adata).split())
    assert (
        "a list of marker genes for each of 4 types. It was “ours”, from mouse tissue (A paper)."
        in page
    )
    assert accuracy(reuse(cls, mdata["rna"], model, assay="rna"), "query") > GOOD


def test_a_type_may_be_called_negative():
    markers = pd.DataFrame({"type": ["B", "T", "T", "Negative"], "gene": [*"WXYZ"]})
    assert set(Reference.from_markers(markers).cell_types.index) == {"B", "T", "Negative"}


def test_lists_that_cannot_serve(mdata, means):
    with refused("almost none of the markers"):
        SCBRIDGE.load_query_data(mdata["rna"], Reference.from_markers(LISTS))
    by_row = pd.DataFrame([["NK", "Gene3", "Gene4"]], columns=["HSC", "Gene1", "Gene2"])
    with refused("seems to have a row for each type"):
        SCBRIDGE.load_query_data(mdata["rna"], Reference.from_markers(by_row))
    for given, message in [
        ({"A": ["X1"], "B": ["X2-"]}, "'B' has no positive marker"),
        ({"A": ["X1"], "B": ["X1"]}, "the same markers"),
        ({"A": ["X1", "X1-"], "B": ["X2"]}, "both a positive and a negative"),
        (means, "from_profiles"),
        (pd.DataFrame(columns=["cell_type", "gene"]), "only one row"),
        (
            pd.DataFrame({"type": [*"AAB"], "gene": [*"XYZ"], "sign": ["yes", "negative", "yes"]}),
            "signs include 'yes'",
        ),
        (
            pd.DataFrame({"type": [*"AAB"], "gene": [*"XYZ"], "sign": [1, 0, 1]}),
            "signs include '0'",
        ),
        (pd.DataFrame({"kind": [*"AB"], "gene": ["X1", "X2"], "paper": "a"}), "Cannot tell"),
    ]:
        with refused(message):
            Reference.from_markers(given)


def test_profiles_in_any_form_give_the_same(means, tmp_path):
    tpm, expected = 1e6 * means / means.sum(), Reference.from_profiles(means)
    tpm.to_csv(tmp_path / "german.csv", sep=";", decimal=",")
    np.log2(tpm + 1).T.to_csv(tmp_path / "turned.tsv", sep="\t")
    tpm.assign(Length=1000, gene=tpm.index).to_csv(tmp_path / "last.csv", index=False)
    replicates = pd.concat([means.add_suffix(f"_{n}") for n in (1, 2)], axis=1)
    for given in (
        tmp_path / "german.csv",
        tmp_path / "turned.tsv",
        tmp_path / "last.csv",
        np.log1p(tpm / 100),
        replicates,
    ):
        found = Reference.from_profiles(given)
        assert (list(found.cell_types.index), found.genes) == (TYPES, expected.genes)
        np.testing.assert_allclose(found._profiles.means, expected._profiles.means, atol=1e-3)
    assert table_kind(tmp_path / "german.csv") == "profiles"


def test_profiles_label_a_query(mdata, means):
    assert (
        accuracy(reuse(SCBRIDGE, changed(mdata, rna=None), Reference.from_profiles(means))) > GOOD
    )


def test_tables_that_could_be_either(means, tmp_path):
    (means > 1).astype(int).to_csv(tmp_path / "marks.csv")
    with refused("could be markers or mean profiles"):
        table_kind(tmp_path / "marks.csv")
    with refused("are genes or types"):
        Reference.from_profiles(means[:5])
    with refused("negative values"):
        Reference.from_profiles(means.sub(means.mean(axis=1), axis=0))
    means.assign(**{"Type 2": [1, 2, "high", *range(len(means) - 3)]}).to_csv(tmp_path / "a.csv")
    with refused("Row 4", "'high' under 'Type 2'"):
        Reference.from_profiles(tmp_path / "a.csv")


def test_an_atlas_from_a_local_copy(real_data, tmp_path):
    assert len(scbridge.datasets.atlases()) == 76
    (folder := tmp_path / "atlases/Mouse/Adult").mkdir(parents=True)
    shutil.copy(real_data / "profiles/Lung_MCA.RData", folder)
    reference = scbridge.datasets.atlas("mouse/lung", cache_dir=tmp_path)
    assert (reference.name, reference.species) == ("mouse/lung", "mouse")
    assert reference.citation.startswith("Han et al. 2018")
    cells = scbridge.io.read(real_data / "organs/lung_injury.h5ad")
    assert pd.Series(reuse(SCBRIDGE, cells, reference).predict()).mode()[0] == "AT2.cell"


def test_an_atlas_that_cannot_be_had(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("no network")

    monkeypatch.setattr("pooch.retrieve", offline)
    with refused("Mouse/Adult/Lung_MCA.RData", f"save it as {tmp_path}/atlases/Mouse/Adult"):
        scbridge.datasets.atlas("mouse/lung", cache_dir=tmp_path)
    with refused("no atlas 'mouse/lungs'", "'mouse/lung'"):
        scbridge.datasets.atlas("mouse/lungs")
