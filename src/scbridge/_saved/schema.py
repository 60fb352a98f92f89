"""Format 3: a model as named arrays and plain values. docs/saved-format.md describes each key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from scbridge._data.genes import GeneMap
from scbridge._data.layout import Layout, Source
from scbridge._moments import Moments
from scbridge._saved.run import Run, Summary
from scbridge._saved.stepped import SteppedModule, steps_of_format_2
from scbridge._tensors import Weights
from scbridge.reference import _schema as reference_schema

_SOURCE = (
    "new_types",
    *("modality", "assay", "layer", "kind", "scale", "labels_key", "batch_key", "holds_peaks"),
    *("peaks", "peak_names", "peak_layer", "structure_key", "structure_width", "droplet_cuts"),
    *("levels", "renames"),
)
_SUMMARY = (
    *("genes", "used", "evidence", "group_markers", "split_types"),
    *("failed", "levels_unrelated", "largest_share"),
)
_MOMENTS = ("sizes", "means", "variances")
_RUN = (
    *("hyperparameters", "key", "provenance", "thresholds", "chosen_thresholds"),
    *("history", "record"),
)


def _pick(owner: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names}


def _read(plain: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: plain[name] for name in names}


def _source_to_plain(source: Source, layout: Layout) -> dict[str, Any]:
    links = source.gene_map
    features = {"name_column": links.column, "features": links.features, "genes": links.genes}
    paired: Any = source.paired
    if paired is not None:  # the reference is only named
        paired = (
            paired.modality if layout.is_reference(paired) else _source_to_plain(paired, layout)
        )
    return _pick(source, _SOURCE) | features | {"paired": paired}


def _source_from_plain(plain: Mapping[str, Any], references: Sequence[Source] = ()) -> Source:
    links = GeneMap(plain["name_column"], plain["features"], plain["genes"])
    if (paired := plain.get("paired")) is not None:
        named = {source.modality: source for source in references}
        paired = named[paired] if isinstance(paired, str) else _source_from_plain(paired)
    return Source(gene_map=links, paired=paired, **_read(plain, _SOURCE))


def to_plain(run: Run) -> dict[str, Any]:
    """Give the content of a model's file. Three of its keys are those that scvi-tools reads."""
    if isinstance(run.module, SteppedModule):
        (steps, state), batches = run.module.to_plain(), {}
    else:
        weights = Weights.of(run.module)
        steps, state, batches = None, weights.arrays, weights.batches
    layout = run.layout
    header, arrays = reference_schema.to_plain(layout, run.profiles)
    queries = [
        {
            "source": _source_to_plain(source, layout),
            "summary": _pick(summary, _SUMMARY) | _pick(summary.types, _MOMENTS),
        }
        for source, summary in zip(layout.queries, run.summaries, strict=True)
    ]
    return {
        "format_version": reference_schema.FORMAT_VERSION,
        "model": run.model,
        "reference": {
            "header": header,
            "arrays": arrays,
            "sources": [_source_to_plain(source, layout) for source in layout.references],
        },
        "queries": queries,
        "batches": batches,
        "steps": steps,
        **_pick(run, _RUN),
        "attr_dict": {"registry_": run.registry, "init_params_": run.parameters},
        "var_names": header["genes"],
        "model_state_dict": state,
    }


def from_plain(content: Mapping[str, Any]) -> Run:
    """Undo `to_plain`. Format 2 differs only in where it keeps its steps."""
    reference, queries = content["reference"], content["queries"]
    layout, profiles = reference_schema.from_plain(reference["header"], reference["arrays"])
    sources = [_source_from_plain(source) for source in reference["sources"]]
    steps = steps_of_format_2(content) if content["format_version"] == 2 else content["steps"]
    state = content["model_state_dict"]
    return Run(
        model=content["model"],
        layout=replace(
            layout,
            reference=Source.of_parts(sources),
            queries=[_source_from_plain(query["source"], sources) for query in queries],
        ),
        profiles=profiles,
        module=SteppedModule.from_plain(steps, state, profiles)
        if steps
        else Weights(state, content["batches"]),
        summaries=[
            Summary(types=Moments(**_read(plain, _MOMENTS)), **_read(plain, _SUMMARY))
            for plain in ({"evidence": None} | query["summary"] for query in queries)
        ],
        registry=content["attr_dict"]["registry_"],
        parameters=content["attr_dict"]["init_params_"],
        **_read(content, _RUN),
    )
