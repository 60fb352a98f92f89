"""One reader for every matrix format."""

import os
import warnings
from pathlib import Path

import anndata
import h5py
import hdf5plugin  # noqa: F401  (registers zstd and other filters with HDF5)
import mudata
import zarr
from anndata import AnnData
from anndata.io import read_elem
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._formats.bundle import bundle, shared_names
from scbridge._formats.foreign import foreign_file, foreign_hdf5
from scbridge._formats.mtx import read_mtx
from scbridge._formats.rds import read_rds
from scbridge._formats.samples import name_libraries, stack
from scbridge._formats.tenx import (
    find_matrix,
    multi_samples,
    read_genomes,
    read_h5,
    split_features,
)
from scbridge._formats.text import FilePath, existing


def is_zarr(folder: Path) -> bool:
    """Tell a zarr store from any other folder."""
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup"))


def _read_early_h5mu(file: h5py.File) -> MuData:
    """Read what muon wrote before files named their encoding, which mudata 0.4 cannot."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", anndata.OldFormatWarning)  # one for each column
        parts = {name: AnnData(**read_elem(group)) for name, group in file["mod"].items()}
        obs = read_elem(file["obs"])
    mdata = bundle(parts)
    for name, column in obs.items():
        mdata.obs[name] = column
    return mdata


def _has_x(group: h5py.Group) -> bool:
    """Tell whether there is an `X` to leave on disk. Layers are always read into memory."""
    return "X" in group and group["X"].attrs.get("encoding-type") != "null"


def _read_h5mu(path: Path, file: h5py.File, backed: bool) -> MuData:
    if any("encoding-type" not in group.attrs for group in file["mod"].values()):
        return _read_early_h5mu(file)
    backed = backed and any(map(_has_x, file["mod"].values()))
    mdata = mudata.read_h5mu(path, backed="r" if backed else None)
    for name, group in file["mod"].items():
        if backed and not _has_x(group):
            mdata.mod[name] = read_elem(group)
    return mdata


def _read_hdf5(path: Path, backed: bool) -> AnnData | MuData:
    with h5py.File(path) as file:
        if "mod" in file:
            return _read_h5mu(path, file, backed)
        is_anndata, backed = "obs" in file, backed and _has_x(file)
        genomes = [name for name in file if f"{name}/gene_names" in file]
        if not (is_anndata or any(f"{name}/barcodes" in file for name in file)):
            raise foreign_hdf5(path, file)
    if is_anndata:
        return anndata.read_h5ad(path, backed="r" if backed else None)
    return read_genomes(path, genomes) if len(genomes) > 1 else name_libraries(read_h5(path))


def _read_zarr(path: Path) -> AnnData | MuData:
    store = zarr.open_group(path, mode="r")
    if "mod" in store:
        return mudata.read_zarr(path)
    if "obs" in store:
        return anndata.read_zarr(path)
    tables = sorted(obs.parent for obs in path.glob("table*/*/obs"))
    if len(tables) == 1:
        return anndata.read_zarr(tables[0])
    if tables:
        raise InputError(f"{path} is a SpatialData store. Give one of its tables: {show(tables)}.")
    kind = "SpatialData" if "spatialdata_attrs" in store.attrs else "zarr"
    raise InputError(
        f"{path} is a {kind} store of {show(sorted(store))}, with no table of cells. Give the "
        "counts as an AnnData or MuData."
    )


def _read(path: Path, backed: bool) -> AnnData | MuData:
    if path.is_dir():
        if is_zarr(path):
            return _read_zarr(path)
        if samples := multi_samples(path):
            return stack({name: _read(folder, backed) for name, folder in samples.items()})
        return _read(find_matrix(path), backed)
    if ".mtx" in path.suffixes:
        return name_libraries(read_mtx(path))
    if path.suffix.lower() == ".rds":
        return read_rds(path)
    if h5py.is_hdf5(path):
        return _read_hdf5(path, backed)
    raise foreign_file(path)


def _cause(error: Exception) -> str:
    if isinstance(error, BlockingIOError):
        return ", which another program has open for writing. Close it there, or give a copy."
    if isinstance(error, OSError) and error.errno:
        return f": {os.strerror(error.errno)}. Give a readable file."
    if "No read method registered" in str(error):
        return f", which has an encoding that this anndata lacks. Upgrade anndata. ({error})"
    kind = type(error).__name__
    return f" ({kind}: {error}). It may be truncated or damaged: copy or export it again."


def read(path: FilePath, *, backed: bool = False) -> AnnData | MuData:
    """Read a matrix of cells, whatever its format.

    Parameters
    ----------
    path
        An .h5ad, .h5mu or 10x .h5 file, a zarr store, an .mtx file or its folder, an .rds file of
        Seurat, Signac or SingleCellExperiment, or an output folder of Cell Ranger, STARsolo or
        Parse, of which the filtered matrix is read.
    backed
        Leave `X` of an .h5ad or .h5mu file on disk, read-only. Other formats are read whole.

    Returns
    -------
    The data as stored. A matrix with several `feature_types` becomes a `MuData` with the
    modalities `"rna"`, `"atac"` (peaks) and `"protein"`, unless it stays on disk. The output of
    `cellranger aggr` or `multi` gets `obs["sample"]` and `obs["barcode"]`. Repeated gene symbols
    are kept.
    """
    path = existing(path)
    try:
        with shared_names():
            data = _read(path, backed)
            return data if isinstance(data, MuData) or data.isbacked else split_features(data)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the libraries raise a dozen kinds, some of them bare
        raise InputError(f"Cannot read {path}{_cause(error)}") from error
