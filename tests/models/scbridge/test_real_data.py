"""Coarse checks on real data. The benchmarks measure accuracy; these only catch a collapse."""

import anndata as ad
import numpy as np
import pytest

from scbridge import SCBRIDGE, metrics
from scbridge._formats.bundle import bundle
from tests.helpers import fit, refused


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
    if only is None:  # Its group of shallow cells is no second kind of monocyte.
        assert mdata.uns["scbridge"]["diagnostics"]["atac"]["split_types"].empty


def blood_labels(real_data, reference, *, only=None, without=None):
    """Label 3k PBMCs, or one type of them, and give their true types and the calls."""
    reference = ad.read_h5ad(real_data / reference)
    reference.var_names = reference.var_names.str.upper()
    query = ad.read_h5ad(real_data / "citeseq_pbmc3k" / "query.h5ad")
    truth = query.obs.pop("cell_type")
    keep = ((truth == only) | (only is None)).to_numpy()
    reference = reference[reference.obs["cell_type"] != without]
    mdata = bundle({"rna": reference.copy(), "query": query[keep].copy()})
    SCBRIDGE.setup_mudata(mdata)
    SCBRIDGE(mdata, max_rounds=2).train(enable_progress_bar=False)
    return truth[keep], mdata["query"].obs["scbridge_label"]


def test_a_sorted_sample_of_another_technology_keeps_its_type(real_data):
    _, labels = blood_labels(real_data, "teaseq_granja/rna.h5ad", only="B")
    assert labels.isin(["B", "Unknown"]).mean() > 0.95
    assert (labels == "B").mean() > 0.8


def test_b_cells_that_the_reference_lacks_are_unknown(real_data):
    truth, labels = blood_labels(real_data, "citeseq_pbmc3k/reference.h5ad", without="B")
    assert (labels[truth == "B"] == "Unknown").mean() > 0.7
    assert (labels[truth != "B"] == "Unknown").mean() < 0.1


def test_blood_against_brain_is_unknown(real_data):
    assert (blood_labels(real_data, "snare_cortex/rna.h5ad")[1] == "Unknown").all()


def test_progenitors_are_not_predicted_as_the_blood_that_was_fitted(real_data):
    def read(name):
        return ad.read_h5ad(real_data / "teaseq_granja" / f"{name}.h5ad")

    both = {"atac": read("atac_with_progenitors"), "peaks": read("atac_peaks_with_progenitors")}
    obs = both["atac"].obs
    blood, even = obs.index.isin(read("atac").obs_names), np.arange(len(obs)) % 2 == 0

    def part(rows):
        return {name: adata[np.asarray(rows)].copy() for name, adata in both.items()}

    model = fit(SCBRIDGE, bundle({"rna": read("rna"), **part(blood & even)}))
    held_back = model.predict(bundle(part(~even & (obs["cell_type"] == "B"))))
    assert np.mean(held_back == "B") > 0.8
    with refused("are of another sample"):
        model.predict(bundle(part(~blood)))
