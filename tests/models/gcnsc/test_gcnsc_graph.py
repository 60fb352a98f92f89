import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from scbridge._neighbours import mutual_pairs
from scbridge.models.gcnsc._graph import Graph


def points(n, seed, width=4):
    return np.random.default_rng(seed).normal(size=(n, width)).astype(np.float32)


def among_nearest(distances, k):
    return distances.argsort(axis=1).argsort(axis=1) < k


def twice_mixed(neighbourhood):
    return neighbourhood.adjacency @ neighbourhood.mixed


def attached(graph, features):
    """Mix cells twice with the stored cells that they are joined to."""
    return twice_mixed(graph(features))


def test_normalised_adjacency_by_hand():
    # With k = 2, cells 0, 1 and 2 choose each other. Cell 3 chooses 2 and 4; only 4 chooses 3.
    line = np.float32([[0], [1], [2.5], [10], [18]])
    third, half = [1 / 3] * 3 + [0, 0], [0, 0, 0, 1 / 2, 1 / 2]
    whole = Graph().fit(line, 1, 2).whole
    np.testing.assert_allclose(whole.adjacency.toarray(), [third] * 3 + [half] * 2, atol=1e-6)
    np.testing.assert_allclose(whole.mixed.ravel(), [3.5 / 3] * 3 + [14] * 2, rtol=1e-6)


@given(st.integers(10, 60), st.integers(1, 8), st.integers(0, 100))
def test_adjacency_follows_equation_1(n, k, seed):
    cells = points(n, seed)
    nearest = among_nearest(cdist(cells[:, :3], cells[:, :3]) + np.diag(np.full(n, np.inf)), k)
    looped = (nearest & nearest.T) + np.eye(n)
    root = np.diag(looped.sum(axis=1) ** -0.5)
    found = Graph().fit(cells, 3, k).whole.adjacency
    np.testing.assert_allclose(found.toarray(), root @ looped @ root, atol=1e-6)


@given(st.integers(2, 40), st.integers(2, 40), st.integers(1, 8), st.integers(0, 100))
def test_anchors_are_mutual_neighbours(n_query, n_reference, k, seed):
    query, reference = points(n_query, seed), points(n_reference, seed + 1)
    distances = cdist(query, reference)
    expected = among_nearest(distances, k) & among_nearest(distances.T, k).T
    np.testing.assert_array_equal(mutual_pairs(query, reference, k).toarray(), expected)


def test_graphs_are_sparse():
    cells = points(2_000, 0)
    for matrix, most in [
        (Graph().fit(cells, 4, 5).whole.adjacency, 6),
        (mutual_pairs(cells, points(2_000, 1), 5), 5),
    ]:
        assert sparse.issparse(matrix)
        assert 1 < matrix.getnnz(axis=1).max() <= most


@given(st.integers(10, 60), st.integers(0, 12), st.integers(0, 100))
def test_stored_cells_attach_as_they_were_trained(n, k, seed):
    cells = points(n, seed)
    graph = Graph().fit(cells, 3, k)
    rounded = cells * np.float32(1 + 1e-6)
    np.testing.assert_allclose(attached(graph, rounded), twice_mixed(graph.whole), atol=1e-4)


def test_new_cell_attaches_by_hand():
    # The stored pairs are (0, 1) and (10, 13). The cell at 0.4 joins 0; nothing would choose 40.
    graph = Graph().fit(np.float32([[0], [1], [10], [13]]), 1, 1)
    first = (0 + 0.4) / 2
    np.testing.assert_allclose(
        attached(graph, np.float32([[0.4], [40]])).ravel(),
        [(first + (0 + 1) / 2) / 2, 40],
        rtol=1e-6,
    )


def test_new_cells_never_attach_to_each_other():
    graph = Graph().fit(points(50, 0), 4, 5)
    new = points(1, 1) + 0.1 * points(8, 2)  # nearer to each other than to any stored cell
    alone = np.vstack([attached(graph, cell[None]) for cell in new])
    np.testing.assert_allclose(attached(graph, new), alone, atol=1e-6)
    assert np.abs(alone - new).max() > 0.05


def test_rows_keep_their_two_steps_of_neighbours():
    whole, rows = Graph().fit(points(200, 0), 4, 3).whole, np.array([150, 3, 7])
    assert len(whole[rows].mixed) <= 12
    np.testing.assert_allclose(twice_mixed(whole[rows]), twice_mixed(whole)[rows], atol=1e-6)


@pytest.mark.parametrize("copies", [2, 30])
def test_identical_cells_get_identical_outputs(copies):
    cells = np.repeat(points(4, 0), copies, axis=0)
    found = attached(Graph().fit(cells, 4, 5), cells).reshape(4, copies, -1)
    assert np.ptp(found, axis=1).max() < 1e-6
