"""The recipes of docs/hand-over.md, run as they are printed, against the real packages."""

import gzip
from pathlib import Path

import anndata
import matplotlib
import mudata
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import scbridge
from scbridge.cli import app
from scbridge.pl import _layout
from tests import recipes

pytestmark = pytest.mark.filterwarnings("ignore:::mudata", "ignore:::anndata", "ignore:.*of fork")

SECTIONS = [
    *("", "Pseudobulk with scanpy", "Fragments and coverage with SnapATAC2"),
    *("Motifs with SnapATAC2", "Composition with scCODA", "cellxgene"),
]


def run(heading, **names):
    return recipes.run(recipes.recipes("hand-over.md", heading), **names)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run of the command, with repeated symbols and with more cells among the peaks."""
    folder = tmp_path_factory.mktemp("run")
    data = scbridge.datasets.simulate(n_reference=200, n_query=200, n_genes=600, n_types=3)
    query = data["atac"][:180].copy()
    query.obs["sample"], query.obs["condition"] = [*"abcd"] * 45, [*"xxyy"] * 45
    query.var_names = [*query.var_names[:-1], query.var_names[0]]
    for name, adata in {"atlas": data["rna"], "donor": query, "open": data["peaks"]}.items():
        adata.write_h5ad(folder / f"{name}.h5ad")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(scbridge.report, "write", lambda *args, **options: None)
        line = "run atlas.h5ad donor.h5ad --peaks open.h5ad --out results"
        result = CliRunner().invoke(app, line.split())
    assert result.exit_code == 0, result.output
    return folder


@pytest.fixture(params=["the command", "python"])
def mdata(request, folder, monkeypatch):
    monkeypatch.chdir(folder)
    mdata = run("")["mdata"]
    if request.param == "python":  # as training leaves it, and not as a file stores it
        scbridge.SCBRIDGE.load("results/model", mdata).relabel()
    return mdata


def test_every_recipe_is_in_a_section_that_is_run():
    found = [block for name in SECTIONS for block in recipes.recipes("hand-over.md", name)]
    assert found == recipes.recipes("hand-over.md")


@pytest.mark.skipif(not hasattr(mudata, "set_options"), reason="this mudata has no such option")
def test_the_results_open_with_the_option_that_pertpy_sets(folder):
    with mudata.set_options(pull_on_update=False):
        assert mudata.read_h5mu(folder / "results/result.h5mu")["donor"].n_obs == 180


def test_snapatac2_finds_a_motif_that_was_planted_in_marker_peaks(mdata):
    snap = pytest.importorskip("snapatac2")
    pytest.importorskip("pyfaidx")
    peaks, word = scbridge.tl.differential_peaks(mdata), "GATTACAGGCTA"
    places = peaks["peak"].str.extract(r"(.+):(\d+)-(\d+)").astype({1: int, 2: int})
    planted = places[peaks["cell_type"] == "Type 1"].head(30)
    with Path("genome.fa").open("wb") as file:
        for chrom, end in places.groupby(0)[2].max().items():
            bases = bytearray(b"A" * end)
            for start in planted[1][planted[0] == chrom]:
                bases[start + 9 : start + 21] = word.encode()
            file.write(b">%s\n%s\n" % (chrom.encode(), bases))
    motif = snap.PyDNAMotif("planted", np.eye(4)[[*map("ACGT".index, word)]] * 0.96 + 0.01)
    found = run("Motifs with SnapATAC2", mdata=mdata, motifs=[motif], scbridge=scbridge)
    changes = {name: table["log2(fold change)"][0] for name, table in found["enriched"].items()}
    assert max(changes, key=changes.get) == "Type 1"


def test_scanpy_sums_the_peaks_of_each_type(mdata):
    sums, peaks = run("Pseudobulk with scanpy", mdata=mdata)["bulk"], mdata["donor_peaks"]
    expected = peaks.to_df().groupby(peaks.obs["scbridge_label"], observed=True).sum()
    assert list(sums) == ["donor", "donor_peaks"]
    bulk = sums["donor_peaks"]
    assert sorted(bulk.obs_names) == sorted(expected.index)
    np.testing.assert_array_equal(bulk[list(expected.index)].layers["sum"], expected)


def test_sccoda_counts_the_types_of_each_sample(mdata):
    pytest.importorskip("pertpy")
    counts, obs = run("Composition with scCODA", mdata=mdata)["coda"]["coda"], mdata["donor"].obs
    expected = pd.crosstab(obs["sample"], obs["scbridge_label"])
    np.testing.assert_array_equal(counts[list(expected.index), list(expected)].X, expected)


def test_the_file_for_cellxgene_has_a_layout_and_distinct_names(mdata, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
    var = mdata["donor"].var
    var["symbol"], var.index.name = pd.Categorical(var.index), "symbol"  # as CELLxGENE has them
    run("cellxgene", mdata=mdata)
    cells = anndata.read_h5ad("labelled.h5ad")
    assert (cells.var_names.is_unique, mdata["donor"].var_names.is_unique) == (True, False)
    assert np.isfinite(cells.obsm["X_scbridge_query_umap"]).all()
    assert list(cells.obs["scbridge_label"]) == list(mdata["donor"].obs["scbridge_label"])


def test_snapatac2_exports_each_types_own_fragments(mdata, tmp_path, monkeypatch):
    pytest.importorskip("snapatac2")
    monkeypatch.chdir(tmp_path)
    labels, rng = mdata["donor"].obs["scbridge_label"], np.random.default_rng(0)
    starts = np.sort(rng.choice(90_000, 2_000, replace=False))
    cells = rng.choice([*labels.index, "not-a-cell"], len(starts))
    table = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 100, "cell": cells})
    table.assign(reads=1).to_csv("fragments.tsv.gz", sep="\t", header=False, index=False)
    run("Fragments and coverage with SnapATAC2", mdata=mdata, genome={"chr1": 100_000})
    types = table.groupby(table["cell"].map(labels.astype(str)))
    assert len(list(Path("by_type").iterdir())) == 2 * len(types) == 2 * labels.nunique()
    for name, own in types:
        with gzip.open(f"by_type/{name}.bed.gz", "rt") as file:
            assert sorted(int(line.split("\t")[1]) for line in file) == list(own["start"])
        assert Path(f"by_type/{name}.bw").read_bytes()[:4] == b"\x26\xfc\x8f\x88"  # bigWig
