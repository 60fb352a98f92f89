"""The options that the commands share, each described once."""

# ruff: noqa: RUF009  (the calls give fields)
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from typer import Option

import scbridge

OUTPUT, REFERENCE, QUERIES, ATAC = "Output", "Reference", "Queries", "ATAC queries"
ANY, TRAINING = "Any input", "Training"
#: Options that are typed as ``VALUE`` for all inputs, or as ``NAME=VALUE`` for one.
PER_INPUT = (
    *("annotation", "barcodes", "orthologs", "peaks", "query_labels", "query_labels_key"),
    *("assay", "batch_key", "input_scale", "layer", "structure_key", "paired"),
)
Many = list[str] | None


class ModelName(StrEnum):
    """The models."""

    scbridge = "scbridge"
    gcnsc = "gcnsc"


class RecipeName(StrEnum):
    """The recipes of each model."""

    default = "default"
    paper = "paper"


def _option(panel: str, metavar: str | None, text: str, default: Any = None, **more: Any) -> Any:
    option = Option(default, help=text, metavar=metavar, rich_help_panel=panel, **more)
    return field(default=default, metadata={"option": option})


def _flag(panel: str, name: str, text: str) -> Any:
    option = Option(False, name, help=text, rich_help_panel=panel)
    return field(default=False, metadata={"option": option})


@dataclass
class Settings:
    """The options as they were typed."""

    out: Path = _option(OUTPUT, "DIR", "The folder for the results.", ...)
    overwrite: bool = _flag(OUTPUT, "--overwrite", "Replace earlier results.")
    compare: str | None = _option(
        OUTPUT, "COLUMN", "Clusters or labels to plot the calls against."
    )
    markers: Path | None = _option(
        OUTPUT, "FILE", "Your genes to show by type: a list or a table."
    )
    condition_key: str | None = _option(
        OUTPUT, "COLUMN", "Two conditions, whose composition the report tests."
    )
    sample_key: str | None = _option(
        OUTPUT, "COLUMN", "The replicates of that test; by default the batches."
    )

    labels: Path | None = _option(REFERENCE, "FILE", "A CSV or TSV of barcodes and labels.")
    labels_key: Many = _option(
        REFERENCE, "COLUMN", "The labels; by default cell_type. Repeat from coarse to fine."
    )
    unlabeled_category: Many = _option(
        REFERENCE, "LABEL", "A label that means no label. Repeat for several."
    )
    reference: Many = _option(
        REFERENCE, "MODALITY", "The labelled one, if a file has several. Repeat for more."
    )
    add_reference: list[Path] | None = _option(
        REFERENCE, "FILE", "A further labelled study. Repeat for more."
    )
    rename_labels: Many = _option(
        REFERENCE, "FILE", "A table of old and new names, or OLD=NEW for each."
    )

    query: Many = _option(
        QUERIES, "MODALITY", "What to label, if a file has several. Repeat for more."
    )
    separate: bool = _flag(QUERIES, "--separate", "Make each folder a query of its own.")
    orthologs: Many = _option(QUERIES, "FILE", "Gene pairs, for another species.")
    query_labels: Many = _option(QUERIES, "FILE", "Known labels of some cells, by barcode.")
    query_labels_key: Many = _option(
        QUERIES, "COLUMN", "The known labels, in the query or in that file."
    )
    structure_key: Many = _option(QUERIES, "KEY", "An embedding in obsm to use in place of peaks.")

    annotation: Many = _option(
        ATAC, "FILE", "Genes as GTF, GFF3, BED or a table, for peaks or fragments."
    )
    peaks: Many = _option(
        ATAC, "FILE", "The peak matrix of gene activities, or peaks to count fragments on."
    )
    no_peaks: bool = _flag(ATAC, "--no-peaks", "Use gene activity alone.")
    paired: Many = _option(
        ATAC, "FILE", "The RNA of the same nuclei: a file, or a modality of the query's."
    )
    unpaired: bool = _flag(ATAC, "--unpaired", "Leave out the RNA of Cell Ranger ARC.")
    barcodes: Many = _option(ATAC, "FILE", "The cells of a fragment file.")
    min_fragments: int | None = _option(
        ATAC, "N", "Otherwise, a cell has this many fragments; by default 1000.", min=1
    )

    assay: Many = _option(ANY, "ASSAY", "rna, atac or protein; by default told from the data.")
    batch_key: Many = _option(ANY, "COLUMN", "Samples or donors.")
    layer: Many = _option(ANY, "LAYER", "A layer, X or raw; by default the counts.")
    input_scale: Many = _option(
        ANY, "SCALE", "counts or normalized; by default told from the values."
    )
    backed: bool = _flag(
        ANY, "--backed", "Leave .h5ad and .h5mu counts on disk, and out of result.h5mu."
    )

    model: ModelName | None = _option(
        TRAINING, None, "By default scbridge, or a saved model's own.", case_sensitive=False
    )
    recipe: RecipeName = _option(
        TRAINING, None, "Ours, or the method as published.", RecipeName.default
    )
    novel_types: bool = _flag(
        TRAINING, "--novel-types", "Look for novel types in scBridge's paper recipe too."
    )
    max_rounds: int | None = _option(TRAINING, "N", "The most rounds of scBridge.", min=1)
    max_cells: int | None = _option(
        TRAINING, "N", "The most cells of each input to fit to. All are labelled.", min=100
    )
    seed: int = _option(TRAINING, "N", "Fixes the result.", 0, min=0, max=2**31 - 1)
    cpu: bool = _flag(TRAINING, "--cpu", "Train on the CPU even if there is a GPU.")

    @property
    def model_class(self) -> Any:
        """The model to train, unless a saved one decides that."""
        return getattr(scbridge, (self.model or "scbridge").upper())

    def levels(self, name: str = "") -> list[str]:
        """Give the label columns, from coarse to fine, typed for one reference or else for all."""
        typed, prefix = self.labels_key or (), f"{name}="
        own = [key.removeprefix(prefix) for key in typed if key.startswith(prefix)]
        return own or [key for key in typed if "=" not in key] or ["cell_type"]
