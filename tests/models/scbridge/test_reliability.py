from math import exp, log, sqrt

import numpy as np
import pytest
from scipy.stats import norm

from scbridge.models.scbridge._reliability import Mixture, Reliability, cosines, self_cross_entropy
from scbridge.models.scbridge.default._rounds import select_per_class


def test_discriminability_is_a_cosine():
    found = cosines(np.array([[2.0, 2.0]]), np.array([[5.0, 0.0], [-1.0, -1.0]]))
    np.testing.assert_allclose(found, [[1 / sqrt(2), -1]], rtol=1e-6)


def test_self_cross_entropy():
    found = self_cross_entropy(np.array([[0.0, 0.0, 0.0], [1.0, 3.0, 0.0]]))
    np.testing.assert_allclose(found, [log(3), log(1 + exp(-2) + exp(-3))])


def test_posterior_follows_bayes_rule():
    mixture = Mixture(10, 20, np.array([0.2, 0.7]), np.array([0.01, 0.04]), np.array([0.3, 0.7]))
    low, high = 0.3 * norm.pdf(0.4, 0.2, 0.1), 0.7 * norm.pdf(0.4, 0.7, 0.2)
    assert mixture.upper(np.array([14.0]))[0] == pytest.approx(high / (low + high))
    assert mixture.upper(np.array([mixture.boundary()]))[0] == pytest.approx(0.5, abs=0.02)


def test_mixture_recovers_two_groups():
    rng = np.random.default_rng(0)
    mixture = Mixture.fit(np.r_[rng.normal(8, 0.3, 700), rng.normal(2, 0.3, 300)], seed=0)
    assert mixture.weights == pytest.approx([0.3, 0.7], abs=0.01)
    means = mixture.low + mixture.means * (mixture.high - mixture.low)
    assert means == pytest.approx([2, 8], abs=0.1)


@pytest.mark.parametrize("values", [np.ones(1), np.ones(50)])
def test_mixture_of_equal_values_is_finite(values):
    assert np.isfinite(Mixture.fit(values, seed=0).upper(values)).all()


def test_a_reliable_cell_is_both_close_and_sure():
    close, far, sure, unsure = [1.0, 0.0], [1.0, -1.5], [6.0, 0.0], [0.1, 0.0]
    embedding = np.repeat([close, close, far, far], 20, axis=0)
    logits = np.repeat([sure, unsure, sure, unsure], 20, axis=0)
    reliability = Reliability().fit(np.eye(2), embedding, logits, seed=0)
    assert reliability(embedding, logits)[::20] == pytest.approx([1, 0, 0, 0], abs=1e-3)


def test_per_class_selection_keeps_a_hard_class():
    reliability = np.array([0.99, 0.98, 0.97, 0.96, 0.999, 0.2, 0.1])
    eligible = np.array([True, True, True, True, False, True, True])
    found = select_per_class(reliability, np.array([0, 0, 0, 0, 0, 1, 1]), eligible, 0.5)
    assert found.tolist() == [True, True, False, False, False, True, False]
