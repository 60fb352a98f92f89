"""The steps between counts and the network, each on cells made for it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax

from scbridge import _linalg as linalg
from scbridge._mapping.pupil import learn
from scbridge._mapping.side import with_calls
from scbridge._moments import Moments
from scbridge._naming import NamingSettings
from scbridge._naming.batches import batch_shifts
from scbridge._naming.groups import Groups
from scbridge.models.gcnsc._blend import Blend
from scbridge.reference._space import Space, batch_offsets


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_reference_cell_is_placed_without_its_own_noise(rng):
    """With labels that mean nothing, cells must not seem to lie near their own centroid."""
    values = sparse.csr_matrix(rng.poisson(1.0, (200, 3000)).astype("f4"))
    labels = np.arange(200) % 2
    moments = Moments.of(values, labels)
    space = Space.fit(values, labels, None, moments, np.ones(3000), seed=0)

    def gap(placed):
        first, second = (placed[labels == k, 0].mean() for k in (0, 1))
        return abs(first - second) / placed[:, 0].std()

    assert gap(values @ space.loadings) > 1.8
    assert gap(space.latent) < 0.6


def test_batch_offsets_leave_composition_alone(rng):
    batches = np.repeat([0, 1, 2], 1000)
    types = (rng.random(3000) < np.array([0.2, 0.7, 1.0])[batches]).astype(int)
    points = np.c_[10.0 * types, np.array([1.0, -1.0, 0.0])[batches]] + rng.normal(size=(3000, 2))
    offsets = batch_offsets(points, linalg.one_hot(types, 2), batches, 3)
    np.testing.assert_allclose(offsets, [[0, 1], [0, -1], [0, 0]], atol=0.15)


@pytest.mark.parametrize(("shift", "share"), [(3.0, 0.7), (0.0, 0.3)], ids=["shift", "mix"])
def test_a_query_s_batches_lose_their_shifts_and_keep_their_types(rng, shift, share):
    batches = np.repeat(["a", "b"], 1000).astype(object)
    types = (rng.random(2000) < np.where(batches == "a", share, 0.7)).astype(int)
    points = np.c_[10.0 * types, shift * (batches == "a")] + rng.normal(size=(2000, 2))
    codes = (batches == "a").astype(int)
    found = points - batch_shifts(points, linalg.one_hot(types, 3), codes, NamingSettings())[codes]
    centres = np.array(
        [[found[(batches == b) & (types == k)].mean(0) for k in (0, 1)] for b in "ab"]
    )
    np.testing.assert_allclose(centres[0], centres[1], atol=0.3)
    assert (centres[:, 1, 0] - centres[:, 0, 0]) == pytest.approx(10, abs=0.5)


def test_the_linear_copy_recovers_probabilities_that_are_linear(rng):
    x = np.c_[rng.normal(size=(500, 4)) * [1, 10, 0.1, 0], np.ones(500)].astype("f4")
    chances = softmax(x @ (rng.normal(size=(5, 3)) * [[4], [0.4], [40], [1], [1]]), axis=1)
    found = softmax(x @ learn(x, chances.astype("f4"), 40), axis=1)
    np.testing.assert_allclose(found, chances, atol=0.03)


@given(st.integers(2, 30), st.integers(0, 100))
def test_a_recipe_s_own_call_comes_first_and_keeps_its_probability(n_types, seed):
    rng = np.random.default_rng(seed)
    calls, chances = rng.integers(n_types, size=20), rng.dirichlet(np.full(n_types, 0.2), 20)
    found = with_calls(chances.astype("f4"), calls)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_array_equal(found.argmax(axis=1), calls)
    expected = np.maximum(chances[range(20), calls], 1.01 / n_types)
    np.testing.assert_allclose(found.max(axis=1), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("gap", "size", "expected"),
    [(10, 100, [0, 1]), (0, 100, [0, 0]), (50, 9, [0, 0])],
    ids=["apart", "a continuum", "a few strays"],
)
def test_only_clearly_separate_clusters_are_groups(gap, size, expected):
    halves = np.repeat([0, 1], [200 - size, size])
    points = (np.linspace(0, 8, 200) + gap * halves)[:, None]
    chances = np.array([[0.2, 0.7, 0.1], [0.05, 0.9, 0.05]])[halves]
    groups = Groups.of(points, halves, np.eye(2)[halves], chances, NamingSettings())
    assert list(groups.of_clusters) == expected


def test_blend_gives_the_query_the_reference_spread_and_keeps_its_order(rng):
    reference, query = rng.normal([0, 0], 3, (3000, 2)), rng.normal([5, 1], 1, (3000, 2))
    one_type = np.zeros(3000, dtype=int)
    moved = Blend().fit(query, one_type, reference, one_type)(query, np.ones((3000, 1)))
    np.testing.assert_allclose(moved.mean(axis=0), reference.mean(axis=0), atol=1e-3)
    assert moved.std(axis=0) == pytest.approx(3, rel=0.2)
    assert np.corrcoef(moved[:, 1], query[:, 1])[0, 1] > 0.99
