"""Cells whose names are numbers, which row numbers and measurements match by chance."""

import pandas as pd
import pytest

from scbridge import InputError
from scbridge.io import read_barcodes, read_labels

CELLS = [str(number) for number in range(1, 41)]
TABLE = pd.DataFrame({"id": CELLS, "genes": [*range(1, 21)] * 2, "cell_type": [*"TBBNM"] * 8})


def assert_own_labels(path, table, cells=CELLS):
    found = read_labels(path, cells, keys="cell_type")["cell_type"].dropna()
    assert found.to_dict() == dict(zip(table["id"], table["cell_type"], strict=True))


@pytest.mark.parametrize("first", [0, 1], ids=["pandas", "R"])
@pytest.mark.parametrize("heading", ["cell_id", "Cell", "barcode", "ID", "EntityID"])
@pytest.mark.parametrize("numbers", ["", "Unnamed: 0", "index", False])
@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(3, None, 2)], ids=["all", "some"])
def test_row_numbers_are_not_cells(write, first, heading, numbers, rows):
    table = TABLE[rows].set_axis(range(first, first + len(TABLE[rows])))
    text = table.rename(columns={"id": heading}).to_csv(index_label=numbers)
    assert_own_labels(write(text), table)


def test_numbered_cells_however_saved(save):
    table = TABLE[::-3]
    text = table.rename(columns={"id": "cell_id"}).to_csv(index=False)
    assert_own_labels(save(text), table)
    assert_own_labels(save(f"Cell,Measures,\n{text}"), table)


def test_cells_that_are_written_as_floats(write):
    path = write(",cell_id,cell_type\n1,2.0,T\n2,1e+05,B\n3,1,1.0\n")
    assert list(read_labels(path, ["1", "2", "100000"])["cell_type"]) == ["1.0", "T", "B"]


def test_measurements_do_not_stand_in_for_labels(write):
    with pytest.raises(InputError, match=r"no column 'cell_type'. Name one of 'area'"):
        read_labels(write("cell,area\n1,12.5\n2,9.5\n"), CELLS, keys="cell_type")
    clusters = read_labels(write("cell,leiden\n1,12\n2,9\n"), CELLS, keys="cell_type")
    assert list(clusters["cell_type"].dropna()) == ["12", "9"]


def test_row_numbers_that_filtering_has_left_gaps_in(write):
    table = TABLE[::-1].set_axis(range(1, 41))[::2]
    assert_own_labels(write(table.rename(columns={"id": "cell_id"}).to_csv()), table)


@pytest.mark.parametrize("rows", [slice(None), slice(12), slice(None, None, -1)])
def test_row_names_that_are_the_cells(write, rows):
    table = TABLE[rows].assign(genes=7)
    assert_own_labels(write(table.set_index("id").to_csv(index_label="")), table)


def test_all_the_row_names_beside_other_barcodes(write):
    table = TABLE.assign(barcode=[f"x{cell}" for cell in CELLS])
    assert_own_labels(write(table.set_index("id").to_csv(index_label="")), table)


@pytest.mark.parametrize(
    "text",
    [
        "1,7,T\n2,9,B\n3,4,T\n",
        ",spot,cell_type\n1,7,T\n2,9,B\n3,4,T\n",
        ",barcode,cell_type\n1,ACGTACGTAA,T\n2,ACGTACGTCC,B\n",
        TABLE[["cell_type"]].to_csv(),
    ],
    ids=["no header", "unknown heading", "other names", "counted from 0"],
)
def test_what_the_values_cannot_decide_is_refused(write, text):
    with pytest.raises(InputError, match=r"which column .* names the cells .* headed 'cell_id'"):
        read_labels(write(text), CELLS)


def test_row_numbers_are_neither_labels_nor_barcodes(write):
    labels = read_labels(write("1,c2,T\n2,c1,B\n"), ["c1", "c2"])
    assert labels.to_dict("list") == {"cell_type": ["B", "T"]}
    for text in ("1,c7\n2,c9\n", "index,cell_id\n0,c7\n1,c9\n"):
        assert list(read_barcodes(write(text))) == ["c7", "c9"]
