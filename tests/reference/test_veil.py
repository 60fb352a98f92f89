"""A reference that is handed on gives back no cell's counts."""

import numpy as np
import pytest
from anndata import AnnData

from scbridge import Reference
from tests.helpers import log_normalized


def stored(cells, folder):
    """Give the means and the standard deviations of the first type, as the file holds them."""
    Reference.fit(cells, assay="rna").save(folder, overwrite=True)
    with np.load(folder / "reference.npz") as arrays:
        return arrays["means"][0], np.sqrt(arrays["variances"][0])


@pytest.mark.parametrize("n_cells", [1, 2])
@pytest.mark.parametrize("logged", [False, True])
def test_the_cells_of_a_tiny_type_cannot_be_recovered(mdata, tmp_path, n_cells, logged):
    rna = mdata["rna"]
    rna.obs["cell_type"] = [*["Rare"] * n_cells, *rna.obs["cell_type"][n_cells:]]
    true = log_normalized(rna.X)[:n_cells].toarray()
    rna.X = log_normalized(rna.X) if logged else rna.X
    before = rna.X.copy()
    mean, spread = stored(rna, tmp_path)
    found = true.max(axis=0) > 0
    assert np.isclose(mean + spread, true.max(axis=0), atol=0.01)[found].mean() < 0.5
    assert np.corrcoef(mean, true.mean(axis=0))[0, 1] > 0.7
    np.testing.assert_array_equal(stored(rna, tmp_path)[0], mean)
    assert (before != rna.X).nnz == 0


def test_rows_that_are_means_of_cells_stay_as_they_are(tissue, tmp_path):
    rna = tissue["rna"]
    means = rna.to_df().groupby(rna.obs["cell_type"], observed=True).mean()
    profiles = AnnData(means.set_axis(means.index.astype(str)))
    profiles.obs["cell_type"], profiles.X = profiles.obs_names, profiles.X * 100
    expected = np.log1p(1e4 * means.iloc[0] / means.iloc[0].sum())
    np.testing.assert_allclose(stored(profiles, tmp_path)[0], expected, rtol=1e-4)
