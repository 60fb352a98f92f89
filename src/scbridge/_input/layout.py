"""What `setup_mudata` decides: the role of each modality, and how to read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._input import roles
from scbridge._input.columns import Classes, find_classes, look_up, unlabelled_names
from scbridge._input.genes import GeneMap, Genes, feature_names
from scbridge._input.matrix import SCALES, Matrix, find_matrix
from scbridge.io import annotation_from_var
from scbridge.pp._gene_activity import peak_gene_matrix
from scbridge.pp._intervals import are_intervals
from scbridge.pp._peak_checks import check_not_outer_join

_OUTER_JOIN_CELLS = 2_000


@dataclass
class Source:
    """How to read one modality. It refers to no data, so it is saved with the model."""

    modality: str
    assay: str
    layer: str | None
    #: The user's `input_scale`, if any, and the scale that was found or stated.
    input_scale: str | None
    scale: str
    gene_map: GeneMap
    labels_key: str | None
    batch_key: str | None
    #: Whether the features are peaks, which `gene_map` sums into gene activities.
    holds_peaks: bool = False
    #: The modality with this query's peaks, and their names.
    peaks: str | None = None
    peak_names: list[str] | None = None
    structure_key: str | None = None


@dataclass
class Layout:
    """The reference, the queries, and the genes and types that they share."""

    reference: Source
    queries: list[Source]
    genes: Genes
    classes: Classes
    unlabelled: list[str]


@dataclass
class Options:
    """The keywords of `setup_mudata` that take one value or one for each modality."""

    peaks: Any = None
    structure_key: Any = None
    annotation: Any = None
    query_labels_key: Any = None
    assay: Any = None
    layer: Any = None
    input_scale: Any = None
    batch_key: Any = None
    orthologs: Any = None

    def get(self, keyword: str, modality: str) -> Any:
        """Give a keyword's value for one modality."""
        value = getattr(self, keyword)
        return value.get(modality) if isinstance(value, Mapping) else value

    def check(self, mdata: MuData) -> None:
        """Refuse a mapping that names no modality, and a value that is not a choice."""
        for keyword, value in vars(self).items():
            for name in value if isinstance(value, Mapping) else ():
                roles.check_present(mdata, name, keyword)
        for keyword, choices in {"assay": roles.ASSAYS, "input_scale": SCALES}.items():
            for value in {self.get(keyword, name) for name in mdata.mod} - {None, *choices}:
                raise InputError(f"`{keyword}` is {value!r}. Choose from {show(choices)}.")

    def spread(self, keyword: str, having: Mapping[str, bool]) -> None:
        """Apply a single column or layer name only to the modalities that have it, if any do."""
        value = getattr(self, keyword)
        if isinstance(value, str) and any(having.values()):
            setattr(self, keyword, {name: value for name, has in having.items() if has})


def _narrow(options: Options, mdata: MuData, reference: list[str], queries: list[str]) -> None:
    def has_column(name: str, key: Any) -> bool:
        column = look_up(mdata, name, key) if isinstance(key, str) else None
        return column is not None and bool((column != "").any())

    names = reference + queries
    options.spread("batch_key", {n: has_column(n, options.batch_key) for n in names})
    options.spread(
        "query_labels_key", {n: has_column(n, options.query_labels_key) for n in queries}
    )
    options.spread("layer", {n: str(options.layer) in mdata[n].layers for n in names})
    options.spread(
        "structure_key", {n: str(options.structure_key) in mdata[n].obsm for n in queries}
    )


def _open(mdata: MuData, name: str, assay: str, options: Options) -> tuple[Matrix, str]:
    layer, scale = options.get("layer", name), options.get("input_scale", name)
    return find_matrix(mdata[name], name, assay, layer, scale)


def _map_peaks(
    names: pd.Index, name: str, genes: Genes, annotation: Any, orthologs: Any
) -> GeneMap:
    """Map peaks to the model's genes, through the genes of an annotation."""
    if annotation is None:
        raise InputError(
            f"Modality {name!r} holds peaks such as {show(names[:1])}, where genes are needed. "
            "Pass gene coordinates (GTF, GFF3 or BED) as `annotation`, or make gene activities "
            "with `scbridge.pp.gene_activity`."
        )
    links, var = peak_gene_matrix(names, annotation)
    matched = genes.match(var, name, orthologs)
    pairs = (
        links @ matched.matrix(feature_names(var, name, matched.column), len(genes.names))
    ).tocoo()
    table = pd.DataFrame({"peak": names[pairs.row], "gene": pairs.col}).drop_duplicates()
    return GeneMap(None, list(table["peak"]), table["gene"].to_numpy())


def _query(
    mdata: MuData, name: str, genes: Genes, options: Options, *, taken: Sequence[str], bodies: Any
) -> Source:
    peaks = roles.find_peaks(mdata, name, options.get("peaks", name), taken)
    assay = options.get("assay", name) or roles.guess_assay(mdata, name, has_peaks=bool(peaks))
    if assay != "atac" and options.get("peaks", name) is None:
        peaks = None
    matrix, scale = _open(mdata, name, assay, options)
    names, orthologs = feature_names(matrix.var, name), options.get("orthologs", name)
    holds_peaks = are_intervals(names)
    if holds_peaks:
        annotation = options.get("annotation", name)
        annotation = bodies if annotation is None else annotation
        gene_map, peaks = _map_peaks(names, name, genes, annotation, orthologs), name
    else:
        gene_map = genes.match(matrix.var, name, orthologs)
    structure_key, peak_names = options.get("structure_key", name), None
    if structure_key is not None:
        peaks = None
    if peaks is not None:
        peak_matrix = matrix if peaks == name else find_matrix(mdata[peaks], peaks, "atac")[0]
        every = feature_names(peak_matrix.var, peaks)
        check_not_outer_join(peak_matrix.probe(_OUTER_JOIN_CELLS), every, f"Modality {peaks!r}")
        peak_names = list(every.unique())
    return Source(
        name,
        assay,
        options.get("layer", name),
        options.get("input_scale", name),
        scale,
        gene_map,
        labels_key=options.get("query_labels_key", name),
        batch_key=options.get("batch_key", name),
        holds_peaks=holds_peaks,
        peaks=peaks,
        peak_names=peak_names,
        structure_key=structure_key,
    )


def _keep_shared_genes(layout: Layout) -> Layout:
    shared = np.unique(np.concatenate([query.gene_map.genes for query in layout.queries]))

    def renumber(source: Source) -> Source:
        old = source.gene_map
        kept = np.isin(old.genes, shared)
        features = [name for name, wanted in zip(old.features, kept, strict=True) if wanted]
        genes = np.searchsorted(shared, old.genes[kept])
        return replace(source, gene_map=GeneMap(old.column, features, genes))

    return replace(
        layout,
        reference=renumber(layout.reference),
        queries=[renumber(query) for query in layout.queries],
        genes=layout.genes.subset(shared),
    )


def plan_layout(
    mdata: MuData,
    options: Options,
    *,
    labels_key: str | Sequence[str],
    reference: str | None,
    query: str | Sequence[str] | None,
    unlabeled_category: object,
) -> Layout:
    """Resolve the keywords of `setup_mudata` against a MuData."""
    options.check(mdata)
    reference = roles.find_reference(mdata, reference)
    queries = roles.find_queries(mdata, query, reference)
    _narrow(options, mdata, [reference], queries)
    levels = [labels_key] if isinstance(labels_key, str) else list(labels_key)
    unlabelled = unlabelled_names(unlabeled_category)
    classes = find_classes(mdata, reference, levels, unlabelled)

    # A reference without a telling name or feature type is of the same kind as a protein query.
    assays = {options.get("assay", q) or roles.guess_assay(mdata, q) for q in queries}
    usual = "protein" if assays == {"protein"} else "rna"
    assay = options.get("assay", reference) or roles.guess_assay(mdata, reference, usual=usual)
    if isinstance(options.assay, str) and options.assay == "atac":
        assay = roles.guess_assay(mdata, reference)  # one value describes the queries
    matrix, scale = _open(mdata, reference, assay, options)
    if are_intervals(feature_names(matrix.var, reference)):
        raise InputError(
            f"The reference {reference!r} holds peaks, where genes are needed. Make gene "
            "activities with `scbridge.pp.gene_activity`, or set `reference`."
        )
    genes, gene_map = Genes.of_reference(matrix.var, reference)
    layer, batch_key = options.get("layer", reference), options.get("batch_key", reference)
    stated = options.get("input_scale", reference)
    source = Source(reference, assay, layer, stated, scale, gene_map, levels[-1], batch_key)
    needs_bodies = any(roles.holds_peaks(mdata, name) for name in queries)
    bodies = (
        annotation_from_var(matrix.var.set_axis(feature_names(matrix.var, reference)))
        if needs_bodies
        else None
    )
    sources = [
        _query(mdata, q, genes, options, taken=[reference, *queries], bodies=bodies)
        for q in queries
    ]
    return _keep_shared_genes(Layout(source, sources, genes, classes, unlabelled))


def plan_new_queries(
    mdata: MuData, trained: Layout, options: Options, *, query: str | Sequence[str] | None
) -> Layout:
    """Resolve new queries against the genes and types of a trained model."""
    options.check(mdata)
    reference = trained.reference.modality if len(mdata.mod) > 1 else None
    queries = roles.find_queries(mdata, query, reference)
    _narrow(options, mdata, [], queries)
    sources = [
        _query(mdata, q, trained.genes, options, taken=queries, bodies=None) for q in queries
    ]
    return replace(trained, queries=sources)
