"""Formats that are not read: each is refused by name, with the way to convert it."""

from pathlib import Path

import h5py

from scbridge._checks import InputError, show
from scbridge._formats.fragments import is_fragments

_R_SUFFIXES = {".rda", ".rdata", ".robj", ".qs", ".qs2", ".h5seurat"}
_SEURAT = (
    "holds R objects in a form that only R reads. Load the Seurat object `x` there, and run:\n"
    '  saveRDS(x, "cells.rds")'
)
#: Entries at the top of an HDF5 file, and what any of them says of it.
_HDF5 = {
    ("row_attrs", "col_attrs"): (
        "is a loom file. Install loompy, and convert it:\n"
        '  anndata.io.read_loom({path!r}, X_name="").write_h5ad("counts.h5ad")'
    ),
    ("barcode_idx", "umi"): (
        "is Cell Ranger's molecule_info.h5, which lists molecules and holds no matrix. Give "
        "filtered_feature_bc_matrix.h5 of the same run, or convert it in R:\n"
        "  m <- DropletUtils::read10xMolInfo({path!r})\n"
        "  counts <- DropletUtils::makeCountMatrix(m$data$gene, m$data$cell, m$genes)\n"
        '  DropletUtils::write10xCounts("counts", counts)'
    ),
    ("ArchRVersion", "Class", "Fragments", "GeneScoreMatrix", "TileMatrix"): (
        "is an Arrow file of ArchR. Give the fragment file that it was made from, or export the "
        "gene scores of its project `proj` in R:\n"
        '  x <- ArchR::getMatrixFromProject(proj, "GeneScoreMatrix")\n'
        '  DropletUtils::write10xCounts("activity", assay(x), gene.id = rowData(x)$name)'
    ),
    ("assays", "cell.names"): _SEURAT,
}


def foreign_hdf5(path: Path, file: h5py.File) -> InputError:
    """Describe an HDF5 file that opens, but is neither scverse's nor a 10x matrix."""
    for entries, message in _HDF5.items():
        if any(entry in file for entry in entries):
            return InputError(f"{path} {message.format(path=str(path))}")
    return InputError(
        f"{path} is an HDF5 file of {show(file)}, and so no AnnData, MuData or 10x matrix. "
        "Export it as .h5ad with the tool that wrote it."
    )


def foreign_file(path: Path) -> InputError:
    """Describe a file that is neither HDF5 nor Matrix Market."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & _R_SUFFIXES:
        return InputError(f"{path} {_SEURAT}")
    if is_fragments(path):
        return InputError(
            f"{path} holds fragments, not a matrix. Count them with "
            "scbridge.pp.count_fragments(path, annotation)."
        )
    with path.open("rb") as file:
        start = file.read(30)
    message = (
        f"{path} is not a matrix that scbridge reads: it "
        f"{f'starts with {start!r}' if start else 'is empty'}. Give an .h5ad, .h5mu, .rds or 10x "
        ".h5 file (unzipped), a zarr store, or a folder with matrix.mtx."
    )
    if suffixes & {".csv", ".tsv", ".txt"}:
        message += (
            " For markers or mean profiles, use `Reference.from_markers` or `from_profiles`."
            " To convert a table of counts with a row for each gene, run:\n"
            f'  table = pandas.read_csv({str(path)!r}, sep=None, engine="python", index_col=0)\n'
            '  anndata.AnnData(table.T).write_h5ad("counts.h5ad")'
        )
    return InputError(message)
