"""The steps between counts and the network, each on cells made for it."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scbridge._mapping.batches import correct_batches
from scbridge._mapping.confidence import spread_doubt
from scbridge._mapping.groups import find_splits
from scbridge._mapping.revision import revise, with_given
from scipy import sparse
from scipy.special import softmax

from scbridge import _linalg as linalg
from scbridge._predictor import Cells, steps
from scbridge.models.gcnsc._blend import blend
from scbridge.reference._space import Space


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_reference_cell_is_placed_without_its_own_noise(rng):
    """With labels that mean nothing, cells must not seem to lie near their own centroid."""
    values = sparse.csr_matrix(rng.poisson(1.0, (200, 3000)).astype("f4"))
    labels = np.arange(200) % 2
    moments = linalg.group_moments(values, labels, 2)
    space = Space.fit(values, labels, None, *moments, np.ones(3000), seed=0)

    def gap(placed):
        first, second = (placed[labels == k, 0].mean() for k in (0, 1))
        return abs(first - second) / placed[:, 0].std()

    assert gap(values @ space.loadings) > 1.8
    assert gap(space.latent) < 0.6


def test_batch_offsets_leave_composition_alone(rng):
    batches = np.repeat([0, 1, 2], 1000)
    types = (rng.random(3000) < np.array([0.2, 0.7, 1.0])[batches]).astype(int)
    points = np.c_[10.0 * types, np.array([1.0, -1.0, 0.0])[batches]] + rng.normal(size=(3000, 2))
    offsets = linalg.batch_offsets(points, linalg.one_hot(types, 2), batches, 3)
    np.testing.assert_allclose(offsets, [[0, 1], [0, -1], [0, 0]], atol=0.15)


@pytest.mark.parametrize(("shift", "share"), [(3.0, 0.7), (0.0, 0.3)], ids=["shift", "mix"])
def test_a_query_s_batches_lose_their_shifts_and_keep_their_types(rng, shift, share):
    batches = np.repeat(["a", "b"], 1000).astype(object)
    types = (rng.random(2000) < np.where(batches == "a", share, 0.7)).astype(int)
    points = np.c_[10.0 * types, shift * (batches == "a")] + rng.normal(size=(2000, 2))
    cells = Cells({"latent": points}, batches)
    found = cells[correct_batches(cells, steps.LATENT, linalg.one_hot(types, 2), batches)]
    centres = np.array(
        [[found[(batches == b) & (types == k)].mean(0) for k in (0, 1)] for b in "ab"]
    )
    np.testing.assert_allclose(centres[0], centres[1], atol=0.3)
    assert (centres[:, 1, 0] - centres[:, 0, 0]) == pytest.approx(10, abs=0.5)


def test_revision_cleans_noisy_labels_and_keeps_given_ones(rng):
    truth = np.arange(600) % 2
    points = np.c_[6.0 * truth, np.zeros(600)] + rng.normal(size=(600, 2))
    anchor = linalg.one_hot(truth, 2) + rng.normal(size=(600, 2))
    given = np.r_[1 - truth[0], np.full(599, -1)]
    slopes, intercepts = revise(points, softmax(anchor, axis=1), anchor, given, 8)
    revised = with_given(softmax(points @ slopes + intercepts + anchor, axis=1), given)
    assert (anchor.argmax(axis=1) == truth).mean() < 0.8
    assert (revised.argmax(axis=1) == truth).mean() > 0.98
    assert revised[0].tolist() == [0, 1]


@given(st.integers(2, 30), st.floats(0, 0.995), st.integers(0, 100))
def test_doubt_is_spread_without_changing_the_call(n_types, right, seed):
    rng = np.random.default_rng(seed)
    calls = rng.integers(n_types, size=20)
    inputs = {
        "call": linalg.one_hot(calls, n_types),
        "right": np.full((20, 1), right, dtype=np.float32),
        "rivals": rng.dirichlet(np.full(n_types, 0.2), 20).astype(np.float32) + 1e-3,
    }
    found = Cells(inputs)[spread_doubt(*map(steps.named_input, inputs), n_types)]
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_array_equal(found.argmax(axis=1), calls)
    np.testing.assert_allclose(found.max(axis=1), max(right, 1.01 / n_types), atol=1e-5)


@pytest.mark.parametrize(("gap", "n_splits"), [(10, 1), (0, 0)], ids=["apart", "a continuum"])
def test_only_clearly_separate_groups_are_a_split(gap, n_splits):
    halves = np.repeat([0, 1], 100)
    points = (np.linspace(0, 8, 200) + gap * halves)[:, None]
    clusters, likeness = SimpleNamespace(codes=halves), np.array([0.4, 0.9])
    splits = find_splits(points, np.full(200, 3), clusters, np.arange(2), likeness)
    assert [(split.cell_type, split.rows.max()) for split in splits] == [(3, 99)] * n_splits


def test_blend_gives_the_query_the_reference_spread_and_keeps_its_order(rng):
    reference, query = rng.normal([0, 0], 3, (3000, 2)), rng.normal([5, 1], 1, (3000, 2))
    one_type = np.zeros(3000, dtype=int)
    step = blend(steps.LATENT, steps.LABELS, query, one_type, reference, one_type)
    moved = Cells({"latent": query, "labels": np.ones((3000, 1))})[step]
    np.testing.assert_allclose(moved.mean(axis=0), reference.mean(axis=0), atol=1e-3)
    assert moved.std(axis=0) == pytest.approx(3, rel=0.2)
    assert np.corrcoef(moved[:, 1], query[:, 1])[0, 1] > 0.99
