"""Saving models and results, and reusing a model on a new sample."""

import errno
import zipfile

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import torch

from scbridge import GCNSC, SCBRIDGE
from tests.helpers import (
    GOOD,
    accuracy,
    changed,
    create,
    embedding,
    fit,
    key_of,
    probabilities,
    refused,
    results,
    train,
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_same_record(found, expected):
    if isinstance(expected, dict):
        assert set(found) == set(expected)
        for name, value in expected.items():
            assert_same_record(found[name], value)
    else:
        np.testing.assert_equal(np.asarray(found).tolist(), np.asarray(expected).tolist())


def rewrite(folder, change):
    content = torch.load(folder / "model.pt", weights_only=True)
    torch.save(change(content), folder / "model.pt")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_loaded_model_predicts_the_same(cls, recipe, fitted, mdata, tmp_path):
    model = fitted(cls, recipe)
    model.save(tmp_path)
    expected = model.predict(soft=True)
    with_data, bare = cls.load(tmp_path, adata=mdata), cls.load(tmp_path)
    for found in (with_data.predict(soft=True), bare.predict(mdata, soft=True)):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    np.testing.assert_array_equal(
        with_data.get_latent_representation(), model.get_latent_representation()
    )
    assert list(bare.predict(mdata)) == list(results(model)["label"])
    assert (bare.recipe, bare.is_trained, bare.get_var_names()) == (
        recipe,
        True,
        model.get_var_names(),
    )
    assert_same_record(bare.history, model.history)
    pd.testing.assert_frame_equal(bare.rank_markers(), model.rank_markers())
    with refused("loaded without data", "`adata`"):
        bare.predict()


def test_saving_with_the_data_a_prefix_and_thresholds(cls, trained, saved, tmp_path, capsys):
    model = cls.load(saved, trained.adata.copy())
    model.relabel(max_novelty=float(results(model)["novelty"].median()))
    model.save(saved, prefix="strict_", save_anndata=True)
    assert sorted(contents(saved)) == ["model.pt", "strict_mdata.h5mu", "strict_model.pt"]
    loaded = cls.load(saved, prefix="strict_")
    assert list(loaded.predict()) == list(results(loaded)["label"]) == list(model.predict())
    assert list(loaded.predict()) != list(trained.predict())
    assert cls.load(saved, adata=False, prefix="strict_").adata is None
    assert cls.load_registry(saved)["setup_args"]["labels_key"] == "cell_type"
    cls.view_setup_args(saved)
    assert "unlabeled_category" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cls", "suffix", "max_novelty"),
    [(SCBRIDGE, "h5mu", 1), (GCNSC, "h5mu", 0), (SCBRIDGE, "zarr", 1)],
)
def test_results_survive_writing(cls, fitted, tmp_path, suffix, max_novelty):
    fitted(cls).save(tmp_path)
    model = cls.load(tmp_path, fitted(cls).adata.copy())
    model.relabel(max_novelty=max_novelty)
    mdata, key, path = model.adata, key_of(model), tmp_path / f"result.{suffix}"
    getattr(mdata, f"write_{suffix}")(path)
    mdata["atac"].write_h5ad(tmp_path / "atac.h5ad")
    back = getattr(mudata, f"read_{suffix}")(path)
    assert_same_record(back.uns[key], mdata.uns[key])
    np.testing.assert_array_equal(back["rna"].obsm[f"X_{key}"], embedding(model, "rna"))
    for atac in (back["atac"], anndata.read_h5ad(tmp_path / "atac.h5ad")):
        table = results(model, mdata={"atac": atac})
        assert_same_record(dict(table.items()), dict(results(model).items()))
        assert_same_record(dict(atac.obsm), dict(mdata["atac"].obsm))
        assert_same_record(atac.uns[key], mdata["atac"].uns[key])


def test_an_existing_model_is_kept(trained, saved):
    (saved / "notes.txt").write_text("mine")
    before = contents(saved)
    with refused("model.pt exists", "`overwrite=True`"):
        trained.save(saved)
    with refused("notes.txt is a file"):
        trained.save(saved / "notes.txt", overwrite=True)
    assert contents(saved) == before
    (saved / "model.pt").write_text("older")
    trained.save(saved, overwrite=True)
    assert contents(saved) == before


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "disk full"), KeyboardInterrupt("killed")]
)
@pytest.mark.parametrize("writer", ["torch.save", "mudata.write_h5mu"])
def test_a_failed_save_keeps_earlier_files(trained, tmp_path, monkeypatch, error, writer):
    def fail(first, second):
        (second if writer == "torch.save" else first).write(b"half")
        raise error

    for name in ("model.pt", "mdata.h5mu"):
        (tmp_path / name).write_text("earlier")
    monkeypatch.setattr(writer, fail)
    # The data is written by a process of its own, whose sudden end is an error of the writing.
    with pytest.raises(
        type(error) if writer == "torch.save" else OSError, match=r"full|kill|stop"
    ):
        trained.save(tmp_path, overwrite=True, save_anndata=True)
    assert contents(tmp_path) == {"model.pt": b"earlier", "mdata.h5mu": b"earlier"}


def test_nothing_to_save(cls, saved, mdata, tmp_path):
    with refused("not trained yet"):
        create(cls, mdata).save(tmp_path / "new")
    with refused("no data in memory", "`save_anndata`"):
        cls.load(saved).save(tmp_path / "new", save_anndata=True)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("method", ["load", "load_registry", "view_setup_args"])
def test_a_pickled_object_is_refused(cls, saved, method):
    class Marker:
        def __reduce__(self):
            return open, (str(saved / "ran"), "w")

    rewrite(saved, lambda content: content | {"extra": Marker()})
    with refused("other than tensors and plain values", "nothing in it was run"):
        getattr(cls, method)(saved)
    assert not (saved / "ran").exists()


def test_files_that_are_not_this_model(cls, saved, tmp_path):
    def with_later_weights(content):
        content["model_state_dict"]["later"] = torch.ones(1)
        return content

    other = GCNSC if cls is SCBRIDGE else SCBRIDGE
    with refused(f"holds a {cls.__name__} model", f"{cls.__name__}.load"):
        other.load(saved)
    with refused("There is no model at"):
        cls.load(tmp_path)
    for change, message in [
        (with_later_weights, "does not know ('later')"),
        (lambda c: c | {"format_version": 99}, "has format 99"),
        (lambda c: {"weights": torch.ones(9999)}, "is not an scbridge model"),
    ]:
        rewrite(saved, change)
        with refused(message):
            cls.load(saved)
    (saved / "model.pt").write_bytes((saved / "model.pt").read_bytes()[:5000])
    with refused("damaged or incomplete"):
        cls.load(saved)


@pytest.mark.parametrize("place", [0, 0.02, 0.5, 0.9, 0.999])
def test_a_model_with_a_stretch_of_zeros_is_refused(cls, saved, place):
    stored = bytearray((saved / "model.pt").read_bytes())
    start = int(place * len(stored))
    stored[start : start + 4096] = bytes(len(stored[start : start + 4096]))
    (saved / "model.pt").write_bytes(stored)
    with refused("damaged or incomplete"):
        cls.load(saved)


def test_tensors_saved_from_a_gpu_load_on_a_cpu(cls, trained, saved, mdata, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        rewrite(saved, lambda content: content)
    assert b"cuda:0" in (saved / "model.pt").read_bytes()
    assert list(cls.load(saved, mdata, accelerator="cpu").predict()) == list(trained.predict())


def test_a_saved_model_has_no_barcodes_or_paths(cls, mdata, tmp_path):
    genes, pairs = tmp_path / "private_genes.csv", tmp_path / "private_pairs.csv"
    names = mdata["rna"].var_names
    mdata["rna"].var.assign(name=names).to_csv(genes, index=False)
    pd.DataFrame({"a": names, "b": names}).to_csv(pairs, index=False)
    for adata in mdata.mod.values():
        adata.obs_names = "BARCODE" + adata.obs_names
    mdata = changed(mdata, atac=None)
    fit(cls, mdata, annotation={"peaks": genes}, orthologs=str(pairs)).save(tmp_path)
    with zipfile.ZipFile(tmp_path / "model.pt") as archive:
        stored = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    assert b"Type 1" in stored
    assert not any(text.encode() in stored for text in ("BARCODE", "private_", tmp_path.name))


def test_a_new_sample_with_other_peaks_and_fewer_genes(
    cls, trained, saved, other_sample, tmp_path
):
    new = changed(
        other_sample,
        atac=other_sample["atac"][:, :199:-1].copy(),
        peaks=other_sample["peaks"][:, ::2].copy(),
    )
    before = contents(saved)
    model = cls.load_query_data(new, saved)
    with refused("not trained yet"):
        model.predict()
    assert accuracy(train(model), column="label") > GOOD
    assert new.uns[key_of(model)]["reference"] == ""
    assert contents(saved) == before

    model.save(tmp_path / "again")
    loaded = cls.load(tmp_path / "again", new.copy())
    pd.testing.assert_frame_equal(loaded.predict(soft=True), model.predict(soft=True))
    from_object = train(cls.load_query_data(new.copy(), trained))
    np.testing.assert_array_equal(probabilities(from_object), probabilities(model))
    np.testing.assert_allclose(trained.predict(soft=True), probabilities(trained), atol=1e-4)
    assert accuracy(train(cls.load_query_data(other_sample, tmp_path / "again"))) > GOOD


@pytest.mark.parametrize("name", [None, "rna"])
def test_a_new_sample_as_an_anndata(cls, trained, other_sample, other_rna, name):
    adata = other_rna if name else other_sample["atac"]
    model = train(cls.load_query_data(adata, trained, query=name))
    assert model.adata[name or "atac"] is adata
    assert model._layout.queries[0].assay == (name or "atac")
    assert accuracy(model, name or "atac") > 0.8


def test_a_new_sample_that_cannot_be_used(cls, trained, fitted, other_sample):
    with refused("is a view", ".copy()"):
        cls.load_query_data(other_sample["atac"][:50], trained)
    with refused("The paper recipe trains on the reference's counts"):
        cls.load_query_data(other_sample, fitted(cls, "paper"))
    with refused("`reference_model` is a", f"Pass a {cls.__name__} model"):
        cls.load_query_data(other_sample, fitted(GCNSC if cls is SCBRIDGE else SCBRIDGE))
    with refused("shares only 2 features"):
        cls.load_query_data(other_sample["atac"][:, :2].copy(), trained)
