"""Files are written whole or not at all."""

import multiprocessing
import os
import resource
import signal

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scbridge._files import files_under, staged_file, staged_folder
from scbridge._formats.bundle import bundle
from scbridge._hdf5 import write_hdf5

pytestmark = pytest.mark.filterwarnings("ignore:From 0.4", "ignore:.*use of fork")


def test_staged_files_replace_their_namesakes_only(tmp_path):
    for name in ("a", "mine"):
        (tmp_path / name).write_text("earlier")
    with staged_folder(tmp_path) as scratch:
        (scratch / "deep").mkdir()
        for name in ("a", "deep/b"):
            (scratch / name).write_text("new")
        assert list(tmp_path.glob(".partial-*/")) == [scratch]
        assert (tmp_path / "a").read_text() == "earlier"
    found = {name: (tmp_path / name).read_text() for name in files_under(tmp_path)}
    assert found == {"a": "new", "deep/b": "new", "mine": "earlier"}


def test_a_failure_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a").write_text("earlier")
    with pytest.raises(ZeroDivisionError), staged_file(tmp_path / "a") as path:
        path.write_text("half") / 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_killed_writers_files_are_cleared_and_a_living_ones_are_not(tmp_path):
    def killed():
        with staged_file(tmp_path / "a") as path:
            path.write_text("half")
            os.kill(os.getpid(), signal.SIGKILL)

    with staged_file(tmp_path / "living") as living:
        living.write_text("whole")
        child = multiprocessing.get_context("fork").Process(target=killed)
        child.start()
        child.join()
        assert len(list(tmp_path.glob(".partial-*/"))) == 2
        with staged_file(tmp_path / "a") as path:
            path.write_text("whole")
    assert sorted(os.listdir(tmp_path)) == ["a", "living"]


def test_hdf5_is_whole_or_raises_one_error(tmp_path, capfd):
    # So many names overflow HDF5's cache, and it reads back what it has written.
    obs = pd.DataFrame(index=[f"{i:040}" for i in range(40_000)])
    counts, path = sparse.csr_matrix(np.ones((len(obs), 2))), tmp_path / "a.h5mu"
    mdata = bundle({"rna": anndata.AnnData(counts, obs)})
    write_hdf5(path, lambda target: mudata.write_h5mu(target, mdata))
    assert path.read_bytes().startswith(b"MuData")
    stored = mudata.read_h5mu(path)["rna"]
    assert (list(stored.obs_names), (counts != stored.X).nnz) == (list(obs.index), 0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in np.linspace(0, path.stat().st_size - 1, 8, dtype=int):

        def write(target, size=size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            mudata.write_h5mu(target, mdata)

        with pytest.raises(OSError, match="File too large"):
            write_hdf5(path, write)
    assert capfd.readouterr().err == ""


def test_an_hdf5_writer_that_fails_or_dies_raises(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_hdf5(tmp_path / "a.h5", lambda target: 1 / 0)
    with pytest.raises(OSError, match="stopped with status -9"):
        write_hdf5(tmp_path / "a.h5", lambda target: os.kill(os.getpid(), signal.SIGKILL))
