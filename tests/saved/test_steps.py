"""The steps of formats 1 and 2 compute what they say, one cell at a time, and survive saving."""

import json

import numpy as np
import pytest
from scipy import sparse, special

from scbridge._saved.interpreter import Cells, Predictor, Step, steps
from scbridge._saved.interpreter.operations import OPERATIONS

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(1.0, (12, 5)).astype(np.float32) + np.eye(12, 5, dtype=np.float32)
WEIGHTS, ROW = RNG.random((5, 3)), RNG.random(5)
BATCHES = np.array(["a", "b", "c"] * 4, dtype=object)
X, TOTALS = steps.GENES, COUNTS.sum(axis=1, keepdims=True)
#: A step, and its value in NumPy.
CASES = {
    "add": (1 + X + ROW, 1 + COUNTS + ROW),
    "subtract": (2 - X - ROW, 2 - COUNTS - ROW),
    "multiply": (ROW * X * steps.row_sum(X) * X, ROW * COUNTS * TOTALS * COUNTS),
    "divide": (3 / (X + 1) / 2, 1.5 / (COUNTS + 1)),
    "power": (X**0.5, np.sqrt(COUNTS)),
    "remainder": (Step("remainder", (X - 2, np.float32([[3]]))), (COUNTS - 2) % 3),
    "maximum": (steps.maximum(X, ROW), np.maximum(COUNTS, ROW)),
    "minimum": (steps.clip(X, 1, 2), COUNTS.clip(1, 2)),
    "greater": (X > 1, COUNTS > 1),
    "log": (steps.log(X + 2), np.log(COUNTS + 2)),
    "log1p": (steps.log1p(X), np.log1p(COUNTS)),
    "sigmoid": (steps.sigmoid(X), special.expit(COUNTS)),
    "matmul": (X @ WEIGHTS + X @ ROW, COUNTS @ WEIGHTS + (COUNTS @ ROW)[:, None]),
    "sum": (steps.row_sum(X), TOTALS),
    "norm": (steps.row_norm(X), np.linalg.norm(COUNTS, axis=1, keepdims=True)),
    "max": (steps.row_max(X), COUNTS.max(axis=1, keepdims=True)),
    "top": (steps.top(X), np.eye(5)[COUNTS.argmax(axis=1)]),
    "softmax": (steps.softmax(X), special.softmax(COUNTS, axis=1)),
    "join": (steps.join(X, 1), np.c_[COUNTS, np.ones(12)]),
    "take": (steps.join(X[:, 1:3], X[:, [4, 0]]), COUNTS[:, [1, 2, 4, 0]]),
    "neighbours": (
        steps.neighbours(steps.row_sum(X), np.array([[0.5], [10.5]]), np.array([4, 100]), 1),
        np.c_[TOTALS < 4.5, TOTALS > 5.5],
    ),
    "factorize": (steps.factorize(X[:, :3] @ WEIGHTS.T, WEIGHTS.T, 20_000), COUNTS[:, :3]),
    "batches": (steps.batches(["c", "a"]), np.c_[BATCHES == "c", BATCHES == "a"]),
}


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def cells(rows=slice(None), form=sparse.csr_matrix):
    return Cells({"genes": form(COUNTS[rows])}, BATCHES[rows])


def value(step, cells):
    return cells.compute({"": step})[""]


def test_every_operation_has_a_case():
    assert set(CASES) == {*OPERATIONS, "batches"}


@pytest.mark.parametrize("name", CASES)
def test_an_operation_on_all_cells_and_on_one(name):
    step, expected = CASES[name]
    tolerance = 0.05 if name == "factorize" else 1e-5
    for rows, form in [(slice(None), np.array), (slice(None), sparse.csr_matrix), ([7], np.array)]:
        found = dense(value(step, cells(rows, form)))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected[rows], atol=tolerance, rtol=1e-5)


def test_counts_stay_sparse_and_unchanged():
    counts = sparse.random(3, 500, 0.001, "csr", np.float32, random_state=0)
    before, ones = counts.copy(), np.ones(500)
    scaled = steps.unit_rows(steps.log1p(X) * (2 * ones))
    found = Cells({"genes": counts})
    assert value(scaled, found).nnz == counts.nnz
    np.testing.assert_allclose(
        value(scaled @ ones, found), value(scaled, found).sum(axis=1), rtol=1e-5
    )
    assert (counts != before).nnz == 0


def test_a_predictor_survives_its_plain_form():
    predictor = Predictor({name: step for name, (step, _) in CASES.items()})
    listed, arrays = predictor.to_plain()
    restored = Predictor.from_plain(json.loads(json.dumps(listed)), arrays)
    assert restored.batches == {"a", "c"}
    expected, found = predictor(cells()), restored(cells())
    for name in CASES:
        np.testing.assert_array_equal(dense(found[name]), dense(expected[name]))


def test_a_shared_step_is_stored_once():
    shared = X @ WEIGHTS
    listed, arrays = Predictor({"a": steps.top(shared), "b": shared + shared}).to_plain()
    assert [step["operation"] for step in listed["steps"]] == ["input", "matmul", "top", "add"]
    assert len(arrays) == 1


def test_an_unknown_operation_or_a_missing_array_is_refused():
    listed, arrays = Predictor({"a": X + 1}).to_plain()
    with pytest.raises(KeyError, match="array0"):
        Predictor.from_plain(listed, {})
    listed["steps"][1]["operation"] = "later"
    with pytest.raises(KeyError, match="later"):
        Predictor.from_plain(listed, arrays)


def test_a_predictor_applies_to_other_steps():
    outputs = Predictor({"z": steps.LATENT * 2}).applied_to(latent=X @ WEIGHTS)
    np.testing.assert_allclose(value(outputs["z"], cells()), 2 * COUNTS @ WEIGHTS, rtol=1e-5)


def test_a_long_chain_needs_no_recursion():
    np.testing.assert_array_equal(value(sum([1] * 3000, X), cells()), COUNTS + 3000)
