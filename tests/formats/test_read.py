import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mudata import MuData
from scipy import sparse
from scipy.io import mmwrite

from scbridge import InputError
from scbridge._formats.bundle import bundle
from scbridge.io import find_fragments, read, read_study

GENES = pd.DataFrame(
    {"name": ["G"], "chrom": "1", "chromStart": 2100, "chromEnd": 3000, "strand": "+"}
)


def cell_ranger(folder, features, counts, *, fragments=None, name="features.tsv", prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    mmwrite(folder / f"{prefix}matrix.mtx", sparse.coo_matrix(counts).T, symmetry="general")
    (folder / f"{prefix}barcodes.tsv").write_text("A-1\nB-1\n")
    (folder / f"{prefix}{name}").write_text(features.replace(",", "\t"))
    if fragments:
        (folder.parent / "fragments.tsv").write_text(fragments.replace(",", "\t"))
    return folder


@pytest.fixture
def study(tmp_path):
    samples = {
        "s1": ("chr1,100,200\nchr1,5000,5100\n", "chr1,210,220,A-1\nchr1,5000,5050,B-1\n"),
        "s2": ("chr1,150,250\nchr1,9000,9100\n", "chr1,100,110,B-1\nchr1,5000,5010,B-1\n"),
    }
    for name, (peaks, fragments) in samples.items():
        folder = tmp_path / name / "outs" / "filtered_peak_bc_matrix"
        fragments += "chr1,100,200,EMPTY-1\n"
        cell_ranger(folder, peaks, [[1, 2], [3, 4]], fragments=fragments, name="peaks.bed")
    return [tmp_path / "s1", tmp_path / "s2" / "outs"]


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr", "m.h5mu", "m.zarr"])
@pytest.mark.parametrize("backed", [False, True])
def test_scverse_formats(tmp_path, name, backed):
    adata = AnnData(sparse.csr_matrix(np.eye(2)), obs=pd.DataFrame(index=["a", "b"]))
    data = adata if name[0] == "a" else MuData({"rna": adata})
    (data.write_zarr if name.endswith("zarr") else data.write)(tmp_path / name)
    result = read(tmp_path / name, backed=backed)
    assert type(result) is type(data)
    result = result if name[0] == "a" else result["rna"]
    assert result.X[:].toarray().tolist() == [[1, 0], [0, 1]]
    assert sparse.issparse(result.X) != (backed and "zarr" not in name)


@pytest.mark.filterwarnings("error::UserWarning")
def test_kinds_of_feature_become_modalities(tmp_path):
    features = (
        "E1,NA,Gene Expression\nE2,NA,Gene Expression\nP,NA,Antibody Capture\n"
        "chr1:1-9,chr1:1-9,Peaks\n"
    )
    mdata = read(cell_ranger(tmp_path, features, [[1, 2, 3, 4], [5, 6, 7, 8]], prefix="GSM1_"))
    assert list(mdata["rna"].var_names) == ["NA", "NA"]
    assert list(mdata["rna"].var["gene_ids"]) == ["E1", "E2"]
    values = {name: part.X.toarray()[1].tolist() for name, part in mdata.mod.items()}
    assert values == {"rna": [5, 6], "protein": [7], "atac": [8]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pbmc.RData", b"", r"(?s)R objects.*saveRDS"),
        ("fragments.tsv.gz", "chr1\t1\t2\tA\n", "holds fragments"),
        ("counts.csv", "a,b\n", "not a matrix that scbridge reads"),
        ("matrix.mtx", "", "no features.tsv or genes.tsv or peaks.bed"),
    ],
)
def test_other_files(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content, name))


def test_truncated_files(tmp_path, write):
    AnnData(np.eye(50)).write(tmp_path / "a.h5ad")
    with pytest.raises(InputError, match="truncated"):
        read(write((tmp_path / "a.h5ad").read_bytes()[:-500], "a.h5ad"))
    matrix = cell_ranger(tmp_path, "E1,A\nE2,B\n", [[1, 2], [3, 45]]) / "matrix.mtx"
    whole = matrix.read_bytes()
    for cut in (2, 7):
        matrix.write_bytes(whole[:-cut])
        with pytest.raises(InputError, match="truncated"):
            read(matrix)


def test_bad_folders(tmp_path):
    with pytest.raises(InputError, match="no filtered 10x matrix"):
        read(tmp_path)
    with pytest.raises(InputError, match="2 features and 2 cells, but the files beside it list 1"):
        read(cell_ranger(tmp_path, "E1,A\n", np.eye(2), prefix="a_"))
    with pytest.raises(InputError, match="several samples"):
        read(cell_ranger(tmp_path, "E1,A\n", np.eye(2), prefix="b_"))


def test_study_is_counted_from_fragments_on_merged_peaks(study):
    mdata = read_study(study, GENES)
    peaks = mdata["peaks"]
    assert list(peaks.var_names) == ["chr1:100-250", "chr1:5000-5100", "chr1:9000-9100"]
    assert list(peaks.obs_names) == ["s1_A-1", "s1_B-1", "s2_A-1", "s2_B-1"]
    assert list(peaks.obs["sample"]) == ["s1", "s1", "s2", "s2"]
    assert list(mdata["atac"].obs["barcode"]) == ["A-1", "B-1"] * 2
    assert peaks.X.toarray().tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0], [1, 1, 0]]
    assert mdata["atac"].X.toarray().ravel().tolist() == [1, 0, 0, 1]
    assert mdata["atac"].uns["gene_activity"] == {"source": "fragments"}


def test_study_without_all_fragments_keeps_the_shared_peaks(study):
    find_fragments(study[1]).unlink()
    mdata = read_study({"x": study[0], "y": study[1]}, GENES)
    assert list(mdata["peaks"].var_names) == ["chr1:100-250"]
    assert list(mdata["atac"].obs["sample"]) == ["x", "x", "y", "y"]
    assert mdata["atac"].X.toarray().ravel().tolist() == [1, 3, 1, 3]
    assert mdata["atac"].uns["gene_activity"] == {"source": "peaks"}


def test_one_folder_keeps_its_barcodes(study):
    mdata = read_study(study[0])
    assert list(mdata.mod) == ["peaks"]
    assert list(mdata["peaks"].obs_names) == ["A-1", "B-1"]


def test_study_of_rna(tmp_path):
    folders = [cell_ranger(tmp_path / s, "E1,A\nE2,A\n", np.eye(2)) for s in "ab"]
    rna = read_study(folders)["rna"]
    assert rna.X.toarray().tolist() == [[1, 0], [0, 1]] * 2
    assert list(rna.var["gene_ids"]) == ["E1", "E2"]


def test_bad_studies(study, tmp_path):
    rna, other = (cell_ranger(tmp_path / s, f"E1,{s}\n", [[1], [2]]) for s in "ab")
    far = cell_ranger(tmp_path / "far", "chr9,1,5\n", [[1], [2]], name="peaks.bed")
    for folders, message in [
        ([study[0], study[0] / "outs"], "distinct names"),
        ([study[0], rna], "different assays"),
        ([rna, other], "list different features"),
        ([study[0], far], "no peak in common"),
    ]:
        with pytest.raises(InputError, match=message):
            read_study(folders)


REAL = {
    "10x/atac_peaks_10x10.h5": (10, 10),
    "10x/multiome_10x10.h5": (10, 10),
    "10x/mtx_multiome_10x10": (10, 10),
    "10x/citeseq_v6.h5": {"rna": (892, 36601), "protein": (892, 10)},
    "h5ad/old_anndata_0.6.h5ad": (700, 765),
    "h5ad/old_anndata_0.7.h5ad": (1000, 45),
    "h5ad/seurat_pbmc_small.h5ad": (80, 20),
    "h5ad/seurat_scconvert_pbmc3k.h5ad": (500, 2000),
    "h5mu/mudata_0.3_pbmc_mosaic.h5mu": {"rna": (1200, 500), "adt": (1200, 224)},
    "h5mu/seurat_scconvert_citeseq.h5mu": {"rna": (500, 2000), "prot": (500, 10)},
}


@pytest.mark.parametrize("name", REAL)
def test_real_files(formats, name):
    data = read(formats / name)
    shape = {k: v.shape for k, v in data.mod.items()} if isinstance(data, MuData) else data.shape
    assert shape == REAL[name]


def test_real_layouts_agree(formats):
    muon = read(formats / "multiome_muon/rna_atac.h5mu")
    multiome = read(formats / "repacked/multiome_feature_bc_matrix.h5")
    pairs = [(read(formats / f"10x/mtx_v{v}"), read(formats / f"10x/rna_v{v}.h5")) for v in "23"]
    pairs += [(muon[name], multiome[name]) for name in ("rna", "atac")]
    for a, b in [*pairs, (muon["atac"], read(formats / "repacked/mtx_atac"))]:
        pd.testing.assert_frame_equal(a.to_df(), b.to_df(), check_dtype=False)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_a_stored_matrix_of_several_kinds_is_split_with_its_raw(tmp_path):
    kinds = ["Gene Expression", "Gene Expression", "Antibody Capture"]
    var = pd.DataFrame({"feature_types": kinds}, index=["CD4", "XIST", "CD4"])
    adata = AnnData(np.array([[1.0, 2, 500]]), obs=pd.DataFrame({"type": "T"}, ["a"]), var=var)
    adata.raw = adata.copy()
    adata[:, [0, 2]].copy().write(tmp_path / "a.h5ad")
    mdata = read(tmp_path / "a.h5ad")
    assert {k: (v.X.tolist(), v.raw.X.tolist()) for k, v in mdata.mod.items()} == {
        "rna": ([[1]], [[1, 2]]),
        "protein": ([[500]], [[500]]),
    }
    assert list(mdata["rna"].obs["type"]) == ["T"]
    assert read(tmp_path / "a.h5ad", backed=True).isbacked


@pytest.mark.parametrize("name", ["a.h5ad", "m.h5mu"])
def test_backed_file_without_x(tmp_path, name):
    adata = AnnData(np.eye(2), layers={"counts": np.eye(2)})
    adata.X = None
    data = adata if name == "a.h5ad" else bundle({"rna": adata, "other": AnnData(np.eye(2))})
    data.write(tmp_path / name)
    result = read(tmp_path / name, backed=True)
    if name == "m.h5mu":
        assert result["other"].isbacked
        result = result["rna"]
    assert result.X is None
    assert result.layers["counts"].tolist() == [[1, 0], [0, 1]]


def test_zstd_needs_no_import_by_the_user(tmp_path):
    AnnData(np.eye(40)).write(tmp_path / "a.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    code = "import sys, scbridge; assert scbridge.io.read(sys.argv[1]).X.sum() == 40"
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.h5ad"]).returncode == 0


@pytest.mark.parametrize("inner", ["count", ""])
def test_cellranger_multi(tmp_path, inner):
    samples = tmp_path / "run/outs/per_sample_outs"
    for name, counts in {"x": [[1], [2]], "y": [[3], [4]]}.items():
        cell_ranger(samples / name / inner / "sample_filtered_feature_bc_matrix", "E,G\n", counts)
    assert read(samples / "y").X.sum() == 7
    folders = [samples / name / inner for name in "xy"]
    run = tmp_path / "run"
    for rna in (read(run), read_study(run)["rna"], read_study(folders)["rna"]):
        assert rna.to_df()["G"].to_dict() == {"x_A-1": 1, "x_B-1": 2, "y_A-1": 3, "y_B-1": 4}
        assert list(rna.obs["sample"]) == list("xxyy")


def test_cellranger_aggr(tmp_path):
    aggr, single = tmp_path / "aggr", cell_ranger(tmp_path / "one", "E,G\n", [[1], [2]])
    matrix = cell_ranger(aggr / "outs/count/filtered_feature_bc_matrix", "E,G\n", [[1], [2]])
    (matrix / "barcodes.tsv").write_text("ACGT-1\nACGT-2\n")
    assert read(aggr).obs["sample"].to_dict() == {"ACGT-1": "1", "ACGT-2": "2"}
    assert read(single).obs.columns.empty
    obs = read_study([aggr, single])["rna"].obs
    assert list(obs["sample"]) == ["aggr-1", "aggr-2", "one", "one"]
    assert list(obs["barcode"]) == ["ACGT-1", "ACGT-2", "A-1", "B-1"]


def test_two_genomes_are_two_modalities(tmp_path):
    with h5py.File(tmp_path / "two.h5", "w") as file:
        for genome, gene, cell, count in [("hg19", "CD4", "A-1", 3), ("mm10", "Cd4", "C-1", 5)]:
            group = file.create_group(genome)
            group["genes"] = group["gene_names"] = [f"{genome}_{gene}".encode()]
            group["barcodes"], group["shape"] = [cell.encode()], [1, 1]
            group["data"], group["indices"], group["indptr"] = np.int32([count]), [0], [0, 1]
    found = {name: part.to_df().to_dict() for name, part in read(tmp_path / "two.h5").mod.items()}
    assert found == {"hg19": {"CD4": {"A-1": 3}}, "mm10": {"Cd4": {"C-1": 5}}}
