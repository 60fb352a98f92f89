"""The output folder, with made-up results in place of a trained model."""

import errno
import multiprocessing
import os
import resource
import shutil
import signal
from itertools import count
from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import scbridge
from scbridge import InputError
from scbridge._files import files_under
from scbridge._formats.bundle import bundle
from scbridge.cli import app
from scbridge.cli._options import Settings
from scbridge.cli._steps import output
from scbridge.cli._steps.folder import RECORD, claim
from scbridge.cli._steps.output import OutputError, check_writable, results_folder, write_outputs

pytestmark = pytest.mark.filterwarnings("ignore:::mudata", "ignore:.*use of fork")

FILES = ["labels.csv", "model/model.pt", "report.html", "result.h5mu"]


class Model:
    """Labels every cell `label`, which then shows in each file."""

    def __init__(self, label="first", queries=("a", "b"), **columns):
        obs = pd.DataFrame({"label": label, **columns}, index=["x", "y", "z"]).add_prefix("run_")
        self.label, self.queries = label, list(queries)
        self.adata = bundle({q: anndata.AnnData(np.ones((3, 2)), obs.copy()) for q in queries})
        self.adata.uns["run"] = {
            "classes": [label],
            "queries": self.queries,
            "reference": "",
            "levels": ["cell_type"],
            "columns": list(obs),
            "diagnostics": {query: {"batch_key": ""} for query in queries},
        }

    def save(self, folder):
        folder.mkdir()
        (folder / "model.pt").write_text(self.label)


@pytest.fixture(autouse=True)
def _plain_report(monkeypatch):
    def write(mdata, path, title="", **options):
        path.write_text(f"{title} {mdata.uns['run']['classes'][0]}")

    monkeypatch.setattr(scbridge.report, "write", write)


def run(folder, model, overwrite=False, **options):
    with results_folder(Settings(folder, overwrite), more=list(options.get("more", ()))) as out:
        check_writable(model.adata, model.queries, out)
        write_outputs(model, out, **options)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    names = [name for name in files_under(folder) if not name.startswith(".scbridge")]
    return {name: (folder / name).read_bytes() for name in names}


def tables(*samples):
    return [f"labels-by-sample/{sample}.csv" for sample in samples]


def fail(*args, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_candidates_follow_the_fixed_columns(tmp_path):
    columns = {"status": "ambiguous", "candidates": "B | NK", "novelty": 0.5, "novel_group": ""}
    run(tmp_path, Model("B", ["a"], label_lineage="Blood", **columns))
    assert (tmp_path / "labels.csv").read_text().splitlines()[:2] == [
        "Barcode,run_label,run_status,run_novel_group,run_candidates,run_label_lineage",
        "x,B,ambiguous,,B | NK,Blood",
    ]


COLUMNS = {
    "nullable": (pd.array(["u", None, "w"], dtype="string"), ["u", "w"]),
    "categories": (pd.Categorical(pd.array(["u", "u", None], dtype="string")), ["u", "u"]),
    "mixed": ([1, "two", None], ["1", "two"]),
    "mixed categories": (pd.Categorical([1, "1", "a"]), ["1", "1", "a"]),
    "flags": ([True, None, False], [True, False]),
    "floats": (pd.array([0.5, None, 2], dtype="Float64"), [0.5, 2]),
    "integers": (pd.array([1, None, 2], dtype="Int64"), [1, 2]),
    "nothing": ([None] * 3, []),
    "dates": (pd.to_datetime(["2020-01-02", None, None]), ["2020-01-02 00:00:00"]),
    "bins": (pd.cut([1, 1, 5], [0, 2]), ["(0, 2]", "(0, 2]"]),
    "lists": ([[1], [2, 3], []], ["[1]", "[2, 3]", "[]"]),
}


def test_columns_of_any_type_and_name_are_written(tmp_path):
    model = Model()
    a, b = model.adata.mod.values()
    for name, (values, _) in COLUMNS.items():
        a.obs[name] = values
    a.obsm["table"] = a.obs[["mixed"]]
    a.obs_names = a.obs_names.astype("string")
    a.var_names = pd.Index(["ENSG1", "ENSG2"], dtype="string", name="flag")
    a.var["flag"], b.var["flag"] = True, 1
    b.var["CD4/CD8"], b.var["CD4_CD8"], b.var["_index"] = 1, 2, 3
    b.raw = b
    before = a.obs.copy()
    run(tmp_path, model)
    pd.testing.assert_frame_equal(a.obs, before)
    a, b = mudata.read_h5mu(tmp_path / "result.h5mu").mod.values()
    for name, (_, expected) in COLUMNS.items():
        assert list(a.obs[name].dropna()) == expected, name
    assert list(a.obsm["table"]["mixed"].dropna()) == ["1", "two"]
    assert (list(a.var_names), a.var["flag"].dtype) == (["ENSG1", "ENSG2"], bool)
    expected = {"flag": 1, "CD4_CD8_2": 1, "CD4_CD8": 2, "index_name": 3}
    assert dict(b.var.iloc[0]) == dict(b.raw.var.iloc[0]) == expected


def test_what_cannot_be_stored_is_refused(tmp_path):
    model = Model()
    model.adata["a"].uns["odd"] = object()
    with pytest.raises(InputError, match=r"cannot store .*'odd'"):
        run(tmp_path / "new" / "out", model)
    assert not list(tmp_path.iterdir())


def test_too_little_room_is_found_before_training(tmp_path):
    mdata = scbridge.datasets.simulate(n_reference=60, n_query=60, n_genes=1000, n_peaks=3000)
    for name in ("rna", "atac"):
        mdata[name].write_h5ad(tmp_path / f"{name}.h5ad")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        result = command("run", tmp_path / "rna.h5ad", tmp_path / "atac.h5ad", "--out", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.exit_code, result.output.count("Error")) == (1, 1)
    assert "result.h5mu (File too large). Make room" in result.output
    assert sorted(os.listdir(tmp_path)) == ["atac.h5ad", "rna.h5ad"]


@pytest.mark.parametrize("lost", [*FILES[1:], "umap.png"])
def test_a_later_failure_loses_only_its_own_file(tmp_path, monkeypatch, lost):
    more = {"umap.png": lambda folder: (folder / "umap.png").write_text("plot")}
    run(tmp_path, Model(), more=more)
    owners = [(Model, "save"), (scbridge.report, "write"), (mudata, "write_h5mu")]
    if lost in FILES:
        monkeypatch.setattr(*owners[FILES.index(lost) - 1], fail)
    else:
        more[lost] = fail
    with (
        pytest.raises(OutputError, match=r"\(No space left on device\). Kept in .*: labels.csv"),
        results_folder(Settings(tmp_path, True), more=["umap.png"]) as out,
    ):
        write_outputs(Model("second"), out, more=more)
    found = contents(tmp_path)
    assert set(found) == {*FILES, *tables("a", "b"), "umap.png"} - {lost}
    assert b"second" in found["labels.csv"]
    assert not any(b"first" in content for content in found.values())


def test_no_room_for_the_labels_keeps_the_earlier_run(tmp_path, monkeypatch):
    run(tmp_path, Model())
    before = contents(tmp_path)
    monkeypatch.setattr(output, "write_label_tables", fail)
    with pytest.raises(OutputError, match=r"labels.csv \(No space left"):
        run(tmp_path, Model("second"), overwrite=True)
    assert contents(tmp_path) == before


def test_a_folder_belongs_to_one_command_at_a_time(tmp_path):
    run(tmp_path, Model())
    with results_folder(Settings(tmp_path, True)) as out:
        check_writable(Model().adata, "ab", out)  # its forked writer must not free the lock
        with pytest.raises(InputError, match="Another scbridge command is writing"):
            run(tmp_path, Model("second"), overwrite=True)
        assert "Another scbridge command" in command("report", tmp_path, "--overwrite").output
        assert command("report", tmp_path, "--out", tmp_path / "other.html").exit_code == 0
    with pytest.raises(InputError, match="Pass --overwrite"):
        run(tmp_path, Model("second"))


def test_overwrite_removes_the_earlier_files_and_no_others(tmp_path):
    more = {"umap.png": lambda folder: (folder / "umap.png").write_text("plot")}
    run(tmp_path / "first", Model(queries="abc"), more=more)
    folder = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    mine = [*tables("copy", "c"), "model/mdata.h5mu", ".partial-notes/a", "notes.txt"]
    for name in mine:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(folder / tables("a")[0], folder / name)
    with (folder / tables("c")[0]).open("a") as edited:
        edited.write("w,mine\n")
    before = contents(folder)
    with pytest.raises(InputError, match=r"would replace .*c.csv, which no run wrote"):
        run(folder, Model("second", "ac"), overwrite=True)
    assert contents(folder) == before
    run(folder, Model("second", "ad"), overwrite=True)
    found = contents(folder)
    assert set(found) == {*FILES, *tables("a", "d"), *mine}
    assert all(found[name] == before[name] for name in mine)
    assert b"second" in found[tables("a")[0]]


def test_a_plot_of_the_users_is_not_taken_for_the_demos(tmp_path):
    run(tmp_path, Model())
    (tmp_path / "umap.png").write_text("mine")
    run(tmp_path, Model(queries="a"), overwrite=True)
    assert sorted(os.listdir(tmp_path)) == sorted(
        [RECORD, "labels.csv", "model", "report.html", "result.h5mu", "umap.png"]
    )


def test_a_file_made_during_the_run_costs_neither_it_nor_the_labels(tmp_path, caplog):
    with results_folder(Settings(tmp_path)) as out:
        (tmp_path / "labels.csv").write_text("mine")
        write_outputs(Model(), out)
    assert (tmp_path / "labels.csv").read_text() == "mine"
    assert "first" in (tmp_path / "labels.2.csv").read_text()
    assert "labels.2.csv" in caplog.text


def test_a_reference_and_a_run_replace_only_their_own_files(tmp_path):
    rna = scbridge.datasets.simulate(n_reference=90, n_query=30, n_genes=300, n_types=3)["rna"]
    rna.write_h5ad(tmp_path / "rna.h5ad")
    fit = "reference", tmp_path / "rna.h5ad", "--out", (out := tmp_path / "out")
    run(out, Model())
    results = contents(out)
    assert command(*fit).exit_code == 0
    assert "already holds 'reference.npz'. Pass --overwrite" in command(*fit).output
    assert command(*fit, "--overwrite").exit_code == 0
    reference = (out / "reference.npz").read_bytes()
    assert contents(out) == results | {"reference.npz": reference}
    run(out, Model("second", "a"), overwrite=True)
    assert set(contents(out)) == {*FILES, "reference.npz"}
    assert (out / "reference.npz").read_bytes() == reference


def test_a_run_keeps_a_reference_that_a_stored_record_lists(tmp_path):
    with claim(tmp_path, ["reference.npz"], False) as out, out.adding() as scratch:
        (scratch / "reference.npz").write_text("atlas")
    run(tmp_path, Model(), overwrite=True)
    assert (tmp_path / "reference.npz").read_text() == "atlas"


def killed_run(folder, step):
    """Overwrite a folder, and die at the `step`-th rename or removal."""
    steps = count()

    def deadly(method):
        def call(*args, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return method(*args, **options)

        return call

    Path.replace, Path.unlink = deadly(Path.replace), deadly(Path.unlink)
    with results_folder(Settings(folder, True)) as out:
        write_outputs(Model("second", "ac"), out)


def test_a_kill_at_any_moment_leaves_files_of_one_run(tmp_path, caplog):
    run(tmp_path / "first", Model())
    for step in count():
        folder = shutil.copytree(tmp_path / "first", tmp_path / str(step))
        child = multiprocessing.get_context("fork").Process(target=killed_run, args=(folder, step))
        child.start()
        child.join()
        if child.exitcode == 0:
            break
        assert child.exitcode == -signal.SIGKILL
        left = {name: text for name, text in contents(folder).items() if name[0] != "."}
        assert len({b"first" in text for text in left.values()}) <= 1
        if len(left) < len(FILES) + 2:
            assert "has not finished" in command("report", folder).output
            arguments = "predict", folder, tmp_path / "missing.h5ad", "--out", tmp_path / "other"
            assert "has not finished" in command(*arguments).output
        caplog.clear()
        with claim(folder, output.OUTPUTS, True) as out, out.adding() as scratch:
            (scratch / "labels.csv").write_text("third")
        assert "has not finished" in caplog.text or len(left) == len(FILES) + 2
        assert sorted(os.listdir(folder)) == [RECORD, "labels.csv"]
    assert step > 2 * (len(FILES) + 2)


def test_a_run_that_was_killed_before_its_first_file_is_cleared(tmp_path):
    (tmp_path / ".partial-a1b2c3_4" / "model").mkdir(parents=True)
    run(tmp_path, Model())
    assert not list(tmp_path.glob(".partial-*"))
