"""Data that stays on disk, and files that other programs wrote."""

import multiprocessing

import anndata
import mudata
import numpy as np
import pytest
from anndata.abc import CSRDataset
from scipy import sparse

from scbridge import GCNSC, SCBRIDGE, io
from scbridge._data import streaming, workers
from scbridge._data.manager import Manager
from scbridge._formats.bundle import bundle
from scbridge._matrices import matrix
from tests.helpers import (
    accuracy,
    assert_same_counts,
    assert_same_results,
    changed,
    create,
    fit,
    layout_of,
    log_normalized,
    read,
    refused,
    results,
    train,
)


def on_disk(mdata, folder, suffix):
    if suffix == "h5mu":
        mdata.write_h5mu(folder / "all.h5mu", compression="lzf")
        return mudata.read_h5mu(folder / "all.h5mu", backed="r")
    for name, adata in mdata.mod.items():
        adata.write_h5ad(folder / f"{name}.h5ad", compression="lzf")
    return bundle({k: anndata.read_h5ad(folder / f"{k}.h5ad", backed="r") for k in mdata.mod})


@pytest.mark.parametrize("suffix", ["h5ad", "h5mu"])
@pytest.mark.parametrize("store", ["csr", "csc", "dense", "raw"])
def test_backed_files_give_the_same_counts(mdata, clean, tmp_path, suffix, store):
    for adata in mdata.mod.values():
        if store == "raw":
            adata.raw = adata.copy()
            adata.X = log_normalized(adata.X)
        else:
            adata.X = adata.X.toarray() if store == "dense" else adata.X.asformat(store)
    backed = on_disk(mdata, tmp_path, suffix)
    assert_same_counts(read(backed), clean)
    layout, rows = layout_of(backed), np.array([200, 3, 3, 4, 5, 90])
    found = Manager.of(layout, layout.queries).reader(layout.queries[0], backed).read(rows)
    assert_same_counts({"atac": found}, {"atac": clean["atac"][rows]})


@pytest.mark.parametrize(("cls", "suffix"), [(SCBRIDGE, "h5mu"), (GCNSC, "h5ad")])
def test_training_from_files_never_loads_a_matrix_whole(
    cls, tissue, tmp_path, suffix, monkeypatch
):
    monkeypatch.setattr(streaming, "CHUNK_CELLS", 100)
    monkeypatch.setattr(matrix.chunks, "__defaults__", (100,))
    monkeypatch.setattr(matrix.Matrix.probe, "__defaults__", (100,))
    monkeypatch.setattr("scbridge._data.peaks._OUTER_JOIN_CELLS", 100)
    monkeypatch.setattr("scbridge._data.unmeasured._CELLS", 100)
    monkeypatch.setattr("scbridge._data.assays._PROBE_CELLS", 100)
    expected = train(create(cls, tissue.copy()), max_cells=200)
    backed, sizes = on_disk(tissue.copy(), tmp_path, suffix), []
    stored = type(backed["atac"].X)
    assert issubclass(stored, CSRDataset)
    get = stored.__getitem__

    def counted(self, index):
        block = get(self, index)
        sizes.append(block.shape[0])
        return block

    monkeypatch.setattr(stored, "__getitem__", counted)
    monkeypatch.setattr(stored, "to_memory", lambda self: pytest.fail("loaded whole"))
    model = train(create(cls, backed), max_cells=200)
    assert_same_results(model, expected)
    assert 100 <= max(sizes) <= 110
    assert all(adata.isbacked for adata in backed.mod.values())
    model.relabel()
    assert list(results(model)["label"]) == list(expected.predict())
    with refused("no data in memory"):
        model.save(tmp_path / "model", save_anndata=True)
    model.save(tmp_path / "model")
    assert list(cls.load(tmp_path / "model", backed).predict()) == list(expected.predict())


@pytest.mark.filterwarnings("ignore:.*of fork")
def test_processes_share_the_cells_of_a_file(trained, mdata, tmp_path, monkeypatch):
    expected, backed = trained.predict(soft=True), on_disk(mdata, tmp_path, "h5ad")
    monkeypatch.setattr(workers.torch, "get_num_threads", lambda: 2)
    start = workers._start_worker
    monkeypatch.setattr(
        workers, "_start_worker", lambda job: (start(job), (tmp_path / "forked").touch())
    )
    found = trained.predict(backed, soft=True, batch_size=20)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert (tmp_path / "forked").exists()


@pytest.mark.filterwarnings("ignore:.*of fork")
def test_processes_share_the_reading_of_a_sample(mdata, tmp_path, monkeypatch):
    backed, rows = on_disk(mdata, tmp_path, "h5ad"), np.arange(0, 240, 2)
    monkeypatch.setattr(workers.torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(matrix.chunks, "__defaults__", (10,))
    layout = layout_of(backed)
    reader = Manager.of(layout, layout.queries).reader(layout.queries[0], backed)
    found = reader.read_non_empty(rows)[0]
    assert_same_counts({"atac": found}, {"atac": read(mdata)["atac"][rows]})


@pytest.mark.filterwarnings("ignore:.*of fork")
def test_no_process_outlives_a_failure(trained, mdata, tmp_path, monkeypatch):
    monkeypatch.setattr(workers.torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(streaming._Rows, "add", lambda self, rows: 1 / 0)
    with pytest.raises(ZeroDivisionError) as failure:  # which keeps the frames alive
        trained.predict(on_disk(mdata, tmp_path, "h5ad"), batch_size=5)
    assert failure.traceback
    assert not multiprocessing.active_children()


def test_a_long_matrix_is_sampled_in_runs_from_all_over():
    rows = matrix.spread_rows(1_000_000, 2_000)
    assert (len(rows), rows[0], rows[-1]) == (2_000, 0, 999_999)
    assert (np.diff(rows) > 1).sum() < 200
    assert np.diff(rows).max() < 10_000


def test_a_missing_value_deep_in_a_file(mdata, tmp_path, monkeypatch):
    monkeypatch.setattr(matrix.Matrix.probe, "__defaults__", (20,))
    mdata["atac"].X.data[mdata["atac"].X.indptr[1]] = np.nan
    with refused("X of modality 'atac' has NaN"):
        fit(SCBRIDGE, on_disk(mdata, tmp_path, "h5ad"))


def test_a_view_of_a_file(mdata, tmp_path):
    backed = on_disk(mdata, tmp_path, "h5ad")
    with refused("'atac' is a view of a file", ".to_memory()"):
        SCBRIDGE.setup_mudata(changed(backed, atac=backed["atac"][:50]))


def test_seurat_file_with_counts_in_raw(cls, real_data, log):
    adata = io.read(real_data / "formats/h5ad/seurat_scconvert_pbmc3k.h5ad")
    adata.obs["cell_type"] = adata.obs["seurat_annotations"]
    model = fit(cls, bundle({"rna": adata[::2].copy(), "query": adata[1::2].copy()}))
    assert "counts from raw" in log()
    assert accuracy(model, "query") > 0.7


def test_seurat_file_with_no_counts(real_data, log):
    adata = io.read(real_data / "formats/h5ad/seurat_pbmc_small.h5ad")
    mdata = bundle({"rna": adata[::2].copy(), "query": adata[1::2].copy()})
    counts = read(mdata, labels_key="letter.idents")["query"]
    assert "normalised values from raw, 230 shared features" in log()
    expected = sparse.csr_matrix(adata.raw.X[1::2], dtype=np.float32)
    assert (counts.genes != expected).nnz == 0


def test_seurat_file_with_labels_only_at_the_top(real_data):
    mdata = io.read(real_data / "formats/h5mu/seurat_scconvert_citeseq.h5mu")
    counts = mdata["rna"].layers["counts"]
    mdata.mod["query"] = mdata["rna"][::5].copy()
    keywords = {"labels_key": "rna_annotations", "query": "query"}
    names, found = layout_of(mdata, **keywords).classes.finest, read(mdata, **keywords)["rna"]
    assert [names[code] for code in found.labels] == list(mdata.obs["rna_annotations"])
    assert (found.genes != sparse.csr_matrix(counts)).nnz == 0
