"""The Python of the manual, run as it is printed, but on few cells and for few epochs."""

from functools import partial, partialmethod
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scvi

import scbridge
from scbridge.pl import _layout
from tests.cli.test_inputs import write_10x, write_fragments
from tests.recipes import recipes, run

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


def test_get_a_reference():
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
