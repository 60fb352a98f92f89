"""Sums over a sparse matrix are the same however it is cut into blocks or shared out."""

import numpy as np
import pytest
import torch
from scipy import sparse

from scbridge import _linalg
from scbridge._moments import Moments, column_moments
from scbridge._tensors import product


@pytest.fixture
def values():
    values = sparse.random(60, 30, density=0.3, random_state=0, dtype="f4").toarray()
    values[[0, 1, 30, 59]] = 0
    return values


@pytest.mark.parametrize("size", [1, 7, 200, 10**6])
def test_moments_in_blocks(values, size, monkeypatch):
    monkeypatch.setattr(_linalg, "_BLOCK", size)
    matrix, codes = sparse.csr_matrix(values), np.arange(60) % 3 - 1
    np.testing.assert_allclose(column_moments(matrix), [values.mean(0), values.var(0)], atol=1e-6)
    found = Moments.of(matrix, codes)
    np.testing.assert_allclose(found.means[1], values[2::3].mean(0), atol=1e-6)
    np.testing.assert_allclose(found.variances[0], values[1::3].var(0), atol=1e-6)


@pytest.mark.parametrize("width", [1, 5])
def test_a_product_on_several_threads(values, width, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    weights = np.random.default_rng(0).random((30, width))
    np.testing.assert_allclose(product(sparse.csc_matrix(values), weights), values @ weights, 1e-5)
