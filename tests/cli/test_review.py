"""From a list of markers to renamed results, through the command."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scbridge
from scbridge._formats.write import write_mudata
from scbridge.pl import _layout
from tests.cli.test_commands import command, contents, succeed

pytestmark = pytest.mark.filterwarnings("ignore:::mudata")
SAVED = Path(__file__).parents[1] / "saved/format-3/results.h5mu"
CHOSEN = "--key", "scbridge_default", "--query", "atac"


@pytest.fixture(autouse=True)
def _quick_layout(monkeypatch, tmp_path):
    monkeypatch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
    monkeypatch.chdir(tmp_path)


def test_markers_then_names_from_a_spreadsheet(tmp_path):
    cells = scbridge.datasets.simulate(n_reference=400, n_query=50, n_genes=800, n_types=4)["rna"]
    cells.obs["donor"], cells.obs["diet"] = [*"abcd"] * 100, ["fat", "fat", "lean", "lean"] * 100
    cells.write_h5ad("rna.h5ad")
    means = cells.to_df().groupby(cells.obs["cell_type"], observed=True).mean().T
    lists = {t: (means[t] - means.drop(columns=t).max(axis=1)).nlargest(10).index for t in means}
    pd.DataFrame(lists).to_excel("markers.xlsx", index=False)
    design = "--condition-key", "diet", "--sample-key", "donor"
    succeed("run", "markers.xlsx", "rna.h5ad", "--out", "out", *design)
    before, groups = pd.read_csv("out/labels.csv"), pd.read_csv("out/groups.csv")
    assert np.mean(before["scbridge_label"].to_numpy() == cells.obs["cell_type"]) > 0.9

    files = contents(tmp_path / "out")
    groups.assign(group=groups["group"] + 1, new_name="x").iloc[:, :3].to_csv(
        "bad.csv", index=False
    )
    assert "nothing was renamed" in command("rename", "out", "bad.csv").output
    assert contents(tmp_path / "out") == files

    groups = groups.assign(new_name=["=Mine", *[""] * (len(groups) - 1)], notes="kept")
    groups.loc[1, "label"] = "Second"
    groups.to_csv("out/groups.csv", sep=";", decimal=",", index=False)
    succeed("rename", "out", "out/groups.csv")
    named = (
        before["scbridge_group"].map({1: "'=Mine", 2: "Second"}).fillna(before["scbridge_label"])
    )
    assert list(pd.read_csv("out/labels.csv")["scbridge_label"]) == list(named)
    assert list(pd.read_csv("out/groups.csv")["label"][:2]) == ["'=Mine", "Second"]
    assert "kept" in (tmp_path / "out/groups.edited.csv").read_text()
    page = (tmp_path / "out/report.html").read_text()
    assert "(group 2) were labelled “Second”" in page
    assert "lean against fat" in page
    succeed("rename", "out", "--undo")
    pd.testing.assert_frame_equal(pd.read_csv("out/labels.csv"), before)


def test_options_for_cells_are_refused_with_a_table(tmp_path):
    (tmp_path / "markers.csv").write_text("cell_type,gene\nB,MS4A1\nT,CD3E\n")
    result = command("reference", "markers.csv", "--out", "out", "--labels-key", "x")
    assert "--labels-key is for a reference of cells" in result.output
    succeed("reference", "markers.csv", "--out", "out")
    assert scbridge.Reference.load("out").genes == ["CD3E", "MS4A1"]


@pytest.mark.parametrize("name", ["result.h5mu", "mine.h5mu"])
def test_renaming_keeps_every_matrix_of_the_file(name):
    mdata = scbridge.io.read(SAVED)
    atac = mdata["atac"]
    atac.layers["twice"], atac.raw = 2 * atac.X, atac[:, :50].copy()
    atac.obsp["near"], atac.varm["loadings"] = atac.X @ atac.X.T, np.ones((atac.n_vars, 2))
    write_mudata(mdata, Path(name))
    Path("names.csv").write_text("1,Mine\n")
    succeed("rename", name, "names.csv", *CHOSEN)
    found = scbridge.io.read(name)
    assert (found["atac"].obs["scbridge_default_label"] == "Mine").any()
    for ours, theirs in (
        *((found[modality].X, part.X) for modality, part in mdata.mod.items()),
        (found["atac"].layers["twice"], atac.layers["twice"]),
        (found["atac"].raw.X, atac.raw.X),
        (found["atac"].obsp["near"], atac.obsp["near"]),
        (found["atac"].varm["loadings"], atac.varm["loadings"]),
    ):
        assert (ours != theirs).sum() == 0


def test_renaming_goes_through_a_link():
    shutil.copy(SAVED, "real.h5mu")
    Path("link.h5mu").symlink_to("real.h5mu")
    Path("names.csv").write_text("1,Mine\n")
    succeed("rename", "link.h5mu", "names.csv", *CHOSEN)
    assert Path("link.h5mu").is_symlink()
    assert "Mine" in set(scbridge.io.read("real.h5mu")["atac"].obs["scbridge_default_label"])
