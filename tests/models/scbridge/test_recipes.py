"""Both recipes, end to end on simulated data."""

from types import SimpleNamespace

import numpy as np
import pytest
import scanpy as sc
import torch
from lightning.pytorch import Callback
from mudata import MuData
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale

from scbridge import SCBRIDGE, InputError, metrics
from scbridge._data.counts import Counts
from scbridge._neighbours import mutual_pairs
from scbridge.datasets import simulate
from scbridge.models.scbridge import DefaultRecipe, PaperRecipe
from scbridge.models.scbridge._reliability import Reliability
from scbridge.models.scbridge.paper._input import Scaler

#: For the tests of what the mapping decides before the network trains.
SHORT = DefaultRecipe(max_rounds=1, steps_per_epoch=20)


def train(mdata, callbacks=(), setup=None, batch_size=None, **options):
    SCBRIDGE.setup_mudata(mdata, **(setup or {}))
    model = SCBRIDGE(mdata, **options)
    model.train(
        accelerator="cpu",
        enable_progress_bar=False,
        batch_size=batch_size,
        callbacks=list(callbacks),
    )
    return model


def accuracy(model):
    obs = model.adata["atac"].obs
    return metrics.accuracy(obs["cell_type"], obs["scbridge_best_match"])


@pytest.fixture(scope="module")
def default():
    return train(simulate(n_novel_types=1))


@pytest.mark.parametrize("assay", ["rna", "atac"])
def test_paper_input_matches_scanpy_and_scikit_learn(assay):
    counts = np.random.default_rng(0).poisson(1.0, (40, 12)).astype(np.float32)
    if assay == "rna":  # scaled over all the cell's genes, of which 8 are shared
        adata = sc.AnnData(counts.copy())
        sc.pp.normalize_total(adata, target_sum=1e4)
        expected = np.log1p(adata.X[:, :8])
    else:
        expected = TfidfTransformer().fit_transform(counts[:, :8]).toarray()
    cells = Counts(sparse.csr_matrix(counts), counts.sum(axis=1), *[None] * 5)
    scaler = Scaler(SimpleNamespace(assay=assay, scale="counts")).fit(cells, np.arange(8))
    found = scaler(cells).toarray() - scaler["means"]
    np.testing.assert_allclose(found, scale(expected.astype(float)), atol=1e-4)


def test_paper_graph_links_only_mutual_neighbours():
    cells = sparse.csr_matrix([[0.0], [1.0], [3.0]])
    assert mutual_pairs(cells, cells, 2).toarray().tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


class Watch(Callback):
    """Notes the state at the start of each epoch."""

    def __init__(self):
        self.seen = []

    def on_train_epoch_start(self, trainer, plan):
        progress = plan.schedule.progress
        steps = [int(state["step"]) for state in trainer.optimizers[0].state.values()]
        (norm,) = (m for m in plan.module.modules() if isinstance(m, torch.nn.BatchNorm1d))
        untouched = bool((norm.running_var == 1).all())
        self.seen.append((progress.epochs, max(steps, default=0), untouched, plan.module.training))


def test_paper_rounds_start_afresh_and_stop_at_three_quarters():
    mdata = simulate(
        n_reference=1600,
        n_query=50,
        n_genes=300,
        n_peaks=1000,
        n_types=3,
        genes_per_cell=150,
        peaks_per_cell=300,
    )
    mdata.mod["rna2"], mdata.mod["rna"] = mdata["rna"][800:].copy(), mdata["rna"][:800].copy()
    watch = Watch()
    model = train(
        mdata, [watch], {"query": "rna2"}, 32, recipe=PaperRecipe(few_left=1), novel_types=True
    )
    rounds, history = model.rounds, model.history

    assert len(rounds) > 1
    assert rounds["stop_reason"].iloc[-1] == "75% of the query is selected"
    assert rounds["share_selected"].iloc[-3:-2].lt(0.75).all()
    for epoch, steps, untouched, training in watch.seen:
        assert (steps == 0) == untouched == (epoch == 0)
        assert training
    warm_up = np.array([epoch == 0 for epoch, *_ in watch.seen])
    for name in ("alignment_loss", "structure_loss"):
        assert ((history[name][name] == 0) == warm_up).all()
    obs = mdata["rna2"].obs
    selected = obs["scbridge_round"] > 0
    assert selected.sum() == rounds["newly_selected"].sum()
    assert (obs["scbridge_best_match"].astype(str) == obs["cell_type"].astype(str))[
        selected
    ].mean() > 0.9
    novel = obs["scbridge_status"] == "novel"
    assert (
        obs["scbridge_reliability"][novel].max() < obs["scbridge_reliability"][selected].median()
    )


def test_paper_selection_needs_both_posteriors(monkeypatch):
    def posteriors(self, embedding, logits):
        pairs = np.array([[0.96, 0.96], [0.96, 0.9], [0.95, 1.0], [1.0, 1.0]])
        return tuple(pairs[np.arange(len(logits)) % 4].T)

    monkeypatch.setattr(Reliability, "posteriors", posteriors)
    mdata = simulate(n_reference=100, n_query=100, n_genes=300, n_peaks=1000, n_types=3)
    train(mdata, recipe=PaperRecipe(max_rounds=2, epochs_per_round=2, few_left=1))
    assert list(mdata["atac"].obs["scbridge_round"]) == [1, -1, -1, 1] * 25


def test_default_labels_known_types_and_flags_the_novel_one(default):
    obs = default.adata["atac"].obs
    novel = obs["lineage"] == "Novel"
    right = obs["scbridge_label"].astype(str) == obs["cell_type"].astype(str)
    assert right[~novel].mean() > 0.9
    assert (obs["scbridge_label"][novel] == "Unknown").mean() > 0.7
    assert obs["scbridge_novel_group"][novel].value_counts(normalize=True).iloc[0] > 0.9
    assert (obs["scbridge_round"][novel] > 0).mean() < 0.3
    matched = obs["scbridge_best_match"].astype(str) == obs["cell_type"].astype(str)
    assert metrics.calibration_error(matched, obs["scbridge_confidence"]) < 0.1


def test_default_trains_with_all_three_losses(default):
    for name in ("classification_loss", "alignment_loss", "structure_loss"):
        assert (default.history[name][name].iloc[1:] > 0).all()
    assert default.rounds["stop_reason"].astype(bool).tolist()[-2:] == [False, True]


def test_default_embedding_mixes_the_modalities(default):
    rna, atac = default.adata["rna"], default.adata["atac"]
    embedding = np.vstack([rna.obsm["X_scbridge"], atac.obsm["X_scbridge"]])
    labels = np.r_[rna.obs["cell_type"].astype(str), atac.obs["cell_type"].astype(str)]
    modality = np.repeat([0, 1], [rna.n_obs, atac.n_obs])
    assert metrics.modality_mixing(embedding, labels, modality) > 0.6


def test_a_reference_of_three_cells_a_type_keeps_its_types_apart():
    rna, atac = (simulate()[name] for name in ("rna", "atac"))
    few = rna[rna.obs.groupby("cell_type", observed=True).head(3).index].copy()
    train(MuData({"rna": few, "atac": atac}))
    assert silhouette_score(few.obsm["X_scbridge"], few.obs["cell_type"]) > 0.15


@pytest.mark.parametrize("name", ["spread", "reach"])
def test_a_distance_of_zero_is_refused(name):
    with pytest.raises(InputError, match="above 0"):
        DefaultRecipe(**{name: 0})


def test_a_new_sample_joins_the_embedding_and_leaves_the_first_model_alone(default):
    sample = simulate(n_novel_types=1)
    del sample.mod["rna"]
    before = {name: weights.clone() for name, weights in default.module.state_dict().items()}
    reused = SCBRIDGE.load_query_data(sample, default)
    reused.train(accelerator="cpu", enable_progress_bar=False)
    torch.testing.assert_close(default.module.state_dict(), before, rtol=0, atol=0)
    np.testing.assert_allclose(
        sample["atac"].obsm["X_scbridge"], default.adata["atac"].obsm["X_scbridge"], atol=1e-2
    )
    assert accuracy(reused) == accuracy(default)


def test_a_sorted_query_keeps_its_type():
    mdata = simulate()
    sizes = mdata["atac"].obs["cell_type"].value_counts()
    keep = (mdata["atac"].obs["cell_type"] == sizes.index[1]).to_numpy()
    for name in ("atac", "peaks"):
        mdata.mod[name] = mdata[name][keep].copy()
    assert accuracy(train(mdata, recipe=SHORT)) > 0.8


@pytest.mark.parametrize("seed", [13, 34])
def test_a_query_of_three_known_types_is_not_called_novel(seed):
    mdata = simulate(n_types=3, seed=seed)
    train(mdata, recipe=SHORT)
    assert (mdata["atac"].obs["scbridge_label"] == "Unknown").mean() < 0.05


def test_two_novel_types_fall_into_different_groups():
    mdata = simulate(n_novel_types=2, seed=1)
    train(mdata, recipe=SHORT)
    obs = mdata["atac"].obs.query("lineage == 'Novel'")
    groups = obs["scbridge_novel_group"].cat.codes
    assert adjusted_rand_score(obs["cell_type"], groups) > 0.9


def test_known_cells_keep_their_labels_beside_a_dominant_novel_type():
    mdata = simulate(n_query=6000, n_novel_types=1)
    novel = (mdata["atac"].obs["lineage"] == "Novel").to_numpy()
    keep = novel | (np.cumsum(~novel) <= novel.sum() / 4)
    for name in ("atac", "peaks"):
        mdata.mod[name] = mdata[name][keep].copy()
    train(mdata, recipe=SHORT)
    obs, novel = mdata["atac"].obs, novel[keep]
    assert (obs["scbridge_status"][novel] == "confident").mean() < 0.2
    assert metrics.accuracy(obs["cell_type"][~novel], obs["scbridge_label"][~novel]) > 0.7


def test_default_embedding_keeps_the_distances_within_each_type(default):
    atac = default.adata["atac"]
    for rows in atac.obs.groupby("cell_type", observed=True).indices.values():
        ours, own = (pdist(atac.obsm[name][rows]) for name in ("X_scbridge", "scbridge_structure"))
        assert np.corrcoef(ours, own)[0, 1] > 0.6


@pytest.mark.parametrize("own_sample", [0.0, 0.2], ids=["pure", "with known cells"])
def test_batch_correction_keeps_a_novel_type_that_one_sample_holds(own_sample):
    mdata = simulate(n_novel_types=1)
    obs = mdata["atac"].obs
    novel = (obs["lineage"] == "Novel").to_numpy()
    draws = np.random.default_rng(0).random(len(obs))
    obs["sample"] = np.where(novel | (draws < own_sample * novel.mean()), "tumour", "normal")
    train(mdata, setup={"batch_key": "sample"}, recipe=SHORT)
    assert (mdata["atac"].obs["scbridge_label"][novel] == "Unknown").mean() > 0.7


@pytest.mark.parametrize("recipe", [SHORT, "paper"], ids=["default", "paper"])
def test_shuffled_gene_names_end_as_unknown_with_a_reason(recipe):
    mdata = simulate()
    mdata["atac"].var_names = np.random.default_rng(0).permutation(mdata["atac"].var_names)
    train(mdata, recipe=recipe, max_rounds=1)
    assert (mdata["atac"].obs["scbridge_label"] == "Unknown").all()
    diagnostics = mdata.uns["scbridge"]["diagnostics"]["atac"]
    assert diagnostics["grade"] == "failed"
    assert "shuffled" in diagnostics["verdict"]
    query, reference = (abs(mdata[name].obsm["X_scbridge"]).max() for name in ("atac", "rna"))
    assert query < 10 * reference


def test_the_progress_bar_shows_the_round_and_the_share_selected(capsys):
    mdata = simulate(n_reference=100, n_query=100)
    SCBRIDGE.setup_mudata(mdata)
    model = SCBRIDGE(mdata, recipe=SHORT)
    model.train(accelerator="cpu")
    share = model.rounds["share_selected"].iloc[0]
    assert f"round 1, {share:.0%} of cells selected" in capsys.readouterr().err
