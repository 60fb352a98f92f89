"""What setup leaves out, what it refuses as too much, and what it lets go of."""

import gc
import weakref

import anndata
import dask.array
import numpy as np
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse

from scbridge import SCBRIDGE, Reference, joint_anndata, pl, report, tl
from scbridge._formats.bundle import bundle
from tests.helpers import assert_same_counts, changed, layout_of, read, refused, reuse


@pytest.fixture
def many(proteins):
    def make(name):
        return AnnData(np.tile(proteins[name].X, (22, 1)), var=proteins[name].var)

    mdata = bundle({"rna": make("rna"), "adt": make("adt")})
    for adata in mdata.mod.values():
        adata.obs["cell_type"], adata.obs["barcode"] = np.arange(len(adata)) % 2, adata.obs_names
    return mdata


@pytest.mark.parametrize(
    ("keyword", "message"),
    [
        ("labels_key", "6,600 types, and the limit is 5,000"),
        ("query_labels_key", "5,280 types, and the limit is 5,000"),
        ("batch_key", "6,600 batches, and the limit is 2,000"),
    ],
)
def test_a_column_of_barcodes(many, keyword, message):
    with refused("Column 'barcode'", message, f"`{keyword}`"):
        SCBRIDGE.setup_mudata(many, assay="protein", **{keyword: "barcode"})


@pytest.mark.parametrize(("keyword", "limit"), [("query", 200), ("reference", 50)])
def test_too_many_modalities(mdata, keyword, limit):
    with refused(f"`{keyword}` has {limit + 1}", f"the limit is {limit}", "`batch_key`"):
        SCBRIDGE.setup_mudata(mdata, **{keyword: [f"sample{i}" for i in range(limit + 1)]})


def test_peaks_on_the_donor_s_chromosomes_are_left_out(mdata):
    peaks, kept = mdata["peaks"], list(mdata["peaks"].var_names[4:])
    peaks.var_names = ["chrY:1-500", "Y-900-1400", "chrM_1_500", "MT:900-1400", *kept]
    assert layout_of(mdata).queries[0].peak_names == kept
    assert (read(mdata)["atac"].peaks != peaks.X[:, 4:]).nnz == 0
    of_peaks = bundle({"reference": peaks[::2].copy(), "new": peaks[1::2].copy()})
    assert set(layout_of(of_peaks).queries[0].gene_map.features) == set(kept)


@pytest.mark.parametrize(
    "store", [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_matrix.toarray]
)
def test_lazy_counts(mdata, clean, store):
    for adata in mdata.mod.values():
        adata.X = dask.array.from_array(store(adata.X), chunks=(100, -1), asarray=False)
    assert_same_counts(read(mdata), clean)


@pytest.mark.filterwarnings("ignore")
def test_an_anndata_that_is_lazy_throughout(mdata, tmp_path):
    pytest.importorskip("xarray")
    mdata["rna"].write_h5ad(tmp_path / "rna.h5ad")
    lazy, reference = (
        anndata.experimental.read_lazy(tmp_path / "rna.h5ad"),
        Reference.fit(mdata["rna"]),
    )
    for call in (Reference.fit, lambda cells: SCBRIDGE.load_query_data(cells, reference)):
        with refused("are lazy", "adata.obs.to_memory()"):
            call(lazy)
    cells = AnnData(lazy.X, obs=lazy.obs.to_memory(), var=lazy.var.to_memory())
    assert Reference.fit(cells).cell_types.equals(reference.cell_types)


def test_data_that_the_user_drops_is_freed(cls, sample, other_rna):
    reference, mdata, cells = Reference.fit(sample()["rna"]), sample(), other_rna.copy()
    reuse(cls, cells, reference)
    cls.setup_mudata(mdata)
    cls(mdata)
    gc.collect()
    assert cls(mdata).adata is mdata  # the setup lasts as long as its data
    held = [weakref.ref(data) for data in (cells, mdata["atac"])]
    del cells, mdata
    gc.collect()
    assert [data() for data in held] == [None, None]


def test_the_anndata_of_a_new_sample_holds_its_results(mdata, other_rna, tmp_path):
    model = reuse(SCBRIDGE, other_rna, Reference.fit(mdata["rna"]))
    model.relabel(min_confidence=0.5)
    other_rna.write_h5ad(tmp_path / "cells.h5ad")
    for cells in (other_rna, read_h5ad(tmp_path / "cells.h5ad")):
        assert cells.uns["scbridge"]["parameters"]["min_confidence"] == 0.5
        assert tl.proportions(cells, "lineage").equals(tl.proportions(model.adata, "lineage"))
        assert tl.label_groups(cells, "lineage").equals(tl.label_groups(model.adata, "lineage"))
        assert len(joint_anndata(cells[:50])) == 50
    pl.proportions(cells, groupby="lineage", show=False)
    report.write(cells, tmp_path / "report.html", compare="cell_type", markers=["Gene1"])
    assert "X_scbridge_umap" in cells.obsm
    with refused("not a AnnData", "`load_query_data`"):
        tl.proportions(changed(mdata)["atac"])
