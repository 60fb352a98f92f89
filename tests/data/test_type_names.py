"""One name for each type, and one type for each name."""

import anndata
import pandas as pd
import pytest

from scbridge import SCBRIDGE, Reference
from scbridge._data.renames import find_renames
from scbridge._data.spelling import is_near_miss, spelling
from scbridge._formats.bundle import bundle
from tests.helpers import TYPES, refused

LABELS = {"a": {"CD14 Mono", "NK", "B"}, "b": {"CD14 monocyte", "NK", "B cell"}}


def studies(tissue, names):
    a, b = tissue["rna"][::2].copy(), tissue["rna"][1::2].copy()
    b.obs["cell_type"] = b.obs["cell_type"].astype(str).replace(names)
    return bundle({"a": a, "b": b})


@pytest.mark.parametrize(
    "order", [[1, 2, 3, 0], [1, 0, 2, 3], [0, 1, 3, 2]], ids=["all", "two", "two others"]
)
def test_one_name_for_different_cells(tissue, order):
    names = {old: TYPES[new] for old, new in zip(TYPES, order, strict=True)}
    mdata = studies(tissue, names)
    with refused("'a' and 'b' use the names", "for different cells", "`rename_labels`"):
        Reference.fit(mdata, reference=["a", "b"])
    for table in ({"b": {new: old for old, new in names.items()}}, {name: name for name in TYPES}):
        assert len(Reference.fit(mdata, reference=["a", "b"], rename_labels=table).cell_types) == 4


def test_two_tissues(real_data):
    blood = anndata.read_h5ad(real_data / "citeseq_pbmc3k/reference.h5ad")
    islets = anndata.read_h5ad(real_data / "pancreas_human_mouse/reference.h5ad")
    islets = islets[~islets.obs["cell_type"].isin(["T cell", "macrophage", "mast"])].copy()
    mdata = bundle({"blood": blood, "islets": islets})
    assert {"acinar", "CD4 T"} <= set(
        Reference.fit(mdata, reference=[*mdata.mod]).cell_types.index
    )
    for cells in (blood, islets):
        cells.obs["cell_type"] = pd.factorize(cells.obs["cell_type"])[0]
    with refused("for different cells"):
        Reference.fit(mdata, reference=[*mdata.mod])


@pytest.mark.parametrize("other", ["type 1", "Type_1", "Type1", "Type 1 cells"])
def test_two_spellings_in_one_reference(mdata, other):
    labels = mdata["rna"].obs["cell_type"].astype(str)
    labels.iloc[150:] = labels.iloc[150:].replace({"Type 1": other})
    mdata["rna"].obs["cell_type"] = labels
    with refused("spell one name in several ways", repr({other: "Type 1"})):
        SCBRIDGE.setup_mudata(mdata)
    assert len(Reference.fit(mdata["rna"], rename_labels={other: "Type 1"}).cell_types) == 4
    both = {other: other, "Type 1": "Type 1"}
    assert len(Reference.fit(mdata["rna"], rename_labels=both).cell_types) == 5


def test_spellings():
    for same in [("NK", "nk"), ("T-cell", "T cells"), ("pDC", "pDCs"), ("Mono", "monocytes")]:
        assert len({*map(spelling, same)}) == 1, same
    for two in [("1.11", "11.1"), ("CD4+", "CD4-"), ("L2/3", "L23"), ("AS", "A"), ("-1", "1")]:
        assert len({*map(spelling, two)}) == 2, two


@pytest.mark.parametrize(
    ("name", "known", "is_near"),
    [
        ("Epithelial", "Endothelial", False),
        ("Osteoclast", "Osteoblast", False),
        ("Plasmablast", "Plasma", False),
        ("Myeloblast", "Myoblast", False),
        ("iTreg", "Treg", False),
        ("CD4- CD8+", "CD4+ CD8-", False),
        ("Endotelial", "Endothelial", True),
        ("endothelial cells", "Endothelial", True),
        ("T CD4", "CD4 T", True),
    ],
)
def test_a_new_type_is_not_a_misspelling(name, known, is_near):
    assert is_near_miss(name, known) == is_near


@pytest.mark.parametrize(
    "text",
    [
        "CD14 Mono,Monocyte\nB,B lymphocyte",
        "old,new\nCD14 Mono,Monocyte\nB,B lymphocyte",
        "Monocyte,CD14 Mono\nB lymphocyte,B",
        "new name,old name\nMonocyte,CD14 Mono\nB lymphocyte,B",
        "CD14 Mono,Monocyte,as in the paper\nB,B lymphocyte,",
        "old,notes,new\nCD14 Mono,as in the paper,Monocyte\nB,,B lymphocyte",
        "a,CD14 Mono,Monocyte\n,B,B lymphocyte",
        "CD14 Mono,Monocyte,a\nB,B lymphocyte,a",
        "reference,old,new,notes\na,CD14 Mono,Monocyte,checked\na,B,B lymphocyte,",
        '"","old","new"\n"1","CD14 Mono","Monocyte"\n"2","B","B lymphocyte"',
    ],
)
def test_tables_of_new_names(tmp_path, text, log):
    (tmp_path / "names.csv").write_text(text)
    expected = [{"CD14 Mono": "Monocyte", "B": "B lymphocyte"}, {}]
    assert find_renames(tmp_path / "names.csv", LABELS) == expected
    assert not log()


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"B": "B cell", "CD14 Mnoo": "CD14 monocyte"}, "'CD14 Mnoo'"),
        ({"B": "B cell", "b": {"CD14 Mono": "x"}}, "'b: CD14 Mono'"),
        (pd.DataFrame([["B", "B cell"], ["nk", "NK"]]), "'nk'"),
    ],
)
def test_a_row_that_renames_nothing_is_named(table, named, log):
    assert find_renames(table, LABELS) == [{"B": "B cell"}, {}]
    assert f"renames {named}, but" in log()


def test_columns_that_cannot_be_told():
    with refused("Cannot tell which columns of `rename_labels`", "'old' and 'new'"):
        find_renames(pd.DataFrame([["x", "B", "y"], ["z", "NK", "w"]]), LABELS)
