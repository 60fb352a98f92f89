from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scbridge import InputError, io

FOLDER = Path(__file__).with_name("rds")
COUNTS = pd.DataFrame(
    np.arange(1, 25, dtype="f4").reshape(4, 6) % 5,
    [f"cell{i}" for i in range(1, 5)],
    [f"Gene{i}" for i in range(1, 7)],
)


@pytest.mark.parametrize("name", ["seurat4", "sce", "split"])
@pytest.mark.parametrize("long", [8, 10**6], ids=["through the disk", "in memory"])
def test_counts_and_columns(name, long, monkeypatch):
    monkeypatch.setattr("scbridge._formats.r_stream._LONG", long)
    adata = io.read(FOLDER / f"{name}.rds")
    pd.testing.assert_frame_equal(adata.to_df(), COUNTS.iloc[:, int(name == "split") :])
    found = adata.obs[["cell_type", "age", "note"]].astype(object).where(lambda t: t.notna(), None)
    assert found.to_dict("list") == {
        "cell_type": ["T", "B", None, "Müller"],
        "age": [1, None, 3, 4],
        "note": ["a", None, "c", "d"],
    }


def test_other_objects_and_damage_are_named(tmp_path):
    with pytest.raises(InputError, match=r"class 'data\.frame'"):
        io.read(FOLDER / "table.rds")
    (tmp_path / "cut.rds").write_bytes((FOLDER / "sce.rds").read_bytes()[:500])
    with pytest.raises(InputError, match="truncated or damaged"):
        io.read(tmp_path / "cut.rds")


def test_real_objects_agree_with_their_own_totals(real_data):
    marrow = io.read(real_data / "formats/rds/seurat5_marrow.rds")
    multiome = io.read(real_data / "formats/rds/signac_multiome.rds")
    assert marrow.obsm["X_umap"].shape == (1482, 2)
    for adata, assay in ((marrow, "RNA"), (multiome["rna"], "RNA"), (multiome["peaks"], "peaks")):
        totals = np.ravel(adata.X.sum(axis=1))
        np.testing.assert_allclose(totals, adata.obs[f"nCount_{assay}"], rtol=1e-5)
