"""Seurat and SingleCellExperiment objects, read without R. Nothing in the file is evaluated."""

from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from scbridge._checks import InputError
from scbridge._formats.bundle import bundle
from scbridge._formats.r_objects import Node

#: The usual names of Seurat's assays, and of the modalities that they become.
_MODALITIES = {"rna": "rna", "adt": "protein", "activity": "atac"}
#: What R's users call the objects that have no class.
_PLAIN = {
    "vec": "list",
    "list": "workspace, as save() writes",
    "real": "numeric",
    "str": "character",
}


def _adata(counts: sparse.csr_matrix, features: list[str], cells: list[str]) -> AnnData:
    obs, var = (pd.DataFrame(index=pd.Index(names, dtype=object)) for names in (cells, features))
    return AnnData(counts, obs=obs, var=var)


def _old_assay(assay: Node) -> AnnData | None:
    for slot in (assay["counts"], assay["data"]):
        if slot and min((values := slot.transposed()).shape):
            return _adata(values, *slot.names())
    return None


def _layered_assay(assay: Node) -> AnnData | None:
    """Join the layers that Seurat 5 keeps for each sample. A gene that one lacks is left out."""
    layers = assay["layers"].named()
    names = [name for name in layers if name.split(".")[0] == "counts"]
    names = ["counts"] if "counts" in names else names
    names = names or [name for name in layers if name.split(".")[0] == "data"]
    if not names:
        return None
    features, cells = (assay[side].frame()[names] > 0 for side in ("features", "cells"))
    shared = features.all(axis=1)
    parts = [layers[name].transposed() for name in names]
    if len(names) > 1:
        parts = [x[:, shared[features[n]].to_numpy()] for n, x in zip(names, parts, strict=True)]
    order = [cell for name in names for cell in cells.index[cells[name]]]
    counts = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
    return _adata(counts, list(features.index[shared]), order)


def _seurat(seurat: Node) -> dict[str, AnnData]:
    table, parts = seurat["meta.data"].table(), {}
    if "ident" not in table and len(identities := seurat["active.ident"].column()) == len(table):
        table["ident"] = identities
    assays = seurat["assays"].named()
    for name, assay in assays.items():
        # These hold corrected copies of the RNA, or scores, which would pass for further samples.
        is_derived = assay.kind == "SCTAssay" or name.lower() in ("sct", "integrated", "chromvar")
        if (is_derived or name.startswith("prediction")) and len(assays) > 1:
            continue
        read = _layered_assay if assay["layers"] else _old_assay
        if (adata := read(assay)) is None:
            continue
        if not adata.obs_names.equals(cells := table.index.intersection(adata.obs_names)):
            adata = adata[cells].copy()
        adata.obs = table.loc[cells]
        for title, reduction in seurat["reductions"].named().items():
            places = reduction["cell.embeddings"]
            if places.names()[0] == list(cells):
                adata.obsm[f"X_{title}"] = places.transposed().T.toarray()
        usual = "peaks" if assay.kind == "ChromatinAssay" else _MODALITIES.get(name.lower(), name)
        parts[name if usual in parts else usual] = adata
    return parts


def _experiment(experiment: Node) -> dict[str, AnnData]:
    assays = experiment["assays"]["data"]["listData"].named()
    if not (name := next((n for n in ("counts", "logcounts", *assays) if n in assays), None)):
        return {}
    counts, ranges, cells = (
        assays[name].transposed(),
        experiment["rowRanges"],
        experiment["colData"],
    )
    named = experiment["NAMES"], ranges["partitioning"]["NAMES"], ranges["ranges"]["NAMES"]
    features = next((names for node in named if (names := node.text())), None)
    barcodes = cells["rownames"].text() or [str(i + 1) for i in range(counts.shape[0])]
    adata = _adata(counts, features or [str(i) for i in range(counts.shape[1])], barcodes)
    adata.obs = cells["listData"].table(barcodes)
    described = experiment["elementMetadata"], ranges["elementMetadata"]
    adata.var = pd.concat([d["listData"].table(list(adata.var_names)) for d in described], axis=1)
    return {"rna": adata}


def read_rds(path: Path) -> AnnData | MuData:
    """Read the counts and the cells' columns of an object that `saveRDS` wrote."""
    from scbridge._formats.r_stream import parse  # imports xarray, which takes a second

    top = parse(path)
    if top.kind == "Seurat":
        parts: dict[str, Any] = _seurat(top)
    elif top.kind.endswith(("SingleCellExperiment", "SummarizedExperiment", "SpatialExperiment")):
        parts = _experiment(top)
    else:
        kind = top.kind or _PLAIN.get(top.type, top.type)
        raise InputError(
            f"{path} holds an R object of class {kind!r}. Save a Seurat "
            "object of version 3 or later, or a SingleCellExperiment, with saveRDS."
        )
    if not parts:
        raise InputError(f"{path} holds no counts. Save the object with them.")
    return next(iter(parts.values())) if len(parts) == 1 else bundle(parts)
