"""The saved form of a reference: a header of plain values, and named arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scbridge._checks import InputError
from scbridge._data.columns import Classes
from scbridge._data.genes import GeneMap, Genes
from scbridge._data.layout import Layout, Source
from scbridge.reference._profiles import Profiles

#: References and models share one numbering.
FORMAT_VERSION = 3
_ARRAYS = ("sizes", "means", "variances", "axes", "latent", "labels")


def check_version(version: int, path: object) -> None:
    """Refuse a file from a later release."""
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade scbridge."
        )


def to_plain(layout: Layout, profiles: Profiles) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Give the header and the arrays."""
    genes, classes = layout.genes, layout.classes
    header = {
        "format_version": FORMAT_VERSION,
        "modalities": [source.modality for source in layout.references],
        "n_peaks": genes.n_peaks,
        "assay": profiles.assay,
        "scale": profiles.scale,
        "genes": list(genes.names),
        "aliases": list(genes.aliases),
        "levels": list(classes.levels),
        "types": [list(names) for names in classes.names],
        "unlabelled": list(layout.unlabelled),
        "about": dict(layout.about),
    }
    arrays = {name: getattr(profiles, name) for name in _ARRAYS}
    return header, arrays | {
        "alias_genes": genes.alias_genes,
        "peak_genes": genes.peak_genes,
        "parents": np.array(classes.parents),
    }


def from_plain(
    header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[Layout, Profiles]:
    """Undo `to_plain`. The layout says how to read no modality."""
    assay, scale, no_genes = header["assay"], header["scale"], GeneMap(None, [], np.empty(0, int))
    layout = Layout(
        Source.of_parts(
            [
                Source(name, assay, None, "", scale, no_genes, None, None)
                for name in header["modalities"]
            ]
        ),
        [],
        Genes(
            header["genes"],
            header["aliases"],
            arrays["alias_genes"],
            header["n_peaks"],
            arrays["peak_genes"],
        ),
        Classes(header["levels"], header["types"], list(arrays["parents"])),
        header["unlabelled"],
        header.get("about", {}),
    )
    return layout, Profiles(assay, scale, **{name: arrays[name] for name in _ARRAYS})
