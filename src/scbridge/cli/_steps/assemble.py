"""From the inputs to one MuData, and the keywords that set a model up on it."""

from typing import Any

from anndata import AnnData
from mudata import MuData

from scbridge import io
from scbridge._checks import InputError, show
from scbridge._data.assays import holds_peaks
from scbridge._data.layout import Layout
from scbridge._data.options import NAMES, filled_columns
from scbridge._formats.bundle import bundle
from scbridge._formats.samples import unused_name
from scbridge.cli._options import Settings
from scbridge.cli._steps.inputs import Input, renames
from scbridge.cli._steps.parts import Part, layer_of
from scbridge.cli._steps.queries import QueryReader
from scbridge.cli._steps.reference import read_references

GIVEN_LABEL = "given_label"


def _typed(option: str, parts: list[Part]) -> dict[str, str]:
    return {part.name: value for part in parts if (value := part.source.option(option))}


def _found(option: str, parts: list[Part]) -> dict[str, str]:
    """Apply a name for all inputs to those that hold it, which at least one must."""
    typed, held = _typed(option, parts), NAMES[option]
    found = {p.name: typed[p.name] for p in parts if typed.get(p.name) in held(p.adata)}
    for part in reversed(parts):
        missing = part.name in typed and part.name not in found
        if missing and (option in part.source.own or typed[part.name] not in found.values()):
            raise InputError(
                f"`{option}` is {typed[part.name]!r}, which {part.source} lacks. It has "
                f"{show(held(part.adata), 12)}."
            )
    return found


def _keywords(parts: list[Part], queries: list[Part]) -> dict[str, Any]:
    # The folders of a study and the libraries of `cellranger aggr` are samples.
    samples = {
        part.name: "sample"
        for part in parts
        if part.source.is_from_cell_ranger and len(set(part.adata.obs.get("sample", ()))) > 1
    }
    without_file = [part for part in queries if not part.source.option("query_labels")]
    return {
        "query": [part.name for part in queries],
        "assay": {part.name: part.assay for part in parts},
        "batch_key": samples | _found("batch_key", parts),
        "layer": _found("layer", parts),
        "input_scale": _typed("input_scale", parts),
        "structure_key": _found("structure_key", queries),
        "query_labels_key": dict.fromkeys(_typed("query_labels", queries), GIVEN_LABEL)
        | _found("query_labels_key", without_file),
        "annotation": _typed("annotation", queries),
        "orthologs": _typed("orthologs", queries),
    }


def _check_names(reference: list[Part], queries: list[Part], settings: Settings) -> None:
    """Refuse an option that names something which is not there."""
    for wanted in settings.query or ():
        if not any(part.name == f"{part.source.name}_{wanted}" for part in queries):
            raise InputError(f"--query names the modality {wanted!r}, which no query file has.")
    columns = dict.fromkeys(name for part in queries for name in filled_columns(part.adata))
    if settings.compare not in (None, *columns):
        raise InputError(
            f"--compare is {settings.compare!r}, which no query has. "
            f"They have {show(columns, 12)}."
        )
    _keywords(reference + queries, queries)


def _of_references(parts: list[Part], settings: Settings) -> dict[str, Any]:
    """Give the keywords that say which modalities are labelled, and how."""
    levels = {part.name: settings.levels(part.source.name) for part in parts}
    return {
        "reference": list(levels) if len(parts) > 1 else parts[0].name,
        "labels_key": levels if len(parts) > 1 else levels[parts[0].name],
        "rename_labels": renames(settings),
        "unlabeled_category": list(settings.unlabeled_category or ()),
    }


def _add_rna(query: Part, modalities: dict[str, AnnData], keywords: dict[str, Any]) -> None:
    """Add the RNA of a query's nuclei, with the query's batches and layer where it has them."""
    rna = query.rna
    assert rna is not None
    name = next((name for name, adata in modalities.items() if adata is rna), None)
    if name is None:
        name = unused_name(f"{query.source.name}_rna", list(modalities))
        modalities[name], batch_key = rna, keywords["batch_key"].get(query.name)
        found = {"assay": "rna", "layer": layer_of(query.source, rna)}
        found["batch_key"] = batch_key if batch_key in filled_columns(rna) else None
        for keyword, value in found.items():
            keywords[keyword] |= {name: value} if value else {}
    keywords.setdefault("paired", {})[query.name] = name


def assemble_reference(sources: list[Input], settings: Settings) -> tuple[MuData, dict[str, Any]]:
    """Read references by themselves, and give the keywords of `Reference.fit`."""
    parts = [reference.part([]) for reference in read_references(sources, settings)]
    for part in parts:  # with no query, --assay atac is for them
        part.assay = part.source.option("assay") or part.assay
    found = {name: values for name, values in _keywords(parts, []).items() if values}
    return bundle({p.name: p.adata for p in parts}), found | _of_references(parts, settings)


def assemble(
    sources: list[Input], inputs: list[Input], settings: Settings, saved: Layout | None = None
) -> tuple[MuData, dict[str, Any]]:
    """Read the references, unless a `saved` one stands in for them, and the queries."""
    references = read_references(sources, settings)
    if saved is None:
        usual = "protein" if references[0].assay() == "protein" else "rna"
        of_peaks = holds_peaks(references[0].adata, references[0].modality or "")
    else:
        usual, of_peaks = saved.usual_assay, saved.genes.n_peaks > 0
    pending = [QueryReader(item, settings, references, usual, of_peaks).open() for item in inputs]
    preview = [part for item in pending for part in item.preview]
    _check_names([reference.part(preview) for reference in references], preview, settings)
    queries = [part for item in pending for part in item.finish()]
    parts = [reference.part(queries) for reference in references] + queries
    for part in queries:
        if path := part.source.option("query_labels"):
            key = part.source.option("query_labels_key") or settings.levels()[-1]
            labels = io.read_labels(path, part.adata.obs_names, keys=key)
            part.adata.obs[GIVEN_LABEL] = labels[key].array

    modalities: dict[str, AnnData] = {}
    peaks: dict[str, str | bool] = {}
    for part in parts:
        part.name = unused_name(part.name, list(modalities))
        modalities[part.name] = part.adata
    for part in queries:
        own = holds_peaks(part.adata, assay=part.assay) and not settings.no_peaks
        peaks[part.name] = part.name if own else False
        if part.peaks is not None:
            peaks[part.name] = name = unused_name(f"{part.name}_peaks", list(modalities))
            modalities[name] = part.peaks
    keywords = _keywords(parts, queries) | {"peaks": peaks}
    for part in queries:
        if part.rna is not None:
            _add_rna(part, modalities, keywords)
    keywords = {name: value for name, value in keywords.items() if value}
    if references:
        keywords |= _of_references(parts[: len(references)], settings)
    return bundle(modalities), keywords
