"""The mean profiles of NanoString's CellProfileLibrary (CC BY 4.0), as references."""

import os
from difflib import get_close_matches
from importlib.resources import files
from typing import TYPE_CHECKING

import pandas as pd

from scbridge._checks import InputError, show
from scbridge.datasets._download import fetch

if TYPE_CHECKING:
    from scbridge.reference import Reference

BASE_URL = (
    "https://raw.githubusercontent.com/Nanostring-Biostats/CellProfileLibrary/"
    "9698cc40641940581eac92a2bf21cdcbadb49367/"
)


def _catalogue() -> pd.DataFrame:
    with files(__package__).joinpath("atlases.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, index_col="name")


def atlases() -> pd.DataFrame:
    """List the references that :func:`atlas` can download.

    Returns
    -------
    A row for each, indexed by its name, with its ``species``, ``tissue``, ``stage`` and
    ``citation``.
    """
    return _catalogue().drop(columns=["path", "sha256"])


def atlas(name: str, *, cache_dir: str | os.PathLike[str] | None = None) -> "Reference":
    """Download the mean profiles of one tissue's cell types, as a reference.

    They come from the CellProfileLibrary (Danaher et al. 2022; CC BY 4.0), at a fixed commit, and
    their checksum is verified. Cite it, and the study in the reference's ``citation``.

    Parameters
    ----------
    name
        One of :func:`atlases`, such as ``"mouse/lung"``.
    cache_dir
        The file is kept in its subfolder `atlases`, as in :func:`snare_cortex`.
    """
    from scbridge._formats.r_stream import parse  # imports xarray
    from scbridge.reference import Reference  # imports PyTorch

    catalogue, name = _catalogue(), name.strip().lower()
    if name not in catalogue.index:
        raise InputError(
            f"There is no atlas {name!r}. The closest names are "
            f"{show(get_close_matches(name, catalogue.index, 4, 0))}, and "
            "scbridge.datasets.atlases() lists them all."
        )
    row = catalogue.loc[name]
    path = fetch(BASE_URL + row["path"], row["sha256"], cache_dir, f"atlases/{row['path']}")
    table = dict(parse(path).pairs())["profile_matrix"].frame()
    citation = f"{row['citation']}, through the CellProfileLibrary of Danaher et al. 2022"
    about = {"name": name, "species": row["species"], "citation": citation}
    return Reference.from_profiles(table.rename_axis("gene"), labels={}, **about)
