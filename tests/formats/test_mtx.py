"""Matrix folders as pipelines, archives and R write them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from scbridge import InputError
from scbridge.io import read, read_study

CELLS = ["AAACGAAAGAGAGGTA-1", "CCCCGAAAGCAGGAGG-1", "GGGCGAAAGGAAGAAC-1"]
IDS, GENES = [f"ENSG0{i}" for i in range(4)], ["CD4", "NA", "XIST", "MS4A1"]
COUNTS = pd.DataFrame(np.arange(12, dtype=np.float32).reshape(3, 4), CELLS, GENES)
NAMES = ("matrix.mtx", "features.tsv", "barcodes.tsv")


def lines(pattern, *columns, header=None):
    rows = [pattern.format(*row, n=n) for n, row in enumerate(zip(*columns, strict=True), 1)]
    return "\n".join([header] * (header is not None) + rows) + "\n"


def folder(path, features=None, cells=None, names=NAMES, counts=COUNTS.T):
    path.mkdir(parents=True, exist_ok=True)
    mmwrite(path / names[0], sparse.coo_matrix(counts), symmetry="general")
    texts = features or lines("{}\t{}", IDS, GENES), cells or lines("{}", CELLS)
    for name, text in zip(names[1:], texts, strict=True):
        (path / name).write_bytes(gzip.compress(text.encode()) if ".gz" in name else text.encode())
    return path


def assert_counts(adata, expected=COUNTS):
    pd.testing.assert_frame_equal(adata.to_df(), expected, check_index_type=False)


@pytest.mark.parametrize(
    ("pattern", "header"),
    [
        ("{n}\t{}", None),
        ("{n}7\t{}", None),
        ('"{}"', None),
        ('"{n}" "{}"', '"x"'),
        ('"{n}","{}"', '"","x"'),
        ("{n}\t{}", "\t0"),
        ("{}", "barcode"),
        ("donor1\t{}", "donor\tbarcode"),
        ("{}\tdonor1\r", "Cell barcode\tdonor\r"),
    ],
)
@pytest.mark.parametrize("counts", [COUNTS.T, COUNTS], ids=["usual", "transposed"])
def test_barcodes_however_listed(tmp_path, pattern, header, counts):
    assert_counts(
        read(folder(tmp_path, cells=lines(pattern, CELLS, header=header), counts=counts))
    )


@pytest.mark.parametrize(
    ("pattern", "header"),
    [
        ("{0}\t{1}", "id\tsymbol"),
        ("{1}\t{0}", "gene_name\tgene_id"),
        ("{n}\t{0}\t{1}\tGene Expression", None),
        ('"{n}" "{0}" "{1}" "Gene Expression"', '"V1" "V2" "V3"'),
        ("{0},{1}", None),
        ("{1}\tFB{n}", "symbol\tgene_id"),
        ("{1}\tTrue\t0.{n}", "gene\tvariable\tmean"),
        ("Gene Expression\t{1}\t{0}", None),
        ('"{1}"', '"x"'),
        ("{n}\t{1}", None),
        ("{n}\t{1}\tCustom", None),
        ("{n}7\t{0}\t{1}", None),
        ("{1}\tGene Expression", None),
    ],
)
def test_features_however_listed(tmp_path, pattern, header):
    adata = read(folder(tmp_path, lines(pattern, IDS, GENES, header=header)))
    assert_counts(adata)
    assert (list(adata.var.get("gene_ids", [])) == IDS) == ("{0}" in pattern)


@pytest.mark.parametrize(
    ("pattern", "header"),
    [
        ("chr1\t{}\t{}", None),
        ("chr1\t{}\t{}\tpeak{n}", "chrom\tstart\tend\tname"),
        ('"{n}" "chr1" {} {}', '"seqnames" "start" "end"'),
    ],
)
def test_features_as_bed_lines(tmp_path, pattern, header):
    text = lines(pattern, [1, 20, 300, "1e+05"], [9, 29, 309, 100009], header=header)
    var = read(folder(tmp_path, text)).var
    assert list(var.index) == ["chr1:1-9", "chr1:20-29", "chr1:300-309", "chr1:100000-100009"]
    assert set(var["feature_types"]) == {"Peaks"}


@pytest.mark.parametrize(
    "names",
    [
        ("UniqueAndMult-EM.mtx", "features.tsv", "barcodes.tsv"),
        ("GSM1_raw_counts.mtx", "GSM1_genes.txt.gz", "GSM1_barcodes.csv.gz"),
        ("matrix_s1.mtx", "features.tsv.gz", "barcodes_s1.tsv"),
        ("cells_x_genes.mtx", "cells_x_genes.genes.txt", "cells_x_genes.barcodes.txt"),
    ],
)
def test_the_lists_of_this_matrix_are_found_among_others(tmp_path, names):
    for other in ("GSM10_barcodes.tsv", "GSM2_genes.tsv", "barcodes_s2.tsv", "._barcodes.tsv"):
        (tmp_path / other).write_text("other\n" * 3)
    assert_counts(read(folder(tmp_path, names=names)))


@pytest.mark.parametrize("size", [3, 4], ids=["square", "wide"])
def test_parse(tmp_path, size):
    genes = lines("{},{},hg38", IDS[:size], GENES[:size], header="gene_id,gene_name,genome")
    cells = lines("{},s{n},hg38", CELLS, header="bc_wells,sample,species")
    names = "count_matrix.mtx", "all_genes.csv", "cell_metadata.csv"
    folder(tmp_path / "DGE_filtered", genes, cells, names, COUNTS.iloc[:, :size])
    adata = read(tmp_path)
    assert_counts(adata, COUNTS.iloc[:, :size])
    assert (list(adata.obs["sample"]), list(adata.var)) == (["s1", "s2", "s3"], ["gene_ids"])


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("{}/Solo.out/Gene/filtered", "{}/Solo.out/Gene/filtered"),
        ("{}/Solo.out/GeneFull/filtered", "{}"),
        ("{}_Solo.out/Gene/filtered", "{}_Solo.out"),
        ("{}/counts/mtx", "{}/counts/mtx"),
    ],
)
def test_folders_that_end_alike_are_named_by_those_above(tmp_path, written, given):
    for sample in ("d1", "d2"):
        folder(tmp_path / written.format(sample))
    obs = read_study([tmp_path / given.format(sample) for sample in ("d1", "d2")])["rna"].obs
    assert list(obs["sample"]) == ["d1"] * 3 + ["d2"] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cells": lines("{}", ["TTTTTTTTTT-1", *CELLS])}, "4 in barcodes.tsv. Use the files of"),
        ({"cells": "\n"}, "barcodes.tsv is empty"),
        ({"features": '"CD4\nNA"\nXIST\nMS4A1\n'}, "features.tsv has a quote"),
        ({"features": 'CD4\n"NA\nXIST\nMS4A1\n'}, "features.tsv has a quote"),
        ({"names": (*NAMES[:2], "rows.txt")}, "no barcodes.tsv beside it.*'rows.txt'.*rename"),
    ],
)
def test_lists_that_do_not_fit(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read(folder(tmp_path, **options))
