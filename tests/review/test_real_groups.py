"""Clusters of real data that the reference has no exact match for."""

import anndata as ad
import pytest

from scbridge import SCBRIDGE, tl
from scbridge._formats.bundle import bundle

_CLASSES = {r"^(E\d.*|Clau)$": "Excitatory", "^In.$": "Inhibitory", "^Oli.$": "Oligodendrocyte"}


def rows_of(parts, truth):
    """Train, and give the row of the commonest group of each published label."""
    mdata = bundle(parts)
    SCBRIDGE.setup_mudata(mdata)
    SCBRIDGE(mdata).train(enable_progress_bar=False)
    groups = mdata[list(parts)[1]].obs["scbridge_group"].astype(str)
    commonest = groups.groupby(truth.to_numpy(str)).agg(lambda x: x.mode()[0])
    return tl.label_groups(mdata).loc[commonest].set_axis(commonest.index)


@pytest.fixture(scope="module")
def forebrain(real_data):
    rna = ad.read_h5ad(real_data / "snare_cortex" / "rna.h5ad")
    rna.obs["cell_type"] = rna.obs["cell_type"].astype(str).replace(_CLASSES, regex=True)
    parts = {"rna": rna}
    for name, file in (("atac", "atac"), ("peaks", "atac_peaks")):
        parts[name] = ad.read_h5ad(real_data / "forebrain_atac" / f"{file}.h5ad")
        truth = parts[name].obs["original_label"]
        parts[name].obs = parts[name].obs[[]]
    return rows_of(parts, truth)


@pytest.mark.parametrize("cluster", ["IN1", "IN2"])
def test_inhibitory_neurons_of_another_region_show_their_gad_genes(forebrain, cluster):
    row = forebrain.loc[cluster]
    assert row["label"] == "Inhibitory" or row["doubt"]
    assert "GAD" in row["markers"].partition("Inhibitory (")[2].upper()


def test_cancer_and_tuft_cells_are_groups_with_their_own_genes(real_data):
    query = ad.read_h5ad(real_data / "pancreas_tumour" / "query.h5ad")
    truth, query.obs = query.obs["original_label"], query.obs[[]]
    reference = ad.read_h5ad(real_data / "pancreas_human_mouse" / "reference.h5ad")
    rows = rows_of({"rna": reference, "query": query}, truth)
    cancer, tuft = (rows[rows.index.str.contains(n, case=False)] for n in ("cancer", "tuft"))
    assert [*map(bool, [*cancer["doubt"], *tuft["doubt"]])] == [True] * 3
    assert cancer["own_genes"].str.contains("S100P").all()
    assert tuft["own_genes"].str.contains("TRPM5").all()
