"""Models and results that earlier releases stored, from simulated data. Never regenerate them."""

from pathlib import Path

import mudata
import numpy as np
import pytest

import scbridge
from tests.helpers import GOOD, accuracy, train

FOLDER = Path(__file__).parent
VERSIONS = sorted(int(path.name.removeprefix("format-")) for path in FOLDER.glob("format-*"))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("name", ["SCBRIDGE", "GCNSC"])
def test_a_stored_model_reproduces_its_stored_results(version, name, recipe):
    folder, key = FOLDER / f"format-{version}", f"{name.lower()}_{recipe}"
    mdata = mudata.read_h5mu(folder / "results.h5mu")
    model = getattr(scbridge, name).load(folder / key, mdata)
    for query in ("atac", "rna2"):
        stored = mdata[query]
        assert list(model.predict(query=query)) == list(stored.obs[f"{key}_label"])
        probabilities = model.predict(soft=True, query=query)
        np.testing.assert_allclose(probabilities, stored.obsm[f"{key}_probabilities"], atol=1e-3)
        embedding = model.get_latent_representation(query=query)
        np.testing.assert_allclose(embedding, stored.obsm[f"X_{key}"], atol=1e-2)
    assert scbridge.joint_anndata(mdata, key=key).n_obs == 420


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["SCBRIDGE", "GCNSC"])
def test_a_stored_model_is_saved_again_and_labels_a_new_sample(version, name, tmp_path):
    cls, folder = getattr(scbridge, name), FOLDER / f"format-{version}"
    mdata, key = mudata.read_h5mu(folder / "results.h5mu"), f"{name.lower()}_default"
    cls.load(folder / key).save(tmp_path)
    model = cls.load(tmp_path, mdata)
    assert list(model.predict(query="atac")) == list(mdata["atac"].obs[f"{key}_label"])
    assert set(model.rank_markers()["query"]) == {"atac", "rna2"}
    for given in (folder / key, *folder.glob("reference")):
        new = cls.load_query_data(mdata["rna2"].copy(), given, query="new")
        assert accuracy(train(new), "new") > GOOD
