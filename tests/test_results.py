import mudata
import numpy as np
import pytest

import scbridge
from scbridge import InputError, joint_anndata

pytestmark = pytest.mark.filterwarnings("ignore:::mudata")


@pytest.fixture(scope="module")
def trained():
    mdata = scbridge.datasets.simulate(n_reference=120, n_query=80, n_genes=300, n_types=3)
    labels = mdata["rna"].obs["cell_type"].astype(object)
    labels.iloc[:2] = [None, "unknown"]
    mdata["rna"].obs["cell_type"] = labels
    mdata["rna"].obs_names = [*mdata["atac"].obs_names, *mdata["rna"].obs_names[80:]]
    mdata = mudata.MuData(dict(mdata.mod))
    scbridge.SCBRIDGE.setup_mudata(mdata)
    scbridge.SCBRIDGE(mdata, max_rounds=1).train(batch_size=32, key_added="mine")
    return mdata


def test_cells_with_equal_barcodes_stay_apart(trained, tmp_path):
    joint, rna, atac = joint_anndata(trained), trained["rna"], trained["atac"]
    assert list(joint.obs["modality"]) == ["rna"] * 120 + ["atac"] * 80
    assert list(joint.obs["barcode"]) == [*rna.obs_names, *atac.obs_names]
    assert joint.obs_names.is_unique
    assert list(joint.obs["cell_type"]) == [
        *["Unknown"] * 2,
        *rna.obs["cell_type"][2:],
        *atac.obs["mine_label"],
    ]
    assert joint.obs["mine_confidence"][:120].isna().all()
    np.testing.assert_array_equal(joint.obs["mine_confidence"][120:], atac.obs["mine_confidence"])
    np.testing.assert_array_equal(joint.obsm["X_mine"][120:], atac.obsm["X_mine"])
    joint.write_h5ad(tmp_path / "joint.h5ad")


def test_results_outlive_the_reference(trained):
    alone = mudata.MuData({"atac": trained["atac"][::2].copy()})
    alone.uns["mine"] = trained.uns["mine"]
    assert list(joint_anndata(alone).obs["barcode"]) == list(trained["atac"].obs_names[::2])


def test_missing_or_ambiguous_results_are_named(trained):
    other = mudata.MuData({"rna": trained["rna"].copy()})
    with pytest.raises(InputError, match="not a AnnData"):
        joint_anndata(trained["atac"])
    with pytest.raises(InputError, match="no results in `uns`"):
        joint_anndata(other)
    with pytest.raises(InputError, match=r"no results under 'gcnsc'.*'mine'"):
        joint_anndata(trained, key="gcnsc")
    other.uns["mine"] = other.uns["second"] = trained.uns["mine"]
    with pytest.raises(InputError, match=r"several results.*'mine', 'second'"):
        joint_anndata(other)
    with pytest.raises(InputError, match="results are of 'atac', but this MuData has only 'rna'"):
        joint_anndata(other, key="mine")
