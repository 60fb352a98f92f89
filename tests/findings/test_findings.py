"""Planted changes are found in simulated data, and nothing else is."""

from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scbridge
from scbridge import SCBRIDGE, io, pl, tl
from scbridge._findings.pseudobulk import compare
from scbridge._formats.bundle import bundle
from scbridge.pl import _layout
from tests.helpers import fit, refused

pytestmark = pytest.mark.filterwarnings("ignore:::mudata")
DESIGN = "donor", "treated"


@pytest.fixture(scope="module")
def model():
    sizes = {"n_reference": 400, "n_query": 1600, "n_genes": 600, "n_peaks": 2400}
    return fit(SCBRIDGE, scbridge.datasets.simulate(**sizes, n_types=4, peaks_per_cell=600))


@pytest.fixture
def mdata(model):
    mdata = bundle({name: adata.copy() for name, adata in model.adata.mod.items()})
    mdata.uns["scbridge"], obs = deepcopy(model.adata.uns["scbridge"]), mdata["atac"].obs
    obs["donor"] = np.arange(len(obs)) % 8
    obs["treated"] = pd.Categorical(np.where(obs["donor"] < 4, "no", "drug"), ["no", "drug"])
    yield mdata
    plt.close("all")


def lose(mdata, cell_type):
    obs = mdata["atac"].obs
    lost = (obs["treated"] == "drug") & (obs["cell_type"] == cell_type)
    obs["donor"] = obs["donor"].mask(lost & (lost.groupby(obs["donor"]).cumsum() % 4 > 0))


def test_a_planted_loss_is_found_and_reported(mdata, monkeypatch):
    assert tl.compare_proportions(mdata, *DESIGN)["q_value"].min() > 0.05
    lose(mdata, "Type 3")
    table = tl.compare_proportions(mdata, *DESIGN).set_index("cell_type")
    assert table.loc["Type 3", "q_value"] < 0.01
    assert table.loc["Type 3", "log2_ratio"] == pytest.approx(-1.7, abs=0.4)
    turned = tl.compare_proportions(mdata, *DESIGN, conditions=["drug", "no"])
    np.testing.assert_allclose(turned["log2_ratio"], -table["log2_ratio"])
    panel = pl.compare_proportions(mdata, *DESIGN, show=False)
    assert sum(len(dots.get_offsets()) for dots in panel.collections) == 8 * len(table)
    monkeypatch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
    page = scbridge.report.render(mdata, sample_key="donor", condition_key="treated")
    assert f"{table.loc['Type 3', 'log2_ratio']:.2f}" in page.split('id="change"')[1]


def test_a_doubtful_type_in_shallow_samples_is_no_finding(mdata):
    obs, chances = mdata["atac"].obs, mdata["atac"].obsm["scbridge_probabilities"]
    obs["scbridge_depth"] /= np.where(obs["treated"] == "drug", 3, 1)
    lose(mdata, "Type 3")
    assert (
        tl.compare_proportions(mdata, *DESIGN).set_index("cell_type")["q_value"]["Type 3"] < 0.05
    )
    doubted = obs["scbridge_label"].isin(["Type 3", "Type 4"]).to_numpy()
    chances[doubted] = [0, 0, 0.5, 0.5]
    obs.loc[doubted, "scbridge_confidence"] = 0.5
    row = tl.compare_proportions(mdata, *DESIGN).set_index("cell_type").loc["Type 3"]
    assert row["confounded"]
    assert row["q_value"] > 0.5
    tl.rename(mdata, {"Type 3": "Mine"}, "cell_type")
    assert tl.compare_proportions(mdata, *DESIGN).set_index("cell_type")["confounded"]["Mine"]


@pytest.mark.parametrize("test", [tl.compare_proportions, tl.differential_peaks])
def test_cells_are_never_replicates(mdata, test):
    obs = mdata["atac"].obs
    with refused("1 sample", "not replicates"):
        test(mdata, "treated", "treated")
    obs["pair"] = obs["donor"] % 4
    with refused("cells of both conditions"):
        test(mdata, "pair", "treated")
    with refused("name two of them in `conditions`"):
        test(mdata, "donor", "pair")
    with refused("not replicates", "`sample_key`"):
        tl.differential_peaks(mdata, condition_key="treated")


@pytest.mark.parametrize("n", [2, 5])
@pytest.mark.parametrize("spread", [0.0, 0.3])
def test_the_false_discovery_rate_holds_between_unlike_donors(n, spread):
    rng, second = np.random.default_rng(0), np.arange(2 * n) >= n
    changed = np.arange(6000) < 600
    means = rng.lognormal(3, 1.2, 6000) * rng.uniform(0.3, 2, (2 * n, 1))
    means *= np.where(second[:, None] & changed, 4, 1)
    counts = rng.poisson(
        means * np.exp(rng.normal(size=means.shape) * spread * rng.uniform(0.6, 1.4, 6000))
    )
    table = compare(counts, second, raised=False)
    found = changed[table.index[table["q_value"] < 0.05]]
    assert found.sum() > (400 if n > 2 else 50)
    assert (~found).mean() < 0.075
    assert table["log2_ratio"][changed[table.index]].median() == pytest.approx(2, abs=0.15)


def test_peaks_that_change_in_one_type(mdata):
    obs, counts = mdata["atac"].obs, mdata["peaks"].X.toarray()
    planted = np.argsort(-counts.sum(axis=0))[:400:10]
    cells = np.ix_((obs["treated"] == "drug") & (obs["cell_type"] == "Type 4"), planted)
    counts[cells] = np.random.default_rng(0).binomial(counts[cells].astype(int), 0.25)
    mdata["peaks"].X = sparse.csr_matrix(counts)
    mdata.mod["peaks"] = mdata["peaks"][::-1].copy()
    table = tl.differential_peaks(mdata, *DESIGN)
    assert list(table) == ["cell_type", "peak", "log2_ratio", "p_value", "q_value"]
    found = table[table["q_value"] < 0.05]
    right = (found["cell_type"] == "Type 4") & found["peak"].isin(
        mdata["peaks"].var_names[planted]
    )
    assert right.sum() >= 38
    assert (~right).sum() <= 6
    assert found["log2_ratio"][right].median() == pytest.approx(-2, abs=0.2)


@pytest.mark.parametrize("sample_key", [None, "donor"])
def test_marker_peaks_are_most_open_in_their_type(mdata, sample_key, tmp_path):
    table = tl.differential_peaks(mdata, sample_key)
    top = table.groupby("cell_type").head(10)
    means = mdata["peaks"].to_df().groupby(mdata["atac"].obs["cell_type"], observed=True).mean()
    assert (means[top["peak"]].idxmax().to_numpy() == top["cell_type"]).mean() > 0.9
    assert len(pl.differential_peaks(table, show=False)) == 4
    io.write_bed(top, tmp_path / "peaks.bed")
    bed = pd.read_csv(tmp_path / "peaks.bed", sep=" |\t", header=None, engine="python")
    assert bed.shape == (40, 6)
    assert set(bed[0] + ":" + bed[1].astype(str) + "-" + bed[2].astype(str)) == set(top["peak"])


def test_links_follow_the_true_correlations(model, tmp_path):
    mdata, genes = model.adata, model.adata["rna"].var.rename_axis("gene").reset_index()
    table = model.link_peaks(genes)
    assert table["distance"].max() <= 250_000 < 1.05 * table["distance"].max()
    peaks, rna = (
        mdata[name].to_df().groupby(mdata[name].obs["cell_type"], observed=True).mean()
        for name in ("peaks", "rna")
    )
    for rows, sign in ((table[:50], 1), (table[-50:], -1)):
        true = [peaks[peak].corr(rna[gene]) for peak, gene in rows[["peak", "gene"]].to_numpy()]
        assert sign * np.median(true) > 0.6
    assert (table["p_value"][:50] < 0.1).all()
    assert table["p_value"].median() == pytest.approx(0.5, abs=0.1)
    panel = pl.links(table, table["gene"][0], show=False)
    assert len(panel.lines) == 1 + (table["gene"] == table["gene"][0]).sum()
    io.write_bedpe(table[:1], tmp_path / "links.bedpe")
    fields = (tmp_path / "links.bedpe").read_text().split("\t")
    assert [int(fields[4]), fields[6]] == list(table.loc[0, ["gene_start", "gene"]])
    with refused("genes", "not those of the RNA"):
        model.link_peaks(genes.assign(gene="X" + genes["gene"]))
