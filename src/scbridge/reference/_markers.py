"""Fitting a reference of markers to the queries that it is to label."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._data.assays import holds_peaks
from scbridge._data.columns import Classes
from scbridge._data.genes import Genes, namings
from scbridge._data.layout import Layout
from scbridge._data.options import Options
from scbridge._formats.orthologs import read_orthologs
from scbridge._matrices.matrix import find_matrix
from scbridge.pp._gene_activity import peak_gene_matrix
from scbridge.reference._profiles import Profiles

#: A list of which a query has under this share is not for its species, or not of genes.
_MIN_FOUND = 0.1


def _own_names(mdata: MuData, name: str, options: Options, markers: pd.Index) -> pd.Index:
    """Give all of a query's genes, in the naming that has the most markers."""
    assay, annotation = options.get("assay", name), options.get("annotation", name)
    var = find_matrix(mdata[name], name, assay or "rna", options.get("layer", name)).var
    if holds_peaks(mdata[name], name, assay):
        if annotation is None:
            return markers  # which setup refuses, naming what it needs
        var = peak_gene_matrix(namings(var, name)[None], annotation)[1]
    ways = namings(var, name).values()
    return max(ways, key=lambda way: markers.str.upper().isin(way.str.upper()).sum())


def with_queries_genes(
    mdata: MuData, queries: list[str], options: Options, layout: Layout, profiles: Profiles
) -> tuple[Layout, Profiles, Options]:
    """Add the queries' other genes, which give their structure and mark no type.

    A marker matches a gene in any letter case, or through a table of orthologs.
    """
    listed = np.flatnonzero(profiles.means.any(axis=0))
    markers, pairs = pd.Index(layout.genes.names, dtype=object)[listed], {}
    folded = dict(zip(markers.str.upper(), markers, strict=True))
    for name in queries:
        own = _own_names(mdata, name, options, markers).unique()
        table = pd.DataFrame({"reference": own.str.upper().map(folded), "query": own})
        if (orthologs := options.get("orthologs", name)) is not None:
            table = pd.concat([read_orthologs(orthologs, markers, own), table]).drop_duplicates(
                "query"
            )
        are_genes = pd.Index(layout.classes.finest).str.upper().isin(own.str.upper()).mean() >= 0.5
        lists, found = profiles.means[:, listed] != 0, markers.isin(table["reference"])
        if are_genes and ((lists & found).sum(axis=1) < _MIN_FOUND * lists.sum(axis=1)).any():
            raise InputError(
                f"The types {show(layout.classes.finest)} are genes, so the table seems to have a "
                "row for each type. Head its first column 'cell_type'."
            )
        if found.mean() < _MIN_FOUND:
            raise InputError(
                f"Modality {name!r} has almost none of the markers ({show(markers[:4])}); its "
                f"genes are like {show(own[:3])}. Name them alike, check that the table lists "
                "genes under their types, or pass `orthologs` for another species."
            )
        pairs[name] = table.assign(reference=table["reference"].fillna(table["query"]))
    names = list(dict.fromkeys([*markers, *(n for t in pairs.values() for n in t["reference"])]))

    def padded(values: np.ndarray) -> np.ndarray:
        return np.pad(values[:, listed], ((0, 0), (0, len(names) - len(listed))))

    arrays: dict[str, Any] = {
        name: padded(getattr(profiles, name)) for name in ("means", "variances", "axes")
    }
    layout = replace(layout, genes=Genes(names, names, np.arange(len(names))))
    return layout, replace(profiles, **arrays), replace(options, orthologs=pairs)


def callable_types(layout: Layout, profiles: Profiles, options: Options) -> np.ndarray:
    """Say which markers the queries lack, and mark the types that each has a marker of."""
    names, types = pd.Index(layout.genes.names), np.array(layout.classes.finest)
    listed, found = profiles.means.any(axis=0), np.ones(len(types), bool)
    for query, pairs in options.orthologs.items():
        present = names.isin(pairs["reference"])
        if len(lacking := names[listed & ~present]):
            logger.warning(f"{query!r} lacks the markers {show(lacking, 100)}.")
        found &= (profiles.means[:, present] > 0).any(axis=1)
    if found.sum() < 2:
        raise InputError(
            f"The query has no marker of {show(types[~found])}, which leaves fewer than two "
            "types. Add markers that it measures."
        )
    if not found.all():
        logger.warning(
            f"No marker is left of {show(types[~found], 100)}, so no cell is called that."
        )
    return found


def only_types(layout: Layout, profiles: Profiles, kept: np.ndarray) -> tuple[Layout, Profiles]:
    """Keep some types of a reference that has one level of labels."""
    names, rows = list(np.array(layout.classes.finest, dtype=object)[kept]), kept[profiles.labels]
    arrays = {name: getattr(profiles, name)[kept] for name in ("sizes", "means", "variances")}
    arrays |= {
        "latent": profiles.latent[rows],
        "labels": (kept.cumsum() - 1)[profiles.labels[rows]],
    }
    classes = Classes(layout.classes.levels, [names], [np.arange(len(names))])
    return replace(layout, classes=classes), replace(profiles, **arrays)
