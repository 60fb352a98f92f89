import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import log_softmax, softmax

from scbridge.base._plan import as_tensors
from scbridge.models.gcnsc._anchors import Targets, weigh
from scbridge.models.gcnsc._graph import Graph
from scbridge.models.gcnsc._imputation import N_VARIABLE_GENES, variable_genes
from scbridge.models.gcnsc._module import Networks, graph_tensors
from scbridge.models.gcnsc._networks import Lesson
from scbridge.models.gcnsc._nmf import Factors

N_CELLS, N_REFERENCE, N_PLACES, N_CLASSES = 30, 20, 5, 3


@pytest.fixture
def cells():
    return np.random.default_rng(0).normal(size=(N_CELLS, 4)).astype(np.float32)


def new_module(published, dropout=0.0):
    torch.manual_seed(0)
    return Networks(4, 16, N_PLACES, N_CLASSES, dropout, published=published).eval()


def run(networks, neighbourhood):
    return networks(**as_tensors(graph_tensors(neighbourhood), "cpu"))


def evaluate(networks, graph):
    """Give the places and logits of a graph's own cells, as a saved model computes them."""
    return [x.detach().numpy() for x in run(networks, graph(graph["features"]))]


def dense_network(network, adjacency, x):
    w = {name: value.detach().numpy() for name, value in network.named_parameters()}
    hidden = np.maximum(adjacency @ x @ w["first_weight"] + w["first_bias"], 0)
    return adjacency @ hidden @ w["second_weight"] + w["second_bias"]


def test_weights_start_within_one_over_root_output_width():
    network = Networks(9, 400, 100, 2, 0, published=True).mover
    for name, weights in network.named_parameters():
        bound = 1 / 20 if name.startswith("first") else 1 / 10
        assert 0.9 * bound < weights.abs().max() <= bound


def test_networks_follow_equations_4_and_5_without_dropout(cells):
    module, graph = new_module(published=True, dropout=0.4), Graph().fit(cells, 4, 3)
    places, logits = evaluate(module, graph)
    adjacency = graph.whole.adjacency.toarray()
    moved = dense_network(module.mover, adjacency, cells)
    assert moved.min() < 0
    np.testing.assert_allclose(places, np.maximum(moved, 0), atol=1e-5)
    np.testing.assert_allclose(logits, dense_network(module.labeller, adjacency, cells), atol=1e-5)


@pytest.mark.parametrize("k", [0, 3])
def test_a_cell_reaches_exactly_the_cells_within_two_links(cells, k):
    module, changed = new_module(published=False), cells.copy()
    graph = Graph().fit(cells, 3, k)
    cell = graph.whole.adjacency.getnnz(axis=1).argmax()
    changed[cell, 3] += 5  # a feature that the links do not depend on
    before, after = (evaluate(module, g)[0] for g in (graph, Graph().fit(changed, 3, k)))
    within_reach = (graph.whole.adjacency @ graph.whole.adjacency).toarray()[cell] > 0
    np.testing.assert_array_equal(np.abs(after - before).max(axis=1) > 1e-6, within_reach)
    assert (within_reach.sum() > 3) == (k > 0)


@pytest.mark.parametrize("published", [True, False])
def test_losses_are_means_over_anchors(cells, published):
    rng = np.random.default_rng(1)
    reference = rng.random((N_REFERENCE, N_PLACES), dtype=np.float32)
    types = np.eye(N_CLASSES, dtype=np.float32)[rng.integers(N_CLASSES, size=N_REFERENCE)]
    anchors = sparse.csr_matrix(rng.random((N_CELLS, N_REFERENCE)) < 0.08, dtype=np.float32)
    module, graph = new_module(published), Graph().fit(cells, 4, 3)
    q, r = anchors.nonzero()
    lesson = Lesson(graph.whole, Targets.of(anchors, reference), Targets.of(anchors, types))
    batch = as_tensors(lesson.tensors(np.unique(q), 1), "cpu")
    found = module.losses(batch, *run(module, graph.whole[np.unique(q)]))

    places, logits = evaluate(module, graph)
    anchor = ((places[q] - reference[r]) ** 2).mean()
    if published:
        label = ((softmax(logits, axis=1)[q] - types[r]) ** 2).mean()
    else:
        anchor *= N_PLACES
        label = -(log_softmax(logits, axis=1)[q] * types[r]).sum(axis=1).mean()
    assert found.tolist() == pytest.approx([anchor, label], rel=1e-4)


def test_anchors_are_weighed_and_given_labels_replace_them():
    anchors = sparse.csr_matrix(np.float32([[1, 1, 1], [1, 0, 0], [0, 0, 0], [0, 0, 0]]))
    labels, chances = np.array([0, 0, 1]), np.tile([0.75, 0.25], (4, 1))
    targets = Targets.of(weigh(anchors, chances, labels), np.eye(2)[labels])
    targets = targets.with_given(np.array([-1, 1, 0, -1]))
    np.testing.assert_allclose(targets.means, [[6 / 7, 1 / 7], [0, 1], [1, 0], [0, 0]], atol=1e-6)
    np.testing.assert_allclose(targets.weights, [1.75, 1.75, 1.75, 0])


def test_nmf_recovers_a_low_rank_matrix_row_by_row():
    rng = np.random.default_rng(0)
    parts = np.kron(np.eye(3), np.ones(10)) * rng.uniform(0.5, 1, 30)
    values = (rng.gamma(0.5, size=(200, 3)) @ parts).astype(np.float32)
    values[0] = 0
    factors = Factors().fit(values, 3, seed=0)
    usage = factors(values)
    assert min(usage.min(), factors["components"].min()) >= 0
    assert np.linalg.norm(usage @ factors["components"] - values) < 0.05 * np.linalg.norm(values)
    for row in (0, 1):
        alone = factors(values[[row]])
        np.testing.assert_allclose(alone[0], usage[row], atol=1e-4)
    assert Factors().fit(values[:8], 600, seed=0)["components"].shape == (8, 30)


def test_variable_genes_are_the_overdispersed_ones():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.uniform(1, 3, 3_000), (200, 1))
    rates[:, :50] *= 2 * (np.arange(200) % 2)[:, None]
    rates[:, 50:60] = 0
    logged = sparse.csr_matrix(np.log1p(rng.poisson(rates)), dtype=np.float32)
    found = variable_genes(logged)
    assert len(found) == N_VARIABLE_GENES
    assert set(found) & set(range(60)) == set(range(50))
    np.testing.assert_array_equal(variable_genes(logged[:, 45:62]), [0, 1, 2, 3, 4, 15, 16])
