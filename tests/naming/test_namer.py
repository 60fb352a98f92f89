"""The namer, on plain arrays of simulated cells."""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from scbridge._linalg import one_hot
from scbridge._moments import Moments
from scbridge._naming import NamingSettings, name_cells
from scbridge._naming.namer import Types
from scbridge._naming.structure import principal_loadings
from scbridge._naming.view import Normalized, Viewer

N_TYPES, N_GENES = 6, 400


def draw(types, seed):
    """Give logged counts. Each seed is a study with its own bias for every gene."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    changes = world.normal(0, 2, (N_TYPES, N_GENES)) * (world.random((N_TYPES, N_GENES)) < 0.1)
    rates = np.exp(world.normal(0, 1, N_GENES) + changes + rng.normal(0, 0.4, N_GENES))[types]
    counts = rng.poisson(800 * rates / rates.sum(axis=1, keepdims=True))
    return np.log1p(1000 * counts / counts.sum(axis=1, keepdims=True)).astype("f4")


def name(truth, known=range(N_TYPES), order=slice(None), hints=None, form=np.array):
    labels, values = np.arange(40 * N_TYPES) % N_TYPES, draw(truth, 2)[:, order]
    moments = Moments.of(draw(labels, 1)[:, order], labels)[list(known)]
    types = Types(moments, np.zeros((10, N_GENES), "f4"), chromatin=False)
    depth = np.log1p((values > 0).sum(axis=1), dtype="f4")
    cells = Normalized(form(values), depth, np.zeros(len(truth), int))
    hints = np.zeros((len(truth), len(known) + 1)) if hints is None else hints
    viewer, genes = Viewer(chromatin=False), np.arange(N_GENES)
    return name_cells(viewer, cells, types, genes, hints, NamingSettings(), 0)


MIXED = np.arange(300) % N_TYPES


def test_known_types_are_confident_and_a_missing_one_is_none_of_them():
    chances = name(MIXED, known=range(N_TYPES - 1)).chances
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-4)
    assert (chances[range(300), MIXED] > 0.7).mean() > 0.95


def test_a_sorted_sample_is_confident_only_if_the_reference_has_its_type():
    assert (name(np.full(150, 5)).chances[:, 5] > 0.7).mean() > 0.9
    assert name(np.full(150, 5), known=range(5)).chances[:, :-1].max() < 0.7


def test_the_order_of_types_and_genes_and_the_storage_do_not_matter():
    usual, backwards = name(MIXED).chances, [*range(N_TYPES)][::-1]
    other = name(MIXED, backwards, slice(None, None, -1), form=sparse.csr_matrix).chances
    assert np.abs(other[:, [*backwards, N_TYPES]] - usual).mean() < 0.002


def test_a_cell_does_not_see_its_own_hint():
    hints = one_hot(MIXED, N_TYPES + 1)
    hints[0] = hints[1]
    assert name(MIXED, hints=hints).chances[0].argmax() == MIXED[0]


def test_the_viewer_sees_any_cell_as_it_saw_the_fitted_ones():
    named = name(MIXED)
    cells, view = named.viewing.cells, named.view
    some = Normalized(cells.values[5:8], cells.depth[5:8], cells.batches[5:8])
    for found, fitted in zip(
        named.viewing.viewer(some), [view.structure, *view.scores], strict=True
    ):
        np.testing.assert_allclose(found, fitted[5:8], atol=1e-3)


def test_the_components_span_the_leading_singular_vectors():
    values = draw(MIXED, 3)
    expected = np.linalg.svd(values - values.mean(axis=0), full_matrices=False).Vh[: N_TYPES - 1]
    loadings = principal_loadings(sparse.csr_matrix(values), 10, 0)[:, : N_TYPES - 1]
    cosines = (expected.T * loadings).sum(axis=0) / np.linalg.norm(loadings, axis=0)
    np.testing.assert_allclose(np.abs(cosines), 1, atol=1e-2)


def test_the_weights_are_small_and_hold_no_objects():
    path = files("scbridge._naming") / "weights.npz"
    assert len(path.read_bytes()) < 2_000_000
    assert {x.dtype.kind for x in np.load(path, allow_pickle=False).values()} == {"f", "u"}


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_the_build_writes_weights_of_the_shipped_shapes(tmp_path):
    script, path = Path(__file__).parents[2] / "training" / "build.py", tmp_path / "weights.npz"
    subprocess.run([sys.executable, script, "--effort=0.001", "--out", path], check=True)
    built, shipped = np.load(path), np.load(files("scbridge._naming") / "weights.npz")
    assert {k: x.shape for k, x in built.items()} == {k: x.shape for k, x in shipped.items()}
    assert all(np.isfinite(x).all() for x in built.values())
