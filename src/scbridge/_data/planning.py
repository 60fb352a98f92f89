"""What `setup_mudata` decides: the layout of a MuData, from its values and the options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data import roles
from scbridge._data.assays import guess_assay, hinted_assay, holds_peaks, require_assay
from scbridge._data.columns import (
    blank_unlabelled,
    find_batches,
    find_column,
    find_latent,
    unlabelled_names,
)
from scbridge._data.droplets import cut_of_cells, find_cuts
from scbridge._data.genes import Genes, are_donor_peaks, feature_names, shared_genes
from scbridge._data.labels import find_labels
from scbridge._data.layout import Layout, Source
from scbridge._data.limits import check_limit
from scbridge._data.new_types import find_new_types
from scbridge._data.options import Options
from scbridge._data.peaks import map_to_genes, map_to_peaks, peak_names, shared_peaks, with_genes
from scbridge._data.unmeasured import measured_features
from scbridge._formats.annotation import annotation_from_var
from scbridge._matrices.matrix import Matrix, find_matrix

#: With fewer rows than this for each type, a reference holds mean profiles, and not cells.
_CELLS_PER_TYPE = 5


def _assay(
    mdata: MuData, name: str, options: Options, usual: str, *, with_peaks: bool = False
) -> str:
    layer = options.get("layer", name)
    assay = options.get("assay", name) or guess_assay(
        mdata[name], name, layer=layer, with_peaks=with_peaks, usual=usual
    )
    return require_assay(assay, name)


def _open(mdata: MuData, name: str, assay: str, options: Options) -> tuple[Matrix, str]:
    stated = options.get("input_scale", name)
    prefer = "logged" if stated == "normalized" else "integers"
    matrix = find_matrix(mdata[name], name, assay, options.get("layer", name), prefer=prefer)
    return matrix, matrix.scale(stated)


def gene_bodies(reference: Matrix) -> pd.DataFrame | None:
    """Take gene coordinates from the reference's `var`, which `raw` may predate."""
    for var in (reference.var, reference.adata.var):
        bodies = annotation_from_var(var.set_axis(feature_names(var, reference.modality)))
        if bodies is not None:
            return bodies
    return None


def _batches(mdata: MuData, name: str, options: Options) -> np.ndarray | None:
    key = options.get("batch_key", name)
    if not key:
        return None
    batches, where = find_batches(mdata, name, key), f"Column {key!r} of {name!r}"
    advice = "Set `batch_key` to a column of samples or studies, or label the data in parts."
    check_limit(len(pd.unique(batches)), "batches", where, advice)
    return batches


def _add_structure(
    source: Source, mdata: MuData, genes: Matrix, peaks: str | None, options: Options
) -> None:
    """Note what gives a query its own structure: a latent, or else its peaks."""
    if key := options.get("structure_key", source.modality):
        latent = find_latent(mdata, source.modality, key)
        source.structure_key, source.structure_width = key, latent.shape[1]
    elif peaks is not None:
        layer = options.get("layer", peaks)
        matrix = find_matrix(mdata[peaks], peaks, "atac", layer)
        is_own = peaks == source.modality  # and so checked already
        names = (feature_names(matrix.var, peaks) if is_own else peak_names(matrix)).unique()
        if not is_own:
            batches = _batches(mdata, source.modality, options)
            cuts = cut_of_cells(source.droplet_cuts or (), batches, len(genes.adata))
            roles.check_same_cells(mdata, genes, matrix, cuts)
        source.peaks, source.peak_layer = peaks, layer
        source.peak_names = list(names[~are_donor_peaks(names)])


def _query(
    mdata: MuData,
    name: str,
    genes: Genes,
    options: Options,
    *,
    queries: Sequence[str],
    usual: str = "rna",
    bodies: pd.DataFrame | None = None,
) -> Source:
    assay, orthologs = options.get("assay", name), options.get("orthologs", name)
    peaks = roles.find_peaks(mdata, name, queries, options.get("peaks", name), assay)
    assay = _assay(mdata, name, options, usual, with_peaks=peaks is not None)
    matrix, scale = _open(mdata, name, assay, options)
    of_peaks, batches = holds_peaks(mdata[name], name, assay), _batches(mdata, name, options)
    if of_peaks and genes.n_peaks:
        gene_map = map_to_peaks(peak_names(matrix, scale), name, genes)
    elif of_peaks:
        annotation = options.get("annotation", name)
        annotation = bodies if annotation is None else annotation
        gene_map = map_to_genes(matrix, scale, genes, annotation, orthologs)
    else:
        gene_map = genes.match(measured_features(matrix, batches), name, orthologs)
    if labels_key := options.get("query_labels_key", name):
        find_column(mdata, name, labels_key, "query_labels_key")
    layer, batch_key = options.get("layer", name), options.get("batch_key", name)
    source = Source(
        name, assay, layer, matrix.kind, scale, gene_map, labels_key, batch_key, of_peaks
    )
    source.droplet_cuts = find_cuts(matrix, batches)
    _add_structure(source, mdata, matrix, peaks, options)
    return source


def _add_new_types(source: Source, mdata: MuData, layout: Layout) -> None:
    if source.labels_key:
        given = find_column(mdata, source.modality, source.labels_key)
        where = f"Column {source.labels_key!r} of modality {source.modality!r}"
        labels = blank_unlabelled(given, layout.unlabelled)
        source.new_types = find_new_types(labels, layout.classes, where)


def _add_partner(
    source: Source, mdata: MuData, genes: Genes, options: Options, references: Sequence[Source]
) -> None:
    """Note how to read the RNA of a query's own nuclei, if `paired` names it."""
    query, name = source.modality, options.get("paired", source.modality)
    if name is None:
        return
    reference = next((source for source in references if source.modality == name), None)
    if reference is not None:
        assay = reference.assay
    else:
        stated = options.get("assay", name) if isinstance(options.assay, Mapping) else None
        assay = stated or guess_assay(mdata[name], name, layer=options.get("layer", name)) or "rna"
    if assay != "rna" or source.assay == "rna":
        raise InputError(
            f"`paired` maps a query of another assay to the RNA of its nuclei, but {query!r} is "
            f"{source.assay} and {name!r} is {assay}. Write `paired={{'atac': 'multiome_rna'}}`, "
            "or correct `assay`."
        )
    if (roles.pair_rows(mdata, query, name) < 0).all():
        raise InputError(
            f"No cell of {query!r} ({show(mdata[query].obs_names[:2])}) has the name of a cell of "
            f"{name!r} ({show(mdata[name].obs_names[:2])}). Give each nucleus the same name in "
            "both, or leave out `paired`."
        )
    if reference is not None:
        source.paired = reference
        return
    orthologs = options.get("orthologs", name)
    of_rna = replace(
        options,
        assay={name: "rna"},
        orthologs=options.get("orthologs", query) if orthologs is None else orthologs,
        peaks=False,
        structure_key=None,
        query_labels_key=None,
    )
    source.paired = _query(mdata, name, genes, of_rna, queries=())


def _holds_peaks(mdata: MuData, name: str, options: Options) -> bool:
    return holds_peaks(mdata[name], name, options.get("assay", name))


def plan_reference(
    mdata: MuData,
    options: Options,
    reference: str | Sequence[str],
    *,
    labels_key: Any,
    unlabeled_category: object,
    rename_labels: Any = None,
    usual: str = "rna",
) -> Layout:
    """Resolve the keywords that describe the references. The layout has no query yet."""
    options.check(mdata)
    names = roles.as_names(reference, "reference")
    unlabelled = unlabelled_names(unlabeled_category)
    classes, levels, renames = find_labels(mdata, names, labels_key, rename_labels, unlabelled)
    assays = {name: _assay(mdata, name, options, usual) for name in names}
    kinds = {n: "peaks" if holds_peaks(mdata[n], n, assays[n]) else assays[n] for n in names}
    if len(set(kinds.values())) > 1:
        raise InputError(
            f"The references measure different things ({show(map(': '.join, kinds.items()))}). "
            "Keep those of one kind in `reference`, or correct `assay`."
        )
    of_peaks = "peaks" in kinds.values()
    assay = "atac" if of_peaks else assays[names[0]]
    opened = {name: _open(mdata, name, assay, options) for name in names}
    batches = {name: _batches(mdata, name, options) for name in names}
    if of_peaks:
        genes, maps = shared_peaks({name: peak_names(*found) for name, found in opened.items()})
    else:
        features = {
            name: measured_features(matrix, batches[name])
            if mdata[name].n_obs >= _CELLS_PER_TYPE * len(classes.finest)
            else matrix.var
            for name, (matrix, _) in opened.items()
        }
        genes, maps = shared_genes(features, options.orthologs)
    parts = [
        Source(
            name,
            assay,
            options.get("layer", name),
            matrix.kind,
            scale,
            maps[i],
            levels[i][-1],
            options.get("batch_key", name),
            of_peaks,
            levels=levels[i],
            renames=renames[i],
        )
        for i, (name, (matrix, scale)) in enumerate(opened.items())
    ]
    return Layout(Source.of_parts(parts), [], genes, classes, unlabelled)


def _with_queries(
    mdata: MuData,
    layout: Layout,
    queries: list[str],
    options: Options,
    *,
    usual: str,
    references: Sequence[Source] = (),
) -> Layout:
    """Resolve the queries and their partners. The `references` are those that the data holds."""
    genes, bodies, held = layout.genes, None, [source.modality for source in references]
    of_peaks = [name for name in queries if _holds_peaks(mdata, name, options)]
    if genes.n_peaks:
        of_genes = [name for name in queries + options.partners if name not in of_peaks + held]
        given = (options.get("annotation", name) for name in of_genes + of_peaks + held)
        own = (
            gene_bodies(find_matrix(mdata[n], n, "rna", options.get("layer", n))) for n in of_genes
        )
        annotation = next((table for table in chain(given, own) if table is not None), None)
        genes = with_genes(genes, annotation, of_genes)
    elif any(options.get("annotation", name) is None for name in of_peaks):
        own = (gene_bodies(_open(mdata, s.modality, s.assay, options)[0]) for s in references)
        bodies = next((table for table in own if table is not None), None)
    sources = [
        _query(mdata, name, genes, options, queries=queries + held, usual=usual, bodies=bodies)
        for name in queries
    ]
    for source in sources:
        _add_new_types(source, mdata, layout)
        _add_partner(source, mdata, genes, options, references)
    return replace(layout, genes=genes, queries=sources)


def plan_layout(
    mdata: MuData,
    options: Options,
    *,
    labels_key: Any,
    reference: str | Sequence[str] | None,
    query: str | Sequence[str] | None,
    unlabeled_category: object,
    rename_labels: Any = None,
) -> Layout:
    """Resolve the keywords of `setup_mudata` against a MuData."""
    options.check(mdata)
    names = roles.find_references(mdata, reference)
    of_peaks = holds_peaks(mdata[names[0]], names[0])
    queries = roles.find_queries(mdata, query, names, options.partners, of_peaks=of_peaks)
    options.narrow(mdata, names, queries)

    # One `assay` of "atac" describes only the queries. A reference without a telling name or
    # feature type is of the same kind as a protein query.
    assays = {options.get("assay", q) or hinted_assay(mdata[q], q) for q in queries}
    layout = plan_reference(
        mdata,
        replace(options, assay=None) if options.assay == "atac" else options,
        names,
        labels_key=labels_key,
        unlabeled_category=unlabeled_category,
        rename_labels=rename_labels,
        usual="protein" if assays == {"protein"} else "rna",
    )
    usual = "protein" if layout.reference.assay == "protein" else "rna"
    return _with_queries(
        mdata, layout, queries, options, usual=usual, references=layout.references
    )


def find_new_queries(
    mdata: MuData, trained: Layout, options: Options, query: str | Sequence[str] | None
) -> list[str]:
    """Name the modalities that a trained model is to label."""
    options.check(mdata)
    beside = trained.references if query is None and len(mdata.mod) > 1 else []
    names, of_peaks = [source.modality for source in beside], trained.genes.n_peaks > 0
    queries = roles.find_queries(mdata, query, names, options.partners, of_peaks=of_peaks)
    options.narrow(mdata, [], queries)
    return queries


def plan_new_queries(
    mdata: MuData, trained: Layout, options: Options, queries: list[str]
) -> Layout:
    """Resolve new queries against the genes and types of a trained model."""
    return _with_queries(mdata, trained, queries, options, usual=trained.usual_assay)
