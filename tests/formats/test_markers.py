import pytest

from scbridge import InputError
from scbridge._formats.markers import read_markers

GENES = {"CD19", "MS4A1", "CD4", "NKG7", "HLA DR"}
TYPED = {"B cell": ["CD19", "MS4A1"], "CD4": ["CD4"]}


def read(tmp_path, text):
    (path := tmp_path / "markers.csv").write_text(text, encoding="utf-8")
    return read_markers(path, GENES.__contains__)


@pytest.mark.parametrize(
    "text",
    [
        "CD19\nNOPE\nCD4\n",
        "My markers\n\nGenes\r\nCD19\r\nNOPE\r\nNA\r\nCD4",
        "CD19, NOPE, CD4",
        "CD19 NOPE CD4",
        "```text\nCD19\nNOPE\nCD4\n```\n",
    ],
)
def test_a_list(tmp_path, text):
    assert read(tmp_path, text) == {"": ["CD19", "NOPE", "CD4"]}


@pytest.mark.parametrize(
    "text",
    [
        "gene,cell_type\nCD19,B cell\nMS4A1,B cell\nCD4,CD4\n",
        "Population;Marker genes\nB cell;CD19, MS4A1\nCD4;CD4\n",
        "B cell\tCD19\nB cell\tMS4A1\nCD4\tCD4\n",
        '"","p","cluster","gene"\n"a",0,"B cell","CD19"\n"b",0,"B cell","MS4A1"\n"c",0,CD4,CD4',
        ",group,names,scores\n0,B cell,CD19,9\n1,B cell,MS4A1,8\n2,CD4,CD4,7\n",
    ],
)
def test_a_table_with_types(tmp_path, text):
    assert read(tmp_path, text) == TYPED


def test_a_name_with_a_space_stays_whole(tmp_path):
    assert read(tmp_path, "marker,type\nHLA DR,B\nCD4,\n") == {"B": ["HLA DR"], "": ["CD4"]}


@pytest.mark.parametrize("text", ["B,T\nCD19,CD4\nMS4A1,NKG7\n", "B,CD19,MS4A1\nT,CD4,NKG7\n"])
def test_an_unclear_table_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"which column .* holds the genes.*headed 'gene'"):
        read(tmp_path, text)
