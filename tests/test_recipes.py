"""The Python of the manual, run as it is printed, but on few cells and for few epochs."""

import re
from functools import partial, partialmethod
from pathlib import Path

import matplotlib.pyplot as plt
import mudata
import numpy as np
import pandas as pd
import pytest
import scanpy
import scvi
from anndata import AnnData
from typer.testing import CliRunner

import scbridge
from scbridge.cli import app
from scbridge.pl import _layout
from tests.cli.test_inputs import write_10x, write_fragments
from tests.helpers import changed
from tests.recipes import DOCS, recipes, run

pytestmark = pytest.mark.filterwarnings("ignore:::mudata", "ignore:::anndata", "ignore:.*of fork")

SIZES = {"n_reference": 200, "n_query": 200, "n_genes": 600, "n_peaks": 2400, "n_types": 3}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """Small simulated data, with the annotation that the pages name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scvi.settings, "logging_dir", tmp_path / "scvi_log")
    monkeypatch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
    simulate = partial(scbridge.datasets.simulate, **SIZES)
    monkeypatch.setattr(scbridge.datasets, "simulate", simulate)
    data = simulate()
    genes = data["rna"].var.assign(source=".", kind="gene", score=".", frame=".")
    genes["attributes"] = [f"gene_name {name};" for name in genes.index]
    columns = ["chrom", "source", "kind", "start", "end", "score", "strand", "frame", "attributes"]
    genes[columns].to_csv("genes.gtf.gz", sep="\t", header=False, index=False)
    return data


@pytest.mark.parametrize("page", ["command.md", "install.md"])
def test_pages_of_the_shell_have_no_python(page):
    assert not recipes(page)


def test_quick_start(data):
    for name in ("rna", "peaks"):
        data[name].write_h5ad(f"{name}.h5ad")
    found = run(recipes("quick-start.md"))
    assert list(found["mdata"].mod) == ["rna", "atac", "peaks"]
    obs = found["model"].adata["atac"].obs
    assert list(obs["scbridge_label"][:20]) == list(data["atac"].obs["cell_type"][:20])
    assert Path("report.html").is_file()


def test_the_shell_line_that_draws_the_quick_start(data):
    plt.switch_backend("agg")
    for name in ("rna", "atac", "peaks"):
        data[name].write_h5ad(f"{name}.h5ad")
    page = (DOCS / "quick-start.md").read_text(encoding="utf-8")
    (command,) = re.findall(r"^scbridge (run rna.*)", page, re.MULTILINE)
    assert CliRunner().invoke(app, command).exit_code == 0
    run(re.findall(r"python -c '(.*)'", page))
    assert Path("figures/scbridge_umap.pdf").read_bytes().startswith(b"%PDF")


def test_review():
    found = run(recipes("review.md"))
    obs = found["mdata"]["atac"].obs
    expected = {"Novel 1": "Progenitor", "Type 1": "Lymphoid", "Type 2": "Lymphoid"}
    assert np.mean(obs["scbridge_label"] == obs["cell_type"].astype(str).replace(expected)) > 0.9


def test_compare(monkeypatch):
    monkeypatch.setitem(scbridge.datasets.simulate.keywords, "n_query", 600)
    found = run(recipes("compare.md"))
    assert found["changes"]["q_value"].min() > 0.05
    assert len(Path("markers.bed").read_text().splitlines()) == len(found["found"]) > 20
    assert len(Path("links.bedpe").read_text().splitlines()) == 500


def test_get_a_reference(monkeypatch):
    monkeypatch.setattr(scbridge.datasets, "simulate", scbridge.datasets.simulate.func)
    found = run(recipes("get-a-reference.md"))
    assert np.mean(found["model"].predict() == found["mdata"]["atac"].obs["cell_type"]) > 0.9
    assert list(found["reference"].cell_types.index) == ["B", "CD4 T", "NK"]


def test_inputs(data):
    write_10x(Path("counts"), data["rna"], "Gene Expression")
    data["rna"].obs.to_csv("labels.csv")
    peaks = data["peaks"][:40]
    for name in ("donor1", "donor2/outs", "s1"):
        write_fragments(write_10x(Path(name), peaks, "Peaks") / "fragments.tsv.gz", peaks)
    adata = peaks.copy()
    adata.obs_names = "s1_" + adata.obs_names
    found = run(recipes("inputs.md"), scbridge=scbridge, adata=adata)
    assert list(found["rna"].obs["cell_type"]) == list(data["rna"].obs["cell_type"])
    assert found["study"]["atac"].obs["sample"].value_counts().to_dict() == dict.fromkeys(
        ["donor1", "donor2"], 40
    )
    assert list(found["activity"].obs_names) == list(adata.obs_names)


def test_reuse(data, monkeypatch):
    for package in ("huggingface_hub", "igraph", "scib_metrics"):
        pytest.importorskip(package)
    monkeypatch.setattr(scvi.settings, "_seed", None)  # which is put back afterwards
    scvi.settings.seed = 0
    quick = {
        scvi.model.SCANVI: {"plan_kwargs": {"lr": 1e-2, "classification_ratio": 2000}},
        scvi.model.PEAKVI: {"lr": 1e-2},
    }
    for cls, options in quick.items():
        monkeypatch.setattr(cls, "train", partialmethod(cls.train, 12, batch_size=32, **options))
    first, *others = recipes("reuse.md")
    names = run([first], new_activity=data["atac"].copy(), new_peaks=data["peaks"].copy())
    types = names["mdata"]["rna"].obs["cell_type"]
    names["mdata"]["rna"].obs["partial"] = np.where(np.arange(len(types)) % 4, types, "Unknown")
    found = run(others, **names)
    labels = found["mdata"]["atac"].obs["scbridge_label"]
    assert list(found["hub"].model.predict()) == list(labels)
    assert found["new"]["atac"].obs["scbridge_label"].notna().all()
    assert isinstance(found["table"], pd.DataFrame)
    assert found["joint"].obs["leiden"].nunique() > 1


@pytest.fixture
def briefly(monkeypatch):
    """Train for one epoch, and give the names that the pages take for granted."""
    for cls in (scbridge.SCBRIDGE, scbridge.GCNSC):
        monkeypatch.setattr(cls, "train", partialmethod(cls.train, 1, enable_progress_bar=False))
    return {"scbridge": scbridge, "SCBRIDGE": scbridge.SCBRIDGE, "mudata": mudata}


def is_right(adata, key="scbridge"):
    return np.mean(adata.obs[f"{key}_best_match"].astype(str) == adata.obs["cell_type"]) > 0.85


def queries(mdata):
    return [source.modality for source in scbridge.SCBRIDGE(mdata)._layout.queries]


@pytest.mark.parametrize("page", ["results.md", "gcnsc.md", "scbridge.md", "what-i-have.md"])
def test_pages_that_label_the_simulated_cells(page, data, briefly):
    obs = run(recipes(page), mdata=data, **briefly)["mdata"]["atac"].obs
    labels = obs["gcnsc_label" if page == "gcnsc.md" else "scbridge_label"].astype(str)
    assert np.mean(labels == obs["cell_type"].astype(str).replace("Novel 1", "Unknown")) > 0.85


def test_short_recipes(data, briefly):
    scbridge.SCBRIDGE.setup_mudata(data)
    model = run(recipes("api.md"), mdata=data, **briefly)["model"]
    assert model.hyperparameters.structure_weight == 2
    rna = run(recipes("imputation.md"))["rna"]
    assert rna.layers["imputed"].nnz > rna.X.nnz
    parts = {"rna": data["rna"], "gene_activity": data["atac"], "peaks": data["peaks"]}
    assert is_right(run(recipes("../README.md"), **parts)["mdata"]["atac"])


def test_data(data, briefly):
    first, species, nested, several = ([block] for block in recipes("data.md"))
    parts = {"rna": data["rna"], "gene_activity": data["atac"], "peaks": data["peaks"]}
    data["atac"].obs["sample"] = [*"ab"] * 100
    mdata = run(first, **parts)["mdata"]
    run(nested, mdata=mdata, **briefly)
    assert scbridge.SCBRIDGE(mdata)._layout.classes.levels == ["lineage", "cell_type"]
    other = AnnData(data["rna"].X, var=data["rna"].var[[]])
    run(several, mdata=(mdata := changed(data, rna2=other.copy())), **briefly)
    assert queries(mdata) == ["atac", "rna2"]
    other.var_names = other.var_names.str.lower()
    pd.Series(other.var_names, data["rna"].var_names).to_csv("mart_export.txt", sep="\t")
    run(species, mdata=(mdata := changed(data, mouse=other)), **briefly)
    assert queries(mdata) == ["mouse"]


def test_bridge(data, briefly):
    first, annotated, apart, kept = ([block] for block in recipes("bridge.md"))
    mdata = changed(data, multiome_rna=rna_of(data))
    run(first, mdata=mdata, **briefly)
    assert mdata["atac"].obs["scbridge_paired"].all()
    new_peaks = data["peaks"].copy()
    run(kept, mdata=mdata, new_peaks=new_peaks, **briefly)
    assert is_right(new_peaks)
    run(annotated, mdata=(mdata := changed(mdata, rna=None)), **briefly)
    assert queries(mdata) == ["atac"]
    bridge = {f"bridge_{name}": data[name].copy() for name in ("atac", "peaks")}
    run(apart, mdata=(mdata := changed(data, **bridge, bridge_rna=rna_of(data))), **briefly)
    assert queries(mdata) == ["atac", "bridge_atac"]


def rna_of(data):
    """Give each ATAC cell the RNA of a reference cell of its type."""
    rows = data["rna"].obs.groupby("cell_type", observed=True).indices
    types = enumerate(data["atac"].obs["cell_type"])
    rna = data["rna"].X[[rows[name][i % len(rows[name])] for i, name in types]]
    return AnnData(rna, data["atac"].obs[["cell_type"]].copy(), data["rna"].var[[]])


def test_references(data, briefly):
    rna, peaks = data["rna"], data["peaks"]
    parts = {"baron": rna[:100], "xin": rna[100:], "query": data["atac"], "new_rna": rna}
    parts |= {"annotated_peaks": peaks[:100], "new_peaks": peaks[100:]}
    parts = {name: adata.copy() for name, adata in parts.items()}
    found = run(recipes("references.md"), **parts, **briefly)
    assert is_right(found["new_peaks"])
    assert found["new_rna"].obs["scbridge_best_match"].nunique() > 1


def test_counting_and_scaling(data, briefly, monkeypatch):
    """The recipe for several processes is in test_distributed.py."""
    distributed = pytest.importorskip("dask.distributed")
    for name in ("rna", "atac", "peaks"):
        data[name].write_h5ad(f"{name}.h5ad")
    peaks = data["peaks"][:40]
    for name in ("a", "b"):
        write_fragments(write_10x(Path(name), peaks, "Peaks") / "fragments.tsv.gz", peaks)
    local = partial(distributed.Client, processes=False, n_workers=1, dashboard_address=None)
    monkeypatch.setattr(distributed, "Client", lambda address: local())
    found = run(recipes("scaling.md")[:2], folders=["a", "b"], **briefly)
    assert is_right(found["mdata"]["atac"])
    assert found["study"]["atac"].n_obs == 80
    fragments = write_fragments(Path("fragments.tsv.gz"), peaks)
    fragments.write_bytes(fragments.read_bytes() * 8)
    Path("barcodes.tsv").write_text("\n".join(peaks.obs_names))
    found = run(recipes("gene-activity.md"), peaks=data["peaks"], rna=data["rna"])
    assert list(found["mdata"]["atac"].obs_names) == list(peaks.obs_names)


def test_plots_and_migrating(data, briefly, monkeypatch):
    for name in ("rna", "atac"):
        data[name].var_names = ["MS4A1", "PAX5", "NKG7", "GNLY", *data[name].var_names[4:]]
    data["atac"].obs["leiden"] = [*"01"] * 100
    scbridge.SCBRIDGE.setup_mudata(mdata := changed(data))
    scbridge.SCBRIDGE(mdata).train()
    Path("results").mkdir()
    mdata.write("results/result.h5mu")

    def flat(adata):  # scanpy's own graph and layout take a minute to compile
        adata.obsm["X_umap"] = adata.obsm["X_scbridge"][:, :2]

    monkeypatch.setattr(scanpy.pp, "neighbors", lambda adata, use_rep: adata.obsm[use_rep])
    monkeypatch.setattr(scanpy.tl, "umap", flat)
    joint = run(recipes("plots.md"))["joint"]
    assert joint.uns["cell_type_colors"][0][:7] == scbridge.pl.palette(mdata)["Type 1"]
    assert "against “leiden”" in Path("report.html").read_text(encoding="utf-8")
    assert run(recipes("migrating.md"))["target"].obsm["Embedding"].shape == (200, 64)
    plt.close("all")
