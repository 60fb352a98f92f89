"""The paths that saving and loading take, and what they say of damage and of a full disk."""

import resource

import numpy as np
import pytest

import scbridge
from scbridge import SCBRIDGE, InputError, Reference
from tests.helpers import refused

pytestmark = pytest.mark.filterwarnings("ignore:::mudata", "ignore:.*use of fork")


@pytest.fixture(scope="module", params=["model.pt", "reference.npz"])
def stored(request, fitted, sample):
    """Something to save, and the name of its file."""
    is_model = request.param == "model.pt"
    return fitted(SCBRIDGE) if is_model else Reference.fit(sample()["rna"]), request.param


def test_a_tilde_and_the_file_itself(stored, other_sample, tmp_path, monkeypatch):
    thing, name = stored
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    thing.save("~/atlas")
    thing.save(f"~/atlas/{name}", overwrite=True)
    assert [p for p in tmp_path.rglob("*") if p.is_file()] == [tmp_path / "home/atlas" / name]
    for path in ("~/atlas", f"~/atlas/{name}"):
        assert isinstance(type(thing).load(path), type(thing))
        assert isinstance(SCBRIDGE.load_query_data(other_sample, path), SCBRIDGE)


def test_a_damaged_index_is_named_or_harmless(stored, tmp_path):
    thing, name = stored
    thing.save(tmp_path)
    whole, refusals = (tmp_path / name).read_bytes(), []
    start = whole.rindex(b"PK\x01\x02")
    for offset, bit in [(6, 64), (8, 1), (8, 64), (10, 8), (10, 64), (16, 1), (44, 64), (46, 1)]:
        content = bytearray(whole)
        content[start + offset] ^= bit
        (tmp_path / name).write_bytes(content)
        try:
            type(thing).load(tmp_path)
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 4
    assert all("is damaged" in message for message in refusals)


def test_a_full_disk_is_an_oserror(stored, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            stored[0].save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_data_with_gaps_in_its_flags_is_saved_whole(fitted, tmp_path):
    fitted(SCBRIDGE).save(tmp_path)
    mdata = fitted(SCBRIDGE).adata.copy()
    mdata["atac"].obs["doublet"] = [True, None] * 120
    mdata.obs["kept"] = np.resize([None, False], mdata.n_obs)
    mdata.obsm["layout"], mdata.uns["note"] = np.ones((mdata.n_obs, 2)), "mine"
    model = SCBRIDGE.load(tmp_path, mdata)
    model.save(tmp_path, overwrite=True, save_anndata=True)
    assert mdata["atac"].obs["doublet"].dtype == mdata.obs["kept"].dtype == object
    back = scbridge.io.read(tmp_path / "mdata.h5mu")
    assert list(back["atac"].obs["doublet"].dropna()) == [True] * 120
    assert list(back.obs["kept"].isna()) == list(mdata.obs["kept"].isna())
    assert (back.obsm["layout"].shape, back.uns["note"]) == ((mdata.n_obs, 2), "mine")
    mdata["atac"].uns["odd"] = object()
    with refused("mdata.h5mu cannot store", "'odd'"):
        model.save(tmp_path, overwrite=True, save_anndata=True)
