"""A reference that is fitted once, with no query, and handed on."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest

from scbridge import SCBRIDGE, Reference
from tests.helpers import (
    GOOD,
    TYPES,
    accuracy,
    changed,
    emptied,
    fit,
    probabilities,
    refused,
    results,
    reuse,
)


@pytest.fixture(scope="module")
def reference(sample):
    return Reference.fit(sample()["rna"], reference="rna")


@pytest.fixture
def folder(reference, tmp_path):
    reference.save(tmp_path / "atlas")
    return tmp_path / "atlas"


def stored(folder):
    with np.load(folder / "reference.npz", allow_pickle=False) as arrays:
        return dict(arrays)


def test_it_keeps_every_gene_and_leaves_the_cells_alone(mdata):
    rna = mdata["rna"]
    before = rna.copy()
    reference = Reference.fit(rna)
    assert reference.genes == list(rna.var_names)
    assert dict(reference.cell_types) == dict(rna.obs["cell_type"].value_counts())
    assert repr(reference) == "Reference of 4 types on 1,000 features (rna), from 300 cells"
    assert (rna.X != before.X).nnz == 0
    assert not rna.uns
    pd.testing.assert_frame_equal(rna.obs, before.obs)


def test_a_backed_file_a_view_and_a_mudata_give_the_same(folder, mdata, tissue, tmp_path):
    mdata["rna"].write_h5ad(tmp_path / "rna.h5ad")
    for cells in (anndata.read_h5ad(tmp_path / "rna.h5ad", "r"), tissue["rna"][:300], mdata):
        Reference.fit(cells, reference="rna").save(tmp_path / "again", overwrite=True)
        np.testing.assert_equal(stored(tmp_path / "again"), stored(folder))


def test_large_types_are_sampled_and_small_ones_kept(mdata):
    mdata["rna"].obs["cell_type"] = [*mdata["rna"].obs["cell_type"][:-3], *["Rare"] * 3]
    sizes = Reference.fit(mdata["rna"], max_cells=100).cell_types
    assert (sizes.sum(), sizes["Rare"]) == (100, 3)


def test_its_file_has_no_barcodes_and_no_objects(mdata, tmp_path):
    rna = mdata["rna"]
    rna.obs_names, rna.obs["donor"] = "BARCODE" + rna.obs_names, ["PATIENT1", "PATIENT2"] * 150
    Reference.fit(rna, batch_key="donor").save(tmp_path)
    content = b"".join(array.tobytes() for array in stored(tmp_path).values())
    assert b"Type 1" in content
    assert b"BARCODE" not in content
    assert b"PATIENT" not in content


def test_it_labels_as_the_counts_do(cls, trained, reference, folder, mdata):
    for given in (reference, Reference.load(folder), folder):
        model = reuse(cls, changed(mdata, rna=None).copy(), given)
        np.testing.assert_allclose(probabilities(model), probabilities(trained), atol=1e-3)
    assert accuracy(model, column="label") > GOOD


def test_it_labels_a_gene_panel_as_the_counts_do(cls, folder, mdata, other_rna):
    panel = other_rna[:, np.sort(np.argsort(other_rna.X.getnnz(axis=0))[-300:])].copy()
    model = reuse(cls, panel.copy(), folder, query="panel", assay="rna")
    from_counts = fit(cls, changed(mdata, atac=None, peaks=None, panel=panel), assay="rna")
    assert accuracy(model, "panel") > GOOD
    assert list(results(model, "panel")["label"]) == list(results(from_counts, "panel")["label"])


def test_nested_labels_and_a_model_made_from_it_are_saved(cls, mdata, other_rna, tmp_path):
    Reference.fit(mdata["rna"], ["lineage", "cell_type"]).save(tmp_path / "atlas")
    model = reuse(cls, other_rna, tmp_path / "atlas")
    table = results(model, "query")
    assert sorted(table["label_cell_type"].unique()) == TYPES
    assert np.mean(table["label_lineage"] == other_rna.obs["lineage"].astype(str)) > GOOD
    model.save(tmp_path / "model")
    assert list(cls.load(tmp_path / "model").predict(other_rna)) == list(table["label"])
    with refused("never saw the reference's counts"):
        model.get_latent_representation(modality="reference")


def test_cells_that_make_no_reference(mdata):
    rna = mdata["rna"]
    with refused("has no column", "'kind'"):
        Reference.fit(rna, "kind")
    with refused("`max_cells` is 5"):
        Reference.fit(rna, max_cells=5)
    with refused("Expected a MuData or an AnnData, not a str"):
        Reference.fit("rna.h5ad")
    rna.X = emptied(rna.X, rows=np.flatnonzero(rna.obs["cell_type"] == "Type 2"))
    with refused("No cell of the types 'Type 2'"):
        Reference.fit(rna)


def test_an_existing_reference_is_kept(reference, folder, monkeypatch):
    def fail(path, **arrays):
        path.write_bytes(b"half")
        raise OSError("disk full")

    before = (folder / "reference.npz").read_bytes()
    with refused("reference.npz exists", "`overwrite=True`"):
        reference.save(folder)
    with refused("reference.npz exists"):
        reference.save(folder / "reference.npz")
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="disk full"):
        reference.save(folder, overwrite=True)
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


def test_a_pickled_object_is_refused(folder):
    class Marker:
        def __reduce__(self):
            return open, (str(folder / "ran"), "w")

    np.savez(folder / "reference.npz", **stored(folder), extra=np.array([Marker()]))
    with refused("Nothing in it was run"):
        Reference.load(folder)
    assert not (folder / "ran").exists()


def test_files_that_are_no_reference(folder, fitted, other_rna):
    path, arrays = folder / "reference.npz", stored(folder)
    whole = path.read_bytes()
    with refused("There is no reference at"):
        Reference.load(folder.parent)
    for content in (b"", b"text", whole[:5000], whole[:5000] + bytes(500) + whole[5500:]):
        path.write_bytes(content)
        with refused("is damaged"):
            Reference.load(folder)
    header = json.loads(arrays["header"].tobytes()) | {"format_version": 99}
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with refused("has format 99", "Upgrade"):
        Reference.load(folder)
    fitted(SCBRIDGE).save(folder)
    with refused("holds both a reference and a model"):
        SCBRIDGE.load_query_data(other_rna, folder)
