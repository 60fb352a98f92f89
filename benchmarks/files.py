"""Wide simulated data as files: of any size, and in each format that scbridge reads."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from data import LABELS_KEY, wide_settings
from scipy import sparse
from scipy.io import mmwrite

from scbridge._files import staged_folder
from scbridge._formats.bundle import bundle
from scbridge.datasets._simulate import Simulation

#: At most so many cells are simulated. Larger files repeat them.
_DISTINCT = 100_000
FORMATS = ("cells.h5ad", "cells.h5mu", "cells.zarr", "cells.h5", "cells_mtx", "cells.rds")
_TO_SEURAT = """suppressMessages(library(Seurat)); x <- ReadMtx("cells_mtx/matrix.mtx",
"cells_mtx/barcodes.tsv", "cells_mtx/features.tsv")
saveRDS(NormalizeData(CreateSeuratObject(x), verbose = FALSE), "cells.rds")"""


def write_wide(folder: Path, n_cells: int) -> None:
    """Write `rna.h5ad`, `atac.h5ad`, `peaks.h5ad` and the query's `truth.csv`, in pieces."""
    if folder.exists():
        return
    if n_cells > _DISTINCT:
        write_wide(source := folder.with_name(str(_DISTINCT)), _DISTINCT)
        _repeat(source, folder, n_cells // _DISTINCT)
        return
    simulation = Simulation(**wide_settings(n_cells, 0))
    with staged_folder(folder) as scratch, ExitStack() as stack:
        simulation.obs["atac"][LABELS_KEY].to_csv(scratch / "truth.csv")
        matrices = {}
        for name, obs in simulation.obs.items():
            path, var = scratch / f"{name}.h5ad", simulation.var[name]
            ad.AnnData(obs=obs if name == "rna" else obs[[]], var=var).write_h5ad(path)
            file = stack.enter_context(h5py.File(path, "a"))
            matrices[name] = _create_csr(file, (len(obs), len(var)))
        for name, counts in simulation.chunks():
            _append_rows(matrices[name], counts)


def _repeat(source: Path, folder: Path, times: int) -> None:
    """Write files whose counts are those of the `source`, so many times over.

    They are HDF5's virtual datasets, which take no room, and are decompressed whenever read.
    """
    with staged_folder(folder) as scratch:
        (scratch / "truth.csv").write_bytes((source / "truth.csv").read_bytes())
        for name in ("rna", "atac", "peaks"):
            path = scratch / f"{name}.h5ad"
            cells = ad.read_h5ad(source / path.name, backed="r")
            obs, stored = pd.concat([cells.obs] * times), cells.file["X"]
            obs.index = [f"{cell}-{i}" for i in range(times) for cell in cells.obs_names]
            ad.AnnData(obs=obs, var=cells.var).write_h5ad(path)
            with h5py.File(path, "a") as file:
                group, n = file.create_group("X"), len(stored["data"])
                group.attrs.update({**stored.attrs, "shape": (len(obs), cells.n_vars)})
                group["indptr"] = np.r_[0, np.tile(np.diff(stored["indptr"]), times).cumsum()]
                for part in ("data", "indices"):
                    layout = h5py.VirtualLayout((n * times,), stored[part].dtype)
                    for i in range(times):
                        layout[i * n : (i + 1) * n] = h5py.VirtualSource(stored[part])
                    group.create_virtual_dataset(part, layout)


def _create_csr(file: h5py.File, shape: tuple[int, int]) -> h5py.Group:
    """Start the matrix X, whose row pointers may outgrow 32 bits."""
    group = file.create_group("X")
    group.attrs.update(
        {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape}
    )
    for name, dtype, size in [("data", "u2", 0), ("indices", "i4", 0), ("indptr", "i8", 1)]:
        group.create_dataset(
            name,
            (size,),
            dtype,
            maxshape=(None,),
            chunks=(2**17,),
            compression="lzf",
            shuffle=True,
        )
    return group


def _append_rows(group: h5py.Group, counts: sparse.csr_matrix) -> None:
    indptr = counts.indptr[1:].astype(np.int64) + len(group["data"])
    for name, values in [("data", counts.data), ("indices", counts.indices), ("indptr", indptr)]:
        dataset = group[name]
        start = len(dataset)
        dataset.resize((start + len(values),))
        dataset[start:] = values.astype(dataset.dtype)


def write_format(name: str) -> None:
    """Write the cells of `rna.h5ad` twice over, as one of `FORMATS`. The last needs Seurat."""
    if Path(name).exists():
        return
    if name == "cells.rds":
        subprocess.run(["Rscript", "-e", _TO_SEURAT], check=True)
        return
    cells = ad.concat([ad.read_h5ad("rna.h5ad")] * 2, index_unique="-")
    cells.X = cells.X.astype(np.float32)
    genes = {"id": cells.var_names, "name": cells.var_names, "feature_type": "Gene Expression"}
    genes = pd.DataFrame(genes)
    if name == "cells.h5":
        with h5py.File(name, "w") as file:
            arrays = {part: getattr(cells.X, part) for part in ("data", "indices", "indptr")}
            for part, values in arrays.items():
                file.create_dataset(f"matrix/{part}", data=values, dtype="i4", compression=1)
            file["matrix/shape"] = cells.shape[::-1]
            file["matrix/barcodes"] = cells.obs_names.to_numpy("S")
            for part, values in genes.assign(genome="simulated").items():
                file[f"matrix/features/{part}"] = values.to_numpy("S")
    elif name == "cells_mtx":
        Path(name).mkdir()
        mmwrite(f"{name}/matrix.mtx", cells.X.T.astype(int))
        cells.obs[[]].to_csv(f"{name}/barcodes.tsv", header=False)
        genes.to_csv(f"{name}/features.tsv", sep="\t", header=False, index=False)
    elif name == "cells.zarr":
        cells.write_zarr(name)
    else:
        (bundle({"rna": cells}) if name == "cells.h5mu" else cells).write(name)
