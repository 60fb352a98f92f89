"""A name suggests an assay, and the values can contradict it."""

import numpy as np
import pytest
from anndata import AnnData

from scbridge._data.assays import file_hint, guess_assay
from scbridge.datasets import simulate
from tests.helpers import refused


@pytest.fixture(scope="module")
def wide():
    return simulate(n_reference=200, n_query=200, n_genes=6000, n_peaks=24000)


@pytest.mark.parametrize("name", ["post_ADT", "peak_disease", "protein_coding", "adt", "atac"])
def test_rna_under_the_name_of_another_assay(tissue, wide, name):
    for data in (wide,) if name == "atac" else (tissue, wide):
        with refused(f"{name!r} has the values of RNA", "Its name suggests", "`assay`"):
            guess_assay(data["rna"], name)


@pytest.mark.parametrize("name", ["rna", "for_rna", "post_ADT"])
def test_gene_activity_under_the_name_of_another_assay(wide, name):
    with refused("has the values of gene activity"):
        guess_assay(AnnData(wide["atac"].X, var=wide["atac"].var), name)


def test_the_name_of_a_file(tissue):
    panel = tissue["rna"][:, :134]
    for cells in (tissue["rna"], panel):
        with refused("has the values of RNA"):
            guess_assay(cells, "file", hint=file_hint("post_ADT"))
    assert guess_assay(panel, "file", hint=file_hint("peak_disease")) == "rna"


def test_peaks_beside_rna_do_not_make_it_atac(wide):
    with refused("has the values of RNA", "A modality of peaks"):
        guess_assay(wide["rna"], "sample", with_peaks=True)


def test_true_names_and_names_of_two_assays(tissue, proteins):
    assert guess_assay(tissue["rna"], "rna_for_atac") == "rna"
    assert guess_assay(tissue["rna"], "sample", usual="protein") == "rna"
    assert guess_assay(tissue["atac"][:, :300], "pbmc_atac") == "atac"
    antibodies = AnnData(proteins["adt"].X)
    assert guess_assay(antibodies, "pbmc_adt") == "protein"
    antibodies.X = np.log1p(antibodies.X) - 3
    assert guess_assay(antibodies, "pbmc_adt") == "protein"


def test_a_word_in_a_name_does_not_choose_among_features(tissue):
    cells = tissue["rna"].copy()
    cells.var["feature_types"] = ["Antibody Capture"] * 30 + ["Gene Expression"] * 970
    assert guess_assay(cells, "post_ADT") == "rna"
    assert guess_assay(cells, "adt") == "protein"
