"""What setup tells from the data where nothing says: the assay, the pairing and the droplets."""

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from scbridge import SCBRIDGE
from scbridge._data.assays import guess_assay
from scbridge._data.log import log_choices
from scbridge._data.manager import Manager
from scbridge._data.options import Options
from scbridge._data.planning import plan_layout, plan_reference
from scbridge._data.sampling import sample_query
from scbridge._formats.bundle import bundle
from scbridge.datasets import simulate
from tests.helpers import changed, log_normalized, refused

LABELS = {"labels_key": "cell_type", "unlabeled_category": "Unknown"}


def readers(mdata, **keywords):
    layout = plan_layout(mdata, Options(**keywords), reference=None, query=None, **LABELS)
    sources = [layout.reference, *layout.queries]
    found = [Manager.of(layout, sources).reader(source, mdata) for source in sources]
    log_choices(layout, found)
    return found


def query_of(reference, query, **keywords):
    return readers(bundle({"reference": reference, "query": query}), **keywords)[1]


def assay_alone(adata, **keywords):
    mdata = bundle({"reference": adata})
    return plan_reference(mdata, Options(**keywords), "reference", **LABELS).reference.assay


def with_values(adata, values):
    return AnnData(values, adata.obs, adata.var)


def thinned(counts, share):
    counts = counts.copy()
    counts.data[:] = np.random.default_rng(0).binomial(counts.data.astype(int), share)
    return counts


def unfiltered(adata, times=9):
    """Add droplets of ambient reads, at 1% of the cells' depth, below the cells."""
    rng, counts = np.random.default_rng(0), sparse.csr_matrix(adata.X, dtype=np.float64)
    depths = rng.poisson(0.01 * np.tile(np.asarray(counts.sum(axis=1)).ravel(), times))
    pool = np.asarray(counts.sum(axis=0)).ravel()
    reads = np.repeat(np.arange(len(depths)), depths)
    genes = rng.choice(len(pool), len(reads), p=pool / pool.sum())
    droplets = sparse.csr_matrix((np.ones(len(reads)), (reads, genes)), (len(depths), len(pool)))
    return AnnData(sparse.vstack([counts, droplets], "csr", np.float32), var=adata.var)


def empty(reader):
    return reader.read(np.arange(len(reader))).empty


@pytest.fixture(scope="module")
def wide():
    return simulate(n_reference=200, n_query=200, n_genes=6000, n_peaks=24000)


@pytest.mark.parametrize("assay", ["rna", "atac"])
@pytest.mark.parametrize(
    "transform",
    [lambda x: x, log_normalized, lambda x: log_normalized(x) / np.log(2)],
    ids=["counts", "log", "log2"],
)
def test_the_assay_is_told_from_the_values(tissue, wide, assay, transform):
    for data in (tissue, wide):
        adata = with_values(data[assay], transform(data[assay].X))
        assert query_of(data["rna"], adata).source.assay == assay
        assert assay_alone(adata) == assay


def test_an_rna_panel_and_shallow_rna_need_no_keyword(tissue, wide):
    assert query_of(tissue["rna"], tissue["rna"][:, :134].copy()).source.assay == "rna"
    assert assay_alone(with_values(wide["rna"], thinned(wide["rna"].X, 0.1))) == "rna"


def test_values_that_fit_two_assays_are_asked_about(tissue, proteins):
    antibodies = proteins["adt"].copy()
    antibodies.var_names = tissue["rna"].var_names[:40]
    for adata in (tissue["atac"][:, :300].copy(), antibodies):
        with refused("Cannot tell what modality 'query' measures", "`assay`"):
            query_of(tissue["rna"], adata)
        with refused("Cannot tell what modality 'reference' measures"):
            assay_alone(adata)
        assert assay_alone(adata, assay="atac") == "atac"


def test_a_hint_comes_before_the_values(tissue):
    adata = tissue["rna"].copy()
    adata.uns["gene_activity"] = {}
    assert assay_alone(adata) == "atac"
    assert readers(bundle({"rna": tissue["rna"], "maternal": tissue["atac"]}))[1].source.assay == (
        "atac"
    )


def test_the_assay_of_real_matrices(real_data):
    for path in sorted(real_data.glob("*/*.h5ad")):
        if "peaks" not in path.name and path.name != "melanoma_panel.h5ad":  # 78 flat genes
            protein = path.parent.name.startswith("protein")
            atac = "atac" in path.name or path.parent.name.startswith("chromatin")
            expected = "protein" if protein else "atac" if atac else "rna"
            adata = anndata.read_h5ad(path)
            adata.uns.clear()
            source = query_of(adata, adata.copy()).source
            assert (source.assay, source.droplet_cuts) == (expected, None), path
            assert guess_assay(adata, expected) == guess_assay(adata, f"my_{expected}") == expected


def test_genes_peaks_and_antibodies_in_one_matrix(mdata, log):
    rna, peaks = mdata["rna"][:240].copy(), mdata["peaks"]
    kinds = np.repeat(["Gene Expression", "Peaks", "Antibody Capture"], [1000, 3000, 10])
    names = [*rna.var_names, *peaks.var_names, *rna.var_names[:10]]
    values = sparse.hstack([rna.X, peaks.X, np.full((240, 10), 500)], "csr")
    with pytest.warns(UserWarning, match="not unique"):
        mixed = AnnData(values, rna.obs, pd.DataFrame({"feature_types": kinds}, index=names))
    for reader in readers(bundle({"reference": mixed, "query": mixed})):
        counts = reader.read(np.arange(240))
        assert (reader.source.assay, counts.peaks) == ("rna", None)
        assert (counts.genes != rna.X).nnz == 0
        np.testing.assert_array_equal(counts.totals, np.asarray(rna.X.sum(axis=1)).ravel())
    assert "The 1,000 of its assay are read, and 3,010 others are left out" in log()
    as_peaks = query_of(rna, mixed, assay="atac").read(np.arange(240))
    assert (as_peaks.peaks != peaks.X).nnz == 0


@pytest.mark.parametrize("names", ["{}", "cell_{}"])
@pytest.mark.parametrize("share", [0.3, 1])
def test_rows_that_are_paired_by_position_and_are_other_cells(mdata, names, share):
    def numbered(order):
        parts = {"atac": mdata["atac"].copy(), "peaks": mdata["peaks"][order].copy()}
        for adata in parts.values():
            adata.obs_names = [names.format(row) for row in range(240)]
        return changed(mdata, **parts)

    rng, order = np.random.default_rng(0), np.arange(240)
    assert readers(numbered(order))[1].source.peaks == "peaks"
    moved = rng.choice(240, int(share * 240), replace=False)
    order[moved] = rng.permutation(moved)
    with refused("'atac' and of the peaks 'peaks' are not the same cells", "`peaks=False`"):
        readers(numbered(order))


def test_a_sample_with_fewer_reads_in_peaks_is_not_mispaired(mdata):
    peaks = mdata["peaks"].X
    mdata["peaks"].X = sparse.vstack([thinned(peaks[:60], 0.5), peaks[60:]], "csr")
    assert readers(mdata)[1].source.peaks == "peaks"


@pytest.mark.parametrize("assay", ["rna", "atac"])
@pytest.mark.parametrize("transform", [lambda x: x, log_normalized], ids=["counts", "log"])
def test_droplets_are_empty_and_are_not_fitted(tissue, assay, transform, log):
    adata = unfiltered(tissue[assay][:300])
    adata.X = transform(adata.X)
    before, reader = adata.X.copy(), query_of(tissue["rna"], adata, assay={"query": assay})
    np.testing.assert_array_equal(np.flatnonzero(~empty(reader)), np.arange(300))
    counts, rows = sample_query(reader, 200, seed=0)
    assert 200 <= len(counts) <= 220
    assert rows.max() < 300
    assert "'query' is unfiltered" in log()
    assert (before != adata.X).nnz == 0


def test_droplets_do_not_pass_for_mispaired_rows(tissue):
    parts = {name: unfiltered(tissue[name]) for name in ("atac", "peaks")}
    peaks = parts["peaks"].X
    parts["peaks"].X = sparse.vstack([peaks[:480], peaks[480:][::-1]], "csr")
    reader = readers(changed(tissue, **parts))[1]
    assert (reader.source.peaks, (~empty(reader)).sum()) == ("peaks", 480)


def test_droplets_are_found_within_each_batch(tissue):
    deep, shallow = unfiltered(tissue["rna"][:200]), tissue["rna"][200:].copy()
    shallow.X = thinned(shallow.X, 0.05)
    adata = anndata.concat({"a:1": deep, "b": shallow}, label="sample")
    adata.obs["known"] = [None] * 1999 + ["Type 1"] + [None] * 340
    reader = query_of(
        tissue["rna"], adata, assay="rna", batch_key="sample", query_labels_key="known"
    )
    np.testing.assert_array_equal(np.flatnonzero(empty(reader)), np.arange(200, 1999))


@pytest.mark.parametrize("shallow", ["a sample", "the commonest type"])
def test_shallow_cells_are_not_droplets(tissue, shallow):
    rna = tissue["rna"]
    types = rna.obs["cell_type"]
    low = np.arange(540) % 2 == 0 if shallow == "a sample" else (types == types.mode()[0]).values
    adata = AnnData(sparse.vstack([rna.X[~low], thinned(rna.X[low], 0.04)], "csr"), var=rna.var)
    assert query_of(rna, adata, assay="rna").source.droplet_cuts is None


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_genes_and_a_batch_of_one_are_named(mdata, log):
    mdata["atac"].var_names = ["Gene2", *mdata["atac"].var_names[1:]]
    mdata["atac"].obs["donor"] = ["solo"] + ["x"] * 239
    readers(changed(mdata), batch_key="donor")
    assert "Features of 'atac' that share a name are summed: 'Gene2'." in log()
    assert "have only one cell, too few to learn an offset from: 'solo'" in log()


def test_symbols_in_a_column_called_name(mdata):
    atac = mdata["atac"]
    var = pd.DataFrame({"name": atac.var_names.to_numpy()}).rename(index=str)
    reader = query_of(mdata["rna"], AnnData(atac.X, var=var))
    assert (reader.read(np.arange(240)).genes != atac.X).nnz == 0


@pytest.mark.parametrize("keyword", [*vars(Options()), "reference", "query", "labels_key"])
def test_a_list_where_one_name_is_expected(mdata, keyword):
    for value in ([["a", "b"]], {"atac": ["a", "b"]}, np.array([["a", "b"]])):
        with refused(f"`{keyword}`"):
            SCBRIDGE.setup_mudata(mdata, **{keyword: value})
