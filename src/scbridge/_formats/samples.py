"""Which sample each cell is from, and several samples as one matrix."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

import pandas as pd
from anndata import AnnData
from scipy import sparse

from scbridge._checks import InputError, show

_EXTENSIONS = re.compile(r"(\.(h5ad|h5mu|h5|zarr|mtx|tsv|bed|txt|b?gz|zst))+$", re.IGNORECASE)
# Cell Ranger and Parse give every sample's files these names. The folder above tells them apart.
_GENERIC = re.compile(
    r"(per_sample_)?outs|count|(count_)?matrix|(atac_)?fragments|DGE(_filtered)?"
    r"|(sample_)?(filtered|raw)_\w+_bc_matri\w+"
)
_STARSOLO = re.compile(r"[._]?Solo\.out([/\\].*)?$")


def name_samples(paths: Sequence[Path]) -> list[str]:
    """Name each path by the last part that the user chose, and that not all of several share."""
    chosen = []
    for path in paths:
        parts = Path(_STARSOLO.sub("", os.path.abspath(path))).parts
        stems = (_EXTENSIONS.sub("", part) for part in reversed(parts))
        chosen.append([stem for stem in stems if not _GENERIC.fullmatch(stem)])
    levels = list(zip(*chosen, strict=False)) or [()]
    return list(next((names for names in levels if len(set(names)) > 1), levels[0]))


def unused_name(name: str, taken: Sequence[str]) -> str:
    """Add a number to `name` if it is taken, in any letter case."""
    lowered = {other.lower() for other in taken}
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(free for free in names if free.lower() not in lowered)


def _libraries(barcodes: pd.Index) -> pd.Categorical | None:
    """Give the suffix by which `cellranger aggr` numbers libraries, if there are several."""
    suffixes = barcodes.str.extract(r"^[ACGTN]+-([0-9]+)$", expand=False)
    if suffixes.hasnans or suffixes.nunique() < 2:
        return None
    return pd.Categorical(suffixes, categories=sorted(suffixes.unique(), key=int))


def name_libraries(adata: AnnData) -> AnnData:
    """Add `obs["sample"]` and `obs["barcode"]` to a 10x matrix of several libraries."""
    if (libraries := _libraries(adata.obs_names)) is not None:
        adata.obs["sample"], adata.obs["barcode"] = libraries, adata.obs_names
    return adata


def stack(parts: Mapping[str, AnnData], *, among_others: bool = False) -> AnnData:
    """Put the cells of samples, or of each of their libraries, below one another.

    Cells are named for their sample if there are several, or if it is `among_others`.
    """
    first = next(iter(parts.values()))
    if not all(part.var_names.equals(first.var_names) for part in parts.values()):
        raise InputError(
            f"The samples {show(parts)} list different features, so they were counted against "
            "different references. Run Cell Ranger with one reference for all of them."
        )
    tables = []
    for name, part in parts.items():
        libraries = _libraries(part.obs_names)
        samples = name if libraries is None else [f"{name}-{number}" for number in libraries]
        tables.append(part.obs.assign(sample=samples, barcode=part.obs_names))
    obs = pd.concat(tables)
    if len(parts) > 1 or among_others:
        obs.index = pd.Index((obs["sample"] + "_" + obs["barcode"]).to_numpy())
    obs["sample"] = pd.Categorical(obs["sample"], categories=obs["sample"].unique())
    # anndata.concat refuses repeated gene symbols, which 10x references have.
    counts = sparse.vstack([part.X for part in parts.values()], "csr")
    return AnnData(counts, obs=obs, var=first.var, uns=first.uns)
