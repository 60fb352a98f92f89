"""Reading the reference and its labels."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge import io
from scbridge._checks import InputError, show
from scbridge._data.assays import require_assay
from scbridge._data.columns import unlabelled_names
from scbridge._data.genes import Genes
from scbridge._data.labels import find_labels
from scbridge._data.planning import gene_bodies
from scbridge._data.roles import find_references
from scbridge._formats.bundle import bundle
from scbridge._matrices.matrix import Matrix, find_matrix
from scbridge.cli._options import Settings
from scbridge.cli._steps.inputs import Input, holds_fragments, renames
from scbridge.cli._steps.parts import Part, assay_of, layer_of, take
from scbridge.pp._gene_windows import gene_windows


@dataclass
class Reference:
    """The reference's file, and the modality of it that has the labels."""

    source: Input
    data: AnnData | MuData
    modality: str | None
    adata: AnnData

    @property
    def name(self) -> str:
        """Its name in the results."""
        return f"{self.source.name}_{self.modality}" if self.modality else self.source.name

    def assay(self, usual: str = "rna") -> str | None:
        """Give its assay, if that is known. One `--assay atac` describes only the queries."""
        shared = self.source.shared.get("assay")
        stated = self.source.own.get("assay") or (None if shared == "atac" else shared)
        # "for_atac" in the name of a reference says nothing of what it holds.
        name = self.name.lower().replace("atac", "")
        return stated or assay_of(self.source, self.adata, self.modality, name, usual=usual)

    def part(self, queries: list[Part]) -> Part:
        """Describe it. Without a sign of its own assay, it is protein if all queries are."""
        usual = "protein" if {query.assay for query in queries} == {"protein"} else "rna"
        assay = require_assay(self.assay(usual), self.name)
        return Part(self.name, self.source, self.adata, assay)

    @cached_property
    def _matrix(self) -> Matrix:
        return find_matrix(self.adata, self.name, "rna", layer_of(self.source, self.adata))

    def gene_bodies(self) -> pd.DataFrame | None:
        """Give the gene coordinates in its `var`, if any."""
        return gene_bodies(self._matrix)

    def check_annotation(self, annotation: Any, query: str, orthologs: str | None) -> None:
        """Refuse an annotation that lacks its genes, before fragments are counted on them."""
        genes, _ = Genes.of_reference(self._matrix.var, self.name)
        genes.match(gene_windows(annotation).var, query, orthologs)


def _add_labels(adata: AnnData, path: Path, levels: list[str], batch_key: str | None) -> None:
    table = io.read_labels(path, adata.obs_names, keys=levels)
    if batch_key and batch_key not in adata.obs:
        every = io.read_labels(path, adata.obs_names)
        table = pd.concat([table, every.filter([batch_key])], axis=1)
    for key, column in table.items():
        adata.obs[key] = column.array


def _read_file(source: Input, settings: Settings) -> list[Reference]:
    (path,), keys = source.paths, [*settings.levels(source.name), source.option("batch_key")]
    if holds_fragments(path):
        raise InputError(
            f"{path} holds fragments, so it cannot be the reference. Give the labelled matrix "
            "first, then the queries."
        )
    data = io.read(path, backed=settings.backed)
    if not isinstance(data, MuData):
        return [Reference(source, data, None, data)]
    wanted = list(settings.reference or ())
    names = find_references(data, [name for name in wanted if name in data.mod] or wanted)
    return [Reference(source, data, name, take(data, name, keys)) for name in names]


def read_references(sources: list[Input], settings: Settings) -> list[Reference]:
    """Read the references, give the first those of `--labels`, and check that they have types."""
    found = [reference for source in sources for reference in _read_file(source, settings)]
    if not found:
        return []
    first, modalities = found[0], [reference.modality for reference in found]
    if settings.reference and not any(modalities):
        raise InputError(
            f"--reference chooses a modality, but {first.source} has only one. Leave it out."
        )
    if lacking := [name for name in settings.reference or () if name not in modalities]:
        raise InputError(f"--reference names {show(lacking)}, which no reference file has.")
    if settings.labels:
        levels, batch_key = settings.levels(first.source.name), first.source.option("batch_key")
        _add_labels(first.adata, settings.labels, levels, batch_key)
    for reference in found:
        if reference.adata.obs.columns.empty:
            raise InputError(
                f"{reference.source} has no cell labels. Give the labelled data first, or pass "
                "--labels with a CSV or TSV of the first reference's barcodes and labels."
            )
    alone = bundle({reference.name: AnnData(obs=reference.adata.obs) for reference in found})
    levels_of = {reference.name: settings.levels(reference.source.name) for reference in found}
    unlabelled = unlabelled_names(list(settings.unlabeled_category or ()))
    find_labels(alone, list(levels_of), levels_of, renames(settings), unlabelled)
    return found
