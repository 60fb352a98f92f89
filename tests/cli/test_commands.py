"""The commands, from end to end. test_inputs.py covers the input, test_output.py the folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import mudata
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import scbridge
from scbridge.cli import app
from scbridge.pl import _layout
from scbridge.report import _page

pytestmark = pytest.mark.filterwarnings("ignore:::mudata", "ignore:.*use of fork")

NAMES = ["=1+1", "-1", 'a/b, "naïve"']
OUTPUTS = [".scbridge.json", "groups.csv", "labels.csv", "model", "report.html", "result.h5mu"]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    result = command(*arguments)
    assert result.exit_code == 0, result.output
    return result


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def accuracy(path, query="atac", key="scbridge"):
    obs = mudata.read_h5mu(path / "result.h5mu")[query].obs
    return scbridge.metrics.accuracy(obs["cell_type"], obs[f"{key}_label"])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    mdata = scbridge.datasets.simulate(n_reference=600, n_query=600, n_types=6)
    for adata in mdata.mod.values():
        adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories([*NAMES, *"BCD"])
    mdata["rna"].write_h5ad(folder / "rna.h5ad")
    for name in ("atac", "peaks"):
        mdata[name][:300].copy().write_h5ad(folder / f"{name}.h5ad")
        later = mdata[name][300:].copy()
        later.obs_names = mdata[name].obs_names[:300]
        later.write_h5ad(folder / f"{name}2.h5ad")
    return folder


@pytest.fixture(scope="module")
def run(data):
    files = data / "rna.h5ad", data / "atac.h5ad", "--peaks", data / "peaks.h5ad"
    return "run", *files, "--max-rounds", 1


@pytest.fixture(scope="module")
def finished(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("first") / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
        succeed(*run, "--out", out, "--seed", 3)
    return out


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(_page, "_image", lambda *args, **options: ("data:,", 0))


@pytest.fixture
def no_training(finished, monkeypatch):
    """Stand in for training with a run that is finished, to test what follows it."""

    def load(mdata, **options):
        return model_class.load(finished / "model", mudata.read_h5mu(finished / "result.h5mu"))

    model_class, load.setup_mudata = scbridge.SCBRIDGE, lambda *args, **keywords: None
    monkeypatch.setitem(vars(scbridge), "SCBRIDGE", load)
    monkeypatch.setattr(model_class, "train", lambda *args, **options: None)


def test_help_and_version_import_nothing_heavy():
    for flag, expected in (("--help", "predict"), ("--version", scbridge.__version__)):
        line = [sys.executable, "-X", "importtime", "-m", "scbridge", flag]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        assert expected in done.stdout
        assert not re.search(r"\| +(numpy|pandas|matplotlib)$", done.stderr, re.MULTILINE)


def test_a_log_holds_plain_lines(run, tmp_path):
    code = "from scbridge import cli, report; report.write = lambda *a, **k: None; cli.main()"
    line = [sys.executable, "-c", code, *map(str, run), "--out", tmp_path]
    done = subprocess.run(line, capture_output=True, check=True)
    assert b"Query 'atac': 300 cells, assay atac" in done.stdout
    assert not re.search(rb"\x1b|\r", done.stdout + done.stderr)


def test_demo(tmp_path):
    result = succeed("demo", "--out", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [*OUTPUTS, "umap.png"]
    obs = mudata.read_h5mu(tmp_path / "result.h5mu")["atac"].obs.query("lineage != 'Novel'")
    score = scbridge.metrics.accuracy(obs["cell_type"], obs["scbridge_label"])
    assert score > 0.8
    assert f"accuracy {score:.1%}" in result.output
    assert "simulated data" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_run_writes_everything(finished, data):
    assert sorted(path.name for path in finished.iterdir()) == OUTPUTS
    assert accuracy(finished) > 0.85
    mdata = mudata.read_h5mu(finished / "result.h5mu")
    assert list(mdata.mod) == ["rna", "atac", "atac_peaks"]
    assert (mdata["atac"].X != scbridge.io.read(data / "atac.h5ad").X).nnz == 0
    assert "X_scbridge_umap" in mdata["atac"].obsm
    assert mdata.uns["scbridge"]["seed"] == 3
    model = scbridge.SCBRIDGE.load(finished / "model", mdata)
    assert list(model.predict()) == list(mdata["atac"].obs["scbridge_label"])


def test_labels_csv_starts_with_barcodes_and_holds_no_formula(finished):
    obs = mudata.read_h5mu(finished / "result.h5mu")["atac"].obs
    table = pd.read_csv(finished / "labels.csv", dtype={"scbridge_label": str})
    assert (finished / "labels.csv").read_bytes().startswith(b"Barcode,scbridge_label,")
    assert list(table["Barcode"]) == list(obs.index)
    expected = obs["scbridge_label"].astype(str).replace("=1+1", "'=1+1")
    assert list(table["scbridge_label"]) == list(expected)
    assert {"'=1+1", *NAMES[1:]} <= set(expected)
    np.testing.assert_allclose(table.scbridge_confidence, obs.scbridge_confidence, atol=0.0051)


def test_backed_gives_the_same_labels_and_leaves_the_inputs(
    run, finished, data, tmp_path, no_plots
):
    before = contents(data)
    succeed(*run, "--out", tmp_path, "--seed", 3, "--backed")
    assert contents(data) == before
    assert (tmp_path / "labels.csv").read_bytes() == (finished / "labels.csv").read_bytes()
    assert mudata.read_h5mu(tmp_path / "result.h5mu")["atac"].X is None


@pytest.mark.filterwarnings("error::FutureWarning:scbridge.cli._steps.label_tables")
def test_gcnsc_labels_several_queries_with_equal_barcodes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
    succeed(
        *("run", data / "rna.h5ad", data / "atac.h5ad", data / "atac2.h5ad", "--model", "gcnsc"),
        *("--peaks", f"atac={data / 'peaks.h5ad'}", "--peaks", f"atac2={data / 'peaks2.h5ad'}"),
        *("--labels-key", "lineage", "--labels-key", "cell_type", "--out", tmp_path),
    )
    assert accuracy(tmp_path, "atac2", "gcnsc") > 0.8
    table = pd.read_csv(tmp_path / "labels.csv", index_col="Barcode")
    second = pd.read_csv(tmp_path / "labels-by-sample" / "atac2.csv", index_col="Barcode")
    assert table.index.is_unique
    assert {"gcnsc_label_lineage", "gcnsc_confidence_cell_type", "query"} <= set(table)
    assert list(second.index) == list(scbridge.io.read(data / "atac2.h5ad").obs_names)
    assert list(table["gcnsc_label"]["atac2_" + second.index]) == list(second["gcnsc_label"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "10.1093/bib/bbad081" in page
    assert "Selection by round" not in page


def test_predict_labels_a_new_sample(finished, data, tmp_path, no_plots):
    before = contents(finished)
    sample = data / "atac2.h5ad", "--peaks", data / "peaks2.h5ad"
    succeed("predict", finished / "model", *sample, "--out", tmp_path)
    assert accuracy(tmp_path, "atac2") > 0.85
    assert "a saved reference" in (tmp_path / "report.html").read_text(encoding="utf-8")
    refused = command("predict", finished, *sample, "--out", finished, "--overwrite")
    assert "would replace the input" in refused.output
    assert contents(finished) == before
    assert "There is no model" in command("predict", data, *sample, "--out", tmp_path / "x").output


def test_predict_refuses_the_paper_recipe(data, tmp_path):
    saved = Path(__file__).parents[1] / "saved" / "format-2" / "scbridge_paper"
    result = command("predict", saved, data / "atac2.h5ad", "--out", tmp_path / "out")
    assert "has the paper recipe" in result.output


@pytest.fixture
def earlier(tmp_path):
    for name in ("labels.csv", "report.html", "notes.txt"):
        (tmp_path / name).write_text("earlier")
    return tmp_path


def test_output_is_kept_unless_overwritten(run, earlier, no_training, no_plots):
    before = contents(earlier)
    result = command(*run, "--out", earlier)
    assert (result.exit_code, "Pass --overwrite" in result.output) == (1, True)
    assert contents(earlier) == before
    succeed(*run, "--out", earlier, "--overwrite")
    assert [name for name, text in contents(earlier).items() if text == b"earlier"] == [
        "notes.txt"
    ]


def test_a_failing_report_keeps_the_results(run, earlier, no_training, no_plots):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_page, "_image", lambda *args, **options: 1 / 0)
        result = command(*run, "--out", earlier, "--overwrite")
    assert result.exit_code == 1
    assert "Could not write report.html (ZeroDivisionError" in result.output
    assert accuracy(earlier) > 0.85
    assert not (earlier / "report.html").exists()
    assert "not finished" not in succeed("report", earlier).output
    assert "300 cells labelled" in (earlier / "report.html").read_text(encoding="utf-8")
    assert "Pass --overwrite" in command("report", earlier).output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rna.h5ad nothing.h5ad", "nothing.h5ad does not exist"),
        ("rna.h5ad rna.h5ad", "both the reference and a query"),
        ("rna.h5ad atac.h5ad atac.h5ad", "given twice"),
        ("rna.h5ad atac.h5ad --labels-key type", "Set --labels-key; likely columns: 'cell_type'"),
        ("rna.h5ad atac.h5ad --batch-key donor", "--batch-key is 'donor', which atac.h5ad lacks"),
        ("rna.h5ad atac.h5ad --batch-key atca=lineage", "is for 'atca'.*'rna', 'atac'"),
        ("rna.h5ad atac.h5ad --layer rna=counts", "--layer is 'counts', which rna.h5ad lacks"),
        ("rna.h5ad atac.h5ad --query-labels-key x", "--query-labels-key is 'x'"),
        ("rna.h5ad atac.h5ad --compare leiden", "--compare is 'leiden', which no query has"),
        ("rna.h5ad atac.h5ad --assay dna", "Choose from 'rna', 'atac'"),
        ("rna.h5ad atac.h5ad --query atac", "no query file has"),
        ("rna.h5ad atac.h5ad --reference rna", "has only one"),
        ("rna.h5ad atac.h5ad --orthologs nothing.csv", "nothing.csv does not exist"),
        ("rna.h5ad atac.h5ad --barcodes rna.h5ad", "chooses cells from fragments"),
        ("rna.h5ad atac.h5ad --peaks atac2.h5ad", "needs one matrix of peaks"),
        ("rna.h5ad atac.h5ad --peaks peaks.h5ad --no-peaks", "contradict"),
        ("rna.h5ad peaks.h5ad --peaks peaks2.h5ad", "holds peaks itself"),
        ("rna.h5ad atac.h5ad atac2.h5ad --peaks peaks.h5ad", "--peaks NAME=VALUE"),
        ("rna.h5ad atac.h5ad --model gcnsc --max-rounds 2", "for --model scbridge only"),
        ("atac.h5ad peaks.h5ad", r"Pass gene coordinates \(.*\) as --annotation"),
        ("rna.h5ad atac.h5ad --out rna.h5ad/out", "rna.h5ad is a file"),
    ],
)
def test_a_mistake_gives_one_message(data, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(data)
    result = command("run", "--out", tmp_path / "out", *line.split())
    assert result.exit_code == 1
    assert re.search(message, result.output), result.output
    assert result.output.count("Error:") == 1
    assert not (tmp_path / "out").exists()


def test_running_out_of_memory_names_a_way_out(run, tmp_path, monkeypatch):
    def exhaust(*args, **options):
        raise MemoryError

    monkeypatch.setattr(scbridge.io, "read", exhaust)
    assert "Out of memory. Pass --backed" in command(*run, "--out", tmp_path).output


def test_output_that_cannot_be_written(run, data, tmp_path, monkeypatch):
    (tmp_path / "model").write_text("mine")
    assert "model is a file" in command(*run, "--out", tmp_path, "--overwrite").output
    (tmp_path / "labels.csv").mkdir()
    assert "labels.csv is in the way" in command(*run, "--out", tmp_path, "--overwrite").output
    assert "holds no results" in command("report", data / "rna.h5ad").output
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    assert "Cannot write to" in command(*run, "--out", tmp_path / "new").output
