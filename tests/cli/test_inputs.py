"""What the commands make of each kind of input, up to the point where training would start."""

import gzip

import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.io import mmwrite

import scbridge
from scbridge import InputError
from scbridge._formats.write import write_mudata
from scbridge._results import Results
from scbridge.cli._options import Settings
from scbridge.cli._steps.assemble import assemble
from scbridge.cli._steps.inputs import list_inputs
from scbridge.cli._steps.label_tables import write_label_tables
from scbridge.pp._intervals import parse_intervals

pytestmark = pytest.mark.filterwarnings("ignore:::mudata", "ignore:::anndata", "ignore:::zarr")

BARCODES = [
    "".join(bases) + "-1" for bases in np.random.default_rng(0).choice([*"ACGT"], (60, 16))
]


def read(reference, *queries, **options):
    """Read as `scbridge run` does, and check that a model accepts the result."""
    settings = Settings(out=None, **options)
    mdata, keywords = assemble(*list_inputs(reference, queries, settings), settings)
    scbridge.SCBRIDGE.setup_mudata(mdata, **keywords)
    return mdata, keywords


def write_10x(folder, adata, kinds):
    folder.mkdir(parents=True)
    mmwrite(folder / "matrix.mtx", adata.X.T)
    (folder / "barcodes.tsv").write_text("\n".join(adata.obs_names) + "\n")
    features = pd.DataFrame({"id": adata.var_names, "name": adata.var_names, "kind": kinds})
    features.to_csv(folder / "features.tsv", sep="\t", header=False, index=False)
    return folder


def write_fragments(path, peaks):
    counts, places = peaks.X.tocoo(), parse_intervals(peaks.var_names)
    table = places.iloc[counts.col].assign(barcode=peaks.obs_names[counts.row].to_numpy())
    table[["chrom", "start", "end", "barcode"]].to_csv(path, sep="\t", header=False, index=False)
    return path


@pytest.fixture(scope="module")
def sim():
    mdata = scbridge.datasets.simulate(
        n_reference=60, n_query=60, n_genes=300, n_peaks=1500, n_types=3
    )
    parts = {name: adata.copy() for name, adata in mdata.mod.items()}
    for adata in parts.values():
        adata.obs_names = BARCODES
    return parts


@pytest.fixture(scope="module")
def data(sim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name, adata in sim.items():
        adata.write_h5ad(folder / f"{name}.h5ad")
    rna, peaks = sim["rna"], sim["peaks"]
    AnnData(rna.X, obs=rna.obs, var=rna.var[[]]).write_h5ad(folder / "plain.h5ad")
    genes = rna.var.assign(name=rna.var_names, score=0)
    columns = ["chrom", "start", "end", "name", "score", "strand"]
    genes[columns].to_csv(folder / "genes.bed", sep="\t", header=False, index=False)
    for sample in ("s1", "s2"):
        outs = write_10x(folder / sample / "outs", peaks, "Peaks")
        write_fragments(outs / "fragments.tsv.gz", peaks)
    return folder


@pytest.fixture
def no_counting(monkeypatch):
    monkeypatch.setattr(scbridge.pp, "count_fragments", lambda *a, **k: pytest.fail("counted"))


def test_a_10x_reference_takes_labels_and_batches_from_a_table(sim, data, tmp_path):
    folder = write_10x(tmp_path / "counts", sim["rna"], "Gene Expression")
    table = sim["rna"].obs[["lineage", "cell_type"]].assign(donor=["a", "b"] * 30)
    table[::-1].to_csv(labels := tmp_path / "labels.tsv", sep="\t")
    mdata, keywords = read(folder, data / "atac.h5ad", labels=labels, batch_key=["donor"])
    assert list(mdata["counts"].obs["cell_type"]) == list(table["cell_type"])
    assert keywords["batch_key"] == {"counts": "donor"}
    assert keywords["assay"] == {"counts": "rna", "atac": "atac"}
    with pytest.raises(InputError, match=r"no cell labels.*--labels"):
        read(folder, data / "atac.h5ad")


@pytest.mark.parametrize("backed", [False, True])
def test_one_h5mu_holds_everything(sim, tmp_path, backed):
    mdata = mudata.MuData({name: AnnData(a.X, a.obs[[]], a.var) for name, a in sim.items()})
    mdata.obs["cell_type"] = sim["rna"].obs["cell_type"]
    mdata.write_h5mu(path := tmp_path / "all.h5mu")
    found, keywords = read(path, path, backed=backed)
    assert (keywords["reference"], keywords["query"]) == ("all_rna", ["all_atac"])
    assert found[keywords["peaks"]["all_atac"]].shape == sim["peaks"].shape
    assert found["all_atac"].isbacked == backed
    assert "query_labels_key" not in keywords
    assert read(path, path, no_peaks=True)[1]["peaks"] == {"all_atac": False}


def test_a_multiome_query_must_be_chosen_from(sim, data, tmp_path):
    mudata.MuData({"rna": sim["rna"], "atac": sim["peaks"]}).write_h5mu(
        path := tmp_path / "m.h5mu"
    )
    with pytest.raises(InputError, match="Set --query to one or more of 'rna', 'atac'"):
        read(data / "rna.h5ad", path)
    assert read(data / "rna.h5ad", path, assay=["atac"])[1]["query"] == ["m_atac"]
    keywords = read(data / "rna.h5ad", path, query=["rna", "atac"])[1]
    assert keywords["assay"] == {"rna": "rna", "m_rna": "rna", "m_atac": "atac"}


@pytest.mark.parametrize(
    ("file", "name", "assay"),
    [
        ("protocol2.h5ad", "protocol2", "rna"),
        ("chromatin_mutants.h5ad", "chromatin_mutants", "rna"),
        ("PBMC scATAC (v1.1).h5ad", "PBMC_scATAC_v1_1", "atac"),
        ("adt.zarr", "adt", "protein"),
        ("RNA.h5ad", "RNA_2", "rna"),
    ],
)
def test_names_and_assays_come_from_the_files(sim, data, tmp_path, file, name, assay):
    path = tmp_path / file
    cells = sim["atac" if assay == "atac" else "rna"]
    (cells.write_zarr if file.endswith("zarr") else cells.write_h5ad)(path)
    assert read(data / "rna.h5ad", path)[1]["assay"] == {"rna": "rna", name: assay}


def test_an_assay_that_nothing_tells_is_asked_for_before_counting(
    sim, data, tmp_path, no_counting
):
    sim["atac"].write_h5ad(path := tmp_path / "sample.h5ad")
    for files in [
        (data / "rna.h5ad", path, data / "s1"),
        (path, data / "s1/outs/fragments.tsv.gz"),
    ]:
        with pytest.raises(InputError, match="Cannot tell what modality 'sample' measures"):
            read(*files, annotation=[str(data / "genes.bed")])
    assert read(data / "rna.h5ad", path, assay=["atac"])[1]["assay"]["sample"] == "atac"


def test_the_libraries_of_an_aggr_are_batches(sim, data, tmp_path):
    merged = sim["rna"].copy()
    merged.obs_names = [f"{cell[:-1]}{1 + row // 30}" for row, cell in enumerate(BARCODES)]
    folder = write_10x(tmp_path / "aggr", merged, "Gene Expression")
    assert read(data / "rna.h5ad", folder)[1]["batch_key"] == {"aggr": "sample"}
    merged.obs["sample"] = ["a", "b"] * 30
    merged.write_h5ad(path := tmp_path / "own.h5ad")
    assert "batch_key" not in read(data / "rna.h5ad", path)[1]


def test_the_libraries_of_an_atac_aggr_are_batches(sim, data, tmp_path):
    merged = sim["peaks"].copy()
    merged.obs_names = [f"{cell[:-1]}{1 + row // 30}" for row, cell in enumerate(BARCODES)]
    write_10x(tmp_path / "aggr/outs/filtered_peak_bc_matrix", merged, "Peaks")
    write_fragments(tmp_path / "aggr/outs/fragments.tsv.gz", merged)
    mdata, keywords = read(data / "rna.h5ad", tmp_path / "aggr")
    assert keywords["batch_key"] == {"aggr": "sample"}
    assert list(mdata["aggr"].obs["sample"]) == ["aggr-1"] * 30 + ["aggr-2"] * 30


@pytest.mark.parametrize("inner", ["", "outs", "outs/per_sample_outs"])
def test_the_samples_of_a_multi_are_batches(sim, data, tmp_path, inner):
    for name, cells in {"x": sim["rna"][:30], "y": sim["rna"][30:]}.items():
        folder = tmp_path / "pool/outs/per_sample_outs" / name / "count"
        write_10x(folder / "sample_filtered_feature_bc_matrix", cells.copy(), "Gene Expression")
    mdata, keywords = read(data / "rna.h5ad", tmp_path / "pool" / inner)
    assert keywords["batch_key"] == {"pool": "sample"}
    assert list(mdata["pool"].obs["sample"]) == ["x"] * 30 + ["y"] * 30


@pytest.mark.parametrize(
    "file",
    [
        "donor.tsv.zst",
        "donor/outs/fragments.tsv.zst",
        "donor/Solo.out/Gene/filtered/matrix.mtx",
        "donor/DGE_filtered/count_matrix.mtx",
        "donor/outs/count/filtered_feature_bc_matrix.h5",
        "pool/outs/per_sample_outs/donor/count/sample_filtered_feature_bc_matrix.h5",
        "pool/outs/per_sample_outs/donor/sample_raw_feature_bc_matrix/matrix.mtx.gz",
    ],
)
def test_an_input_is_named_by_the_part_of_its_path_that_the_user_chose(tmp_path, file):
    (path := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    assert list_inputs(None, [path], Settings(out=None))[1][0].name == "donor"


def test_peaks_use_the_annotation_or_the_references_genes(data):
    genes = str(data / "genes.bed")
    assert read(data / "plain.h5ad", data / "peaks.h5ad", annotation=[genes])[1]["annotation"]
    assert read(data / "rna.h5ad", data / "peaks.h5ad")[1]["assay"]["peaks"] == "atac"


def test_a_peak_matrix_is_its_own_structure(data):
    files = data / "rna.h5ad", data / "peaks.h5ad"
    for no_peaks, structure in [(False, "peaks"), (True, None)]:
        model = scbridge.SCBRIDGE(read(*files, no_peaks=no_peaks)[0])
        assert model._layout.queries[0].peaks == structure


def test_an_outer_join_of_peaks_is_refused(sim, data, tmp_path):
    joined = sim["peaks"].copy()
    own = np.arange(joined.n_obs)[:, None] % 2 == np.arange(joined.n_vars) % 2
    joined.X = joined.X.multiply(own).tocsr()
    joined.write_h5ad(path := tmp_path / "joined.h5ad")
    with pytest.raises(InputError, match="look like an outer join"):
        read(data / "rna.h5ad", path)


def test_fragments_give_activity_and_peaks(sim, data, tmp_path):
    files = data / "plain.h5ad", data / "s1/outs/fragments.tsv.gz"
    genes = [str(data / "genes.bed")]
    mdata, keywords = read(*files, annotation=genes, peaks=[str(data / "peaks.h5ad")])
    assert keywords["peaks"] == {"s1": "s1_peaks"}
    assert list(mdata["s1"].obs_names) == BARCODES
    assert (mdata["s1_peaks"].X.toarray() >= (sim["peaks"].X.toarray() > 0)).all()

    (barcodes := tmp_path / "cells.txt.gz").write_bytes(
        gzip.compress("\n".join(BARCODES[:40]).encode())
    )
    places = parse_intervals(sim["peaks"].var_names[:900])
    places.to_csv(bed := tmp_path / "peaks.bed", sep="\t", header=False, index=False)
    mdata, _ = read(*files, annotation=genes, peaks=[str(bed)], barcodes=[str(barcodes)])
    assert mdata["s1_peaks"].shape == (40, 900)
    mdata, _ = read(*files, annotation=genes, min_fragments=1, no_peaks=True)
    assert {name: adata.n_obs for name, adata in mdata.mod.items()} == {"plain": 60, "s1": 60}


def test_folders_are_one_study_with_a_table_for_each_sample(data, tmp_path):
    mdata, keywords = read(data / "rna.h5ad", data / "s1", data / "s2/outs")
    assert keywords["batch_key"] == {"study": "sample"}
    scbridge.SCBRIDGE(mdata, max_rounds=1).train(batch_size=32)
    write_label_tables(Results(mdata), tmp_path)
    every = pd.read_csv(tmp_path / "labels.csv")
    second = pd.read_csv(tmp_path / "labels-by-sample/s2.csv")
    assert list(every["Barcode"]) == [f"{s}_{cell}" for s in ("s1", "s2") for cell in BARCODES]
    assert list(second["Barcode"]) == BARCODES
    assert list(second["scbridge_label"]) == list(every.query("sample == 's2'")["scbridge_label"])
    apart = read(data / "rna.h5ad", data / "s1", data / "s2", separate=True)[1]
    assert apart["peaks"] == {"s1": "s1_peaks", "s2": "s2_peaks"}


def test_folders_of_different_assays(sim, data, tmp_path):
    rna, peaks = sim["rna"], sim["peaks"]
    both = mudata.to_anndata(mudata.MuData({"rna": rna.copy(), "peaks": peaks.copy()}))
    kinds = ["Gene Expression"] * rna.n_vars + ["Peaks"] * peaks.n_vars
    folders = write_10x(tmp_path / "arc", both, kinds), write_10x(tmp_path / "gex", rna, kinds[0])
    assert read(data / "rna.h5ad", *folders, query=["rna"])[0]["study_rna"].n_obs == 120
    with pytest.raises(InputError, match=r"Not every folder has 'peaks'.*gex: rna"):
        read(data / "rna.h5ad", *folders, query=["atac"])


def test_fragments_are_not_counted_for_an_rna_query(sim, data, tmp_path, no_counting):
    rna, peaks = sim["rna"], sim["peaks"]
    both = mudata.to_anndata(mudata.MuData({"rna": rna.copy(), "peaks": peaks.copy()}))
    kinds = ["Gene Expression"] * rna.n_vars + ["Peaks"] * peaks.n_vars
    folders = [write_10x(tmp_path / sample, both, kinds) for sample in "ab"]
    for folder in folders:
        write_fragments(folder / "atac_fragments.tsv.gz", peaks)
    assert list(read(data / "rna.h5ad", *folders, query=["rna"])[0].mod) == ["rna", "study_rna"]


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        ("plain.h5ad", {}, "needs gene coordinates"),
        ("rna.h5ad", {"labels_key": ["type"]}, "no column 'type'"),
        ("rna.h5ad", {"batch_key": ["donor"]}, "`batch_key` is 'donor'"),
        ("rna.h5ad", {"compare": "leiden"}, "--compare is 'leiden'"),
        ("s2/outs/fragments.tsv.gz", {}, "cannot be the reference"),
    ],
)
@pytest.mark.parametrize("query", ["s1", "s1/outs/fragments.tsv.gz"])
def test_mistakes_are_found_before_counting(data, no_counting, query, reference, options, message):
    with pytest.raises(InputError, match=message):
        read(data / reference, data / query, **options)


def test_an_annotation_of_other_genes_is_found_before_counting(data, tmp_path, no_counting):
    (other := tmp_path / "other.bed").write_text("chr1\t100\t900\tXkr4\t0\t+\n")
    with pytest.raises(InputError, match="Xkr4"):
        read(data / "rna.h5ad", data / "s1", annotation=[str(other)])
    with pytest.raises(InputError, match="come from its folders"):
        read(data / "rna.h5ad", data / "s1", peaks=[str(data / "peaks.h5ad")])


@pytest.mark.parametrize("query", ["s1", "atac.h5ad"])
def test_a_minimum_of_fragments_is_not_ignored_in_silence(data, query):
    with pytest.raises(InputError, match="--min-fragments chooses cells from a fragment file"):
        read(data / "rna.h5ad", data / query, min_fragments=5000)


def test_query_labels_and_orthologs_come_from_files(sim, data, tmp_path):
    mouse = sim["rna"].copy()
    mouse.var_names = "m" + mouse.var_names
    mouse.write_h5ad(query := tmp_path / "mouse.h5ad")
    pairs = pd.DataFrame({"human": sim["atac"].var_names, "mouse": mouse.var_names})
    pairs.to_csv(orthologs := tmp_path / "pairs.csv", index=False)
    mouse.obs["cell_type"][:5].rename("Graph-based").to_csv(labels := tmp_path / "known.csv")
    mdata, keywords = read(
        data / "rna.h5ad", query, orthologs=[str(orthologs)], query_labels=[str(labels)]
    )
    given = mdata["mouse"].obs[keywords["query_labels_key"]["mouse"]]
    assert list(given.dropna()) == list(mouse.obs["cell_type"][:5])
    assert list(mdata["mouse"].obs["cell_type"]) == list(mouse.obs["cell_type"])


def test_real_files_can_be_written_as_results(real_data, tmp_path):
    formats = real_data / "formats"
    for path in (*formats.glob("h5ad/*"), *formats.glob("h5mu/*"), formats / "10x/rna_v3.h5"):
        data = scbridge.io.read(path)
        mdata = mudata.MuData(dict(getattr(data, "mod", {"only": data})))
        mdata.uns["run"] = {"seed": 0}
        write_mudata(mdata, tmp_path / "result.h5mu")
        stored = mudata.read_h5mu(tmp_path / "result.h5mu")
        assert [a.shape for a in stored.mod.values()] == [a.shape for a in mdata.mod.values()]
