"""Coarse checks on real data. The benchmarks measure accuracy; these only catch a collapse."""

import anndata as ad
import pytest

from scbridge import SCBRIDGE, metrics
from scbridge.datasets._bundle import bundle


@pytest.mark.parametrize(("only", "least"), [(None, 0.73), ("B", 0.8), ("CD14 Mono", 0.8)])
def test_blood_atac(real_data, only, least):
    files = {"rna": "rna", "atac": "atac", "peaks": "atac_peaks"}
    parts = {k: ad.read_h5ad(real_data / "teaseq_granja" / f"{v}.h5ad") for k, v in files.items()}
    for name in ("atac", "peaks"):
        truth = parts[name].obs.pop("cell_type")
        keep = (truth == only) | (only is None)
        parts[name] = parts[name][keep.to_numpy()].copy()
    mdata = bundle(parts)
    SCBRIDGE.setup_mudata(mdata)
    SCBRIDGE(mdata).train(enable_progress_bar=False)
    assert metrics.accuracy(truth[keep], mdata["atac"].obs["scbridge_label"]) > least
