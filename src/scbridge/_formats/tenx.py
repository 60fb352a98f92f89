"""The matrices and folders of Cell Ranger, and of pipelines like it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._formats.bundle import bundle
from scbridge._formats.samples import name_libraries
from scbridge._formats.text import FilePath, existing

MODALITIES = {"Gene Expression": "rna", "Peaks": "atac", "Antibody Capture": "protein"}
MODALITIES |= {"GEX": "rna", "ATAC": "atac", "ADT": "protein"}

# In order of preference. Raw matrices hold every droplet, so they are read only when named.
_MATRICES = (
    "*filtered_feature_bc_matrix.h5",
    "*filtered_peak_bc_matrix.h5",
    "*filtered_gene_bc_matrices_h5.h5",
    "*matrix.mtx*",
    "*filtered_feature_bc_matrix/matrix.mtx*",
    "filtered_peak_bc_matrix/matrix.mtx*",
    "filtered_gene_bc_matrices/*/matrix.mtx*",
    "filtered/matrix.mtx*",  # STARsolo
    "Gene*/filtered/matrix.mtx*",
    "*Solo.out/Gene*/filtered/matrix.mtx*",
    "DGE_filtered/*.mtx*",  # Parse
)


def _find(folder: Path, *patterns: str) -> Path | None:
    for place in (folder, folder / "outs", folder / "count", folder / "outs" / "count"):
        for pattern in patterns:
            files = sorted(f for f in place.glob(pattern) if not f.name.startswith("."))
            if len({str(file).removesuffix(".gz") for file in files}) > 1:
                names = show(file.relative_to(place) for file in files)
                raise InputError(
                    f"{place} holds several samples, genomes or kinds of count ({names}). "
                    "Give one of these files, or put each in a folder of its own."
                )
            if files:
                return files[0]
    return None


def find_matrix(folder: Path) -> Path:
    """Find the filtered matrix, as .h5 or .mtx, in a pipeline's folder."""
    if (matrix := _find(folder, *_MATRICES) or _find(folder, "*.mtx*")) is None:
        raise InputError(
            f"{folder} holds no filtered 10x matrix, only "
            f"{show(sorted(file.name for file in folder.iterdir()))}. Give Cell Ranger's `outs` "
            "folder, a folder with matrix.mtx, or a file."
        )
    return matrix


def multi_samples(folder: Path) -> dict[str, Path]:
    """Give the folder of each sample of a `cellranger multi` run, or nothing for other folders."""
    for place in (folder, folder / "per_sample_outs", folder / "outs" / "per_sample_outs"):
        if place.name == "per_sample_outs" and place.is_dir():
            return {path.name: path for path in sorted(place.glob("[!.]*/"))}
    return {}


def find_fragments(folder: FilePath) -> Path | None:
    """Find the fragment file of a Cell Ranger ATAC or ARC folder, or return `None`."""
    return _find(existing(folder), "*fragments.tsv.gz", "*fragments.tsv")


def read_h5(path: Path, genome: str | None = None) -> AnnData:
    """Read every feature of a 10x .h5 file."""
    import scanpy  # takes seconds

    return scanpy.read_10x_h5(path, genome=genome, gex_only=False)


def read_genomes(path: Path, genomes: list[str]) -> MuData:
    """Read a Cell Ranger 2 file of several genomes, each of which has its own cells."""
    parts = {genome: name_libraries(read_h5(path, genome)) for genome in genomes}
    for genome, part in parts.items():
        prefix = f"^{re.escape(genome)}_+"
        part.var_names = part.var_names.str.replace(prefix, "", regex=True)
        part.var["gene_ids"] = part.var["gene_ids"].str.replace(prefix, "", regex=True)
    return bundle(parts)


def _modality_names(var: pd.DataFrame) -> np.ndarray:
    kinds = var["feature_types"].astype(object).fillna("Gene Expression").astype(str)
    names = {k: MODALITIES.get(k, re.sub(r"\W+", "_", k.lower())) for k in kinds.unique()}
    return kinds.map(names).to_numpy(object)


def _take(adata: AnnData, modality: str) -> AnnData:
    """Copy the features of one modality, from `raw` too, which slicing leaves whole."""
    part = adata[:, _modality_names(adata.var) == modality].copy()
    if (raw := adata.raw) is not None:
        var = adata.var if raw.var_names.equals(adata.var_names) else raw.var
        if "feature_types" in var:
            kept = _modality_names(var) == modality
            part.raw = AnnData(raw.X[:, kept], var=raw.var[kept]) if kept.any() else None
        elif modality != "rna":
            part.raw = None
    return part


def split_features(adata: AnnData) -> AnnData | MuData:
    """Make a modality of each kind of feature, if there are several kinds."""
    kinds = adata.var.get("feature_types")
    if kinds is None or kinds.nunique() < 2 or not kinds.isin(MODALITIES).any():
        return adata
    return bundle({name: _take(adata, name) for name in pd.unique(_modality_names(adata.var))})
