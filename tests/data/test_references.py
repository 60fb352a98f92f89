"""Several references, and a reference of peaks."""

import ast
import re

import mudata
import numpy as np
import pandas as pd
import pytest

from scbridge import GCNSC, SCBRIDGE, InputError, Reference, joint_anndata, report
from scbridge._formats.bundle import bundle
from scbridge._formats.write import write_mudata
from scbridge.pp._intervals import interval_names, parse_intervals
from scbridge.reference._names import _proposal
from tests.helpers import GOOD, TYPES, changed, create, layout_of, refused

BOTH = {"reference": ["a", "b"], "query": "new"}


def accuracy(adata, key="scbridge"):
    return (
        adata.obs[f"{key}_best_match"].astype(str) == adata.obs["cell_type"].astype(str)
    ).mean()


def trained(cls, mdata, **keywords):
    model = create(cls, mdata, **keywords)
    model.train(enable_progress_bar=False)
    return model


def with_names(adata, names):
    adata.obs["cell_type"] = adata.obs["cell_type"].astype(str).replace(names)


@pytest.fixture
def studies(tissue):
    """Two simulated studies, each with its own genes, and with its own gain for each of them."""
    rna, rng = tissue["rna"], np.random.default_rng(0)
    a, b = rna[:180, :800].copy(), rna[180:360, 200:].copy()
    b.X = b.X.multiply(rng.integers(1, 4, b.n_vars)).tocsr()
    return bundle({"a": a, "b": b, "new": rna[360:].copy()})


def without(studies, **types):
    kept = {n: studies[n][studies[n].obs["cell_type"] != t].copy() for n, t in types.items()}
    return changed(studies, **kept)


def test_a_type_that_one_reference_has_is_found(cls, studies):
    mdata = without(studies, a=TYPES[1], b=TYPES[2])
    model, key = trained(cls, mdata, **BOTH), cls.__name__.lower()
    new = mdata["new"]
    assert min(accuracy(new[new.obs["cell_type"] == name], key) for name in TYPES) > GOOD
    assert len(model.get_var_names()) == 1000
    for name in "ab":  # a cell is placed alike in the fit and afterwards
        again = model.get_latent_representation(mdata[name][::3])
        np.testing.assert_allclose(again, mdata[name].obsm[f"X_{key}"][::3], atol=0.02)


def test_the_studies_mix_within_each_type(studies):
    trained(SCBRIDGE, studies, **BOTH)
    a, b = (
        pd.DataFrame(studies[n].obsm["X_scbridge"])
        .groupby(studies[n].obs["cell_type"].to_numpy())
        .mean()
        for n in "ab"
    )
    assert np.linalg.norm(a - b) < 0.2 * np.linalg.norm(a - a.mean())


@pytest.mark.parametrize("names", [{TYPES[0]: "Other"}, dict(zip(TYPES, "WXYZ", strict=True))])
def test_two_names_for_one_type_stop_with_a_table_that_works(studies, names):
    with_names(studies["b"], names)
    for call in (SCBRIDGE.setup_mudata, Reference.fit):
        with pytest.raises(InputError, match="cannot be told apart") as error:
            call(studies, reference=["a", "b"])
    table = ast.literal_eval(re.search(r"\{.*?\}", str(error.value))[0])
    assert table == {new: old for old, new in names.items()}
    assert sorted(layout_of(studies, **BOTH, rename_labels=table).classes.finest) == TYPES


def test_a_subtype_is_proposed_under_the_type_that_it_is_named_for():
    names = ["CD4 T", "CD8 T", "CD4 T naive", "CD8 T naive", "CD8 T memory"]
    table = _proposal([(0, 2), (0, 3), (1, 4)], names)
    assert table == {name: name[:5] for name in names[2:]}


def test_names_that_are_kept_on_purpose(studies, log):
    with_names(studies["b"], {TYPES[0]: "Other"})
    kept = {TYPES[0]: TYPES[0], "Other": "Other"}
    assert len(layout_of(studies, **BOTH, rename_labels=kept).classes.finest) == 5
    assert "are kept apart" in log()


def test_results_saving_and_report(studies, tmp_path):
    with_names(studies["b"], {TYPES[0]: "Other"})
    studies["b"].obs = studies["b"].obs.rename(columns={"cell_type": "kind"})
    (tmp_path / "names.csv").write_text(f"reference,old,new\nb,Other,{TYPES[0]}\n")
    described = {
        "reference": ["a", "b"],
        "labels_key": {"a": "cell_type", "b": "kind"},
        "rename_labels": tmp_path / "names.csv",
    }
    model = trained(SCBRIDGE, studies, **described)
    model.save(tmp_path / "model")
    loaded = SCBRIDGE.load(tmp_path / "model", studies)
    loaded.relabel(min_confidence=0.5)
    np.testing.assert_allclose(
        loaded.get_latent_representation(modality="b"), studies["b"].obsm["X_scbridge"], atol=0.02
    )
    write_mudata(studies, tmp_path / "results.h5mu")
    stored = mudata.read_h5mu(tmp_path / "results.h5mu")
    joint = joint_anndata(stored).obs
    assert set(joint["cell_type"][joint["modality"] == "b"]) == set(TYPES)
    assert "merged from 2 studies" in report._page.render(stored, markers=["Gene1", "Gene999"])

    Reference.fit(studies, **described).save(tmp_path / "reference")
    new = SCBRIDGE.load_query_data(studies, tmp_path / "reference", assay="rna")
    np.testing.assert_allclose(new._borrowed.profiles.means, model._run.profiles.means)
    with refused("This borrows", "several references"):
        model.impute_expression()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rename_labels": {"absent": "x"}}, "Put the old names first"),
        ({"rename_labels": ["x", "y"]}, "takes a mapping"),
        ({"rename_labels": {TYPES[0]: "x", "a": {TYPES[0]: "y"}}}, "two new names"),
        ({"rename_labels": {"b": dict.fromkeys(TYPES, "Unknown")}}, "'b' has no labelled cell"),
        ({"labels_key": {"a": "cell_type"}}, "as many columns"),
        ({"assay": {"b": "protein", "new": "rna"}}, "measure different things"),
    ],
)
def test_wrong_keywords(studies, keywords, message):
    with refused(message):
        SCBRIDGE.setup_mudata(studies, **BOTH, **keywords)


def test_a_reference_without_counts(studies):
    studies["b"].X = studies["b"].X.multiply(np.arange(180)[:, None] < 9).tocsr()
    studies["b"].obs.iloc[:9, studies["b"].obs.columns.get_loc("cell_type")] = np.nan
    with refused("No labelled cell of modality 'b'"):
        SCBRIDGE.setup_mudata(studies, **BOTH)


def test_the_paper_recipes_take_one_reference(cls, studies):
    with refused("take one reference"):
        create(cls, studies, "paper", **BOTH)
    GCNSC.setup_mudata(studies, **BOTH)
    with refused("take one reference"):
        GCNSC(studies, impute=True)


def moved(peaks, by):
    table = parse_intervals(peaks.var_names)
    peaks.var_names = interval_names(
        table.assign(start=table["start"] + by, end=table["end"] + by)
    )
    return peaks


@pytest.fixture
def atac(tissue):
    """Two simulated samples of peaks, each with its own, which do not quite coincide."""
    peaks, kept = tissue["peaks"], np.random.default_rng(0).random((2, 3000)) < 0.8
    new = moved(peaks[240:, kept[1]].copy(), 70)
    return bundle({"reference": peaks[:240, kept[0]].copy(), "new": new})


def test_peaks_label_peaks(cls, atac):
    trained(cls, atac)
    assert accuracy(atac["new"], cls.__name__.lower()) > GOOD


def test_a_saved_reference_of_peaks_labels_peaks_and_rna(atac, tissue, tmp_path):
    Reference.fit(atac["reference"]).save(tmp_path)
    rna = tissue["rna"][:200].copy()
    annotation, rna.var = rna.var, rna.var[[]]
    with refused("The reference holds peaks", "`annotation`"):
        SCBRIDGE.load_query_data(rna, tmp_path)
    for new, keywords in [(atac["new"], {}), (rna, {"annotation": annotation})]:
        model = SCBRIDGE.load_query_data(new, tmp_path, **keywords)
        model.train(enable_progress_bar=False)
        assert accuracy(new) > GOOD
    model.save(tmp_path / "model")
    assert (SCBRIDGE.load(tmp_path / "model").predict(rna) == model.predict()).all()


def test_two_references_of_peaks_label_rna(atac, tissue):
    mdata = changed(atac, rna=tissue["rna"][:200].copy())
    trained(SCBRIDGE, mdata, reference=["reference", "new"])
    assert accuracy(mdata["rna"]) > GOOD
    assert "merged from 2 studies" in report._page.render(mdata, markers=["Gene1"])


def test_peaks_of_another_build_are_refused(tissue):
    peaks = tissue["peaks"].copy()
    start = np.sort(np.random.default_rng(0).choice(30_000, 3000, replace=False)) * 500
    peaks.var_names = [f"chr1:{at}-{at + 500}" for at in start]
    mdata = bundle({"reference": peaks[:240].copy(), "new": peaks[240:].copy()})
    assert len(layout_of(mdata).queries[0].gene_map.genes) == 3000
    with refused("another genome build"):
        SCBRIDGE.setup_mudata(changed(mdata, new=moved(mdata["new"], 1_234_567)))


def test_too_few_overlaps(atac):
    with refused("peaks of modality 'new' overlap", "at least 100"):
        SCBRIDGE.setup_mudata(changed(atac, new=atac["new"][:, ::40].copy()))
