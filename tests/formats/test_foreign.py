"""A file that cannot be read is refused for its true cause."""

import subprocess
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

from scbridge import InputError
from scbridge.io import read

pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr")


def refusal(path):
    with pytest.raises(InputError) as caught:
        read(path)
    assert "damaged" not in str(caught.value).replace(str(path), "")
    return str(caught.value)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (["matrix", "row_attrs/Gene", "col_attrs/CellID"], "is a loom file"),
        (["barcodes", "barcode_idx", "umi", "features/id"], "molecule_info.h5"),
        (["Class", "Metadata/CellNames", "Fragments/chr1/Ranges"], "Arrow file of ArchR"),
        (["cell.names", "assays/RNA/counts"], "holds R objects"),
        (["weights"], "is an HDF5 file of 'weights'"),
    ],
)
def test_hdf5_formats_are_told_by_their_content(tmp_path, entries, expected):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        for entry in entries:
            file[entry] = np.arange(3)
    assert expected in refusal(tmp_path / "data.h5")


def test_spatialdata_gives_its_only_table(tmp_path):
    store = zarr.open_group(tmp_path, mode="w")
    store.create_group("images")
    assert "is a zarr store of 'images', with no table" in refusal(tmp_path)
    store.attrs["spatialdata_attrs"] = {"version": "0.1"}
    assert "is a SpatialData store of 'images'" in refusal(tmp_path)
    anndata.AnnData(np.eye(2)).write_zarr(tmp_path / "tables" / "cells")
    assert read(tmp_path).shape == (2, 2)
    anndata.AnnData(np.eye(3)).write_zarr(tmp_path / "tables" / "spots")
    assert str(tmp_path / "tables" / "spots") in refusal(tmp_path)
    assert read(tmp_path / "tables" / "spots").shape == (3, 3)


@pytest.mark.parametrize(("content", "expected"), [("", "is empty"), ("<html>", "b'<html>'")])
def test_a_failed_download(write, content, expected):
    assert expected in refusal(write(content, "cells.h5ad"))


def test_the_lines_that_convert_a_table_of_counts_run(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, *code = refusal(write("gene\tc1\tc2\nCD4\t1\t2\n", "counts.tsv.gz")).split("\n  ")
    exec("\n".join(code), {"pandas": pd, "anndata": anndata})
    assert read("counts.h5ad").to_df().to_dict() == {"CD4": {"c1": 1, "c2": 2}}


def test_a_file_in_use_or_of_a_later_anndata(tmp_path, monkeypatch):
    anndata.AnnData(np.eye(2)).write_h5ad(path := tmp_path / "a.h5ad")
    code = "import h5py, sys; file = h5py.File(sys.argv[1], 'a'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as writer:
        writer.stdout.readline()
        assert "another program has open" in refusal(path)
        writer.communicate(b"\n")
    with h5py.File(path, "a") as file:
        file["uns"].create_group("new").attrs.update({"encoding-type": "later"})
    assert "Upgrade anndata" in refusal(path)


def test_a_file_that_may_not_be_read(write, monkeypatch):
    def deny(path):
        raise PermissionError(13, "Unable to open file")

    monkeypatch.setattr(h5py, "is_hdf5", deny)
    assert "Permission denied" in refusal(write("", "a.h5ad"))
