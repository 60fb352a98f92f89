"""The options that the commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


class ModelName(StrEnum):
    """The models."""

    scbridge = "scbridge"
    gcnsc = "gcnsc"


class RecipeName(StrEnum):
    """The recipes of each model."""

    default = "default"
    paper = "paper"


def _option(panel: str, text: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel=panel, **more)


def _flag(panel: str, name: str, text: str) -> Any:
    return Option(name, help=text, rich_help_panel=panel)


_OUTPUT, _REFERENCE, _QUERY, _ATAC = "Output", "Reference", "Queries", "ATAC queries"
_ANY, _TRAINING = "Any input", "Training"
Many = list[str] | None

Queries = Annotated[
    list[Path],
    Argument(
        metavar="QUERY",
        help="The cells to label: .h5ad, .h5mu, .rds, zarr, 10x .h5, fragments, or Cell "
        "Ranger folders. Several folders are one study, with the sample as batch.",
    ),
]

Out = Annotated[Path, _option(_OUTPUT, "The folder for the results.", "DIR")]
Overwrite = Annotated[bool, _flag(_OUTPUT, "--overwrite", "Replace earlier results.")]
Compare = Annotated[
    str | None, _option(_OUTPUT, "Clusters or labels to plot the calls against.", "COLUMN")
]
Markers = Annotated[
    Path | None, _option(_OUTPUT, "Your genes to show by type: a list or a table.", "FILE")
]
ConditionKey = Annotated[
    str | None, _option(_OUTPUT, "Two conditions, whose composition the report tests.", "COLUMN")
]
SampleKey = Annotated[
    str | None, _option(_OUTPUT, "The replicates of that test; by default the batches.", "COLUMN")
]
Result = Annotated[
    Path, Argument(metavar="RESULT", help="An .h5mu with results, or the --out of a run.")
]
Key = Annotated[str | None, Option(metavar="PREFIX", help="Which results, if there are several.")]

Labels = Annotated[
    Path | None, _option(_REFERENCE, "A CSV or TSV of barcodes and labels.", "FILE")
]
LabelsKey = Annotated[
    Many,
    _option(_REFERENCE, "The labels; by default cell_type. Repeat from coarse to fine.", "COLUMN"),
]
ReferenceModality = Annotated[
    Many,
    _option(_REFERENCE, "The labelled one, if a file has several. Repeat for more.", "MODALITY"),
]
AddReference = Annotated[
    list[Path] | None, _option(_REFERENCE, "A further labelled study. Repeat for more.", "FILE")
]
RenameLabels = Annotated[
    Many, _option(_REFERENCE, "A table of old and new names, or OLD=NEW for each.", "FILE")
]
Unlabeled = Annotated[
    Many, _option(_REFERENCE, "A label that means no label. Repeat for several.", "LABEL")
]

QueryModality = Annotated[
    Many, _option(_QUERY, "What to label, if a file has several. Repeat for more.", "MODALITY")
]
Separate = Annotated[bool, _flag(_QUERY, "--separate", "Make each folder a query of its own.")]
Orthologs = Annotated[Many, _option(_QUERY, "Gene pairs, for another species.", "FILE")]
QueryLabels = Annotated[Many, _option(_QUERY, "Known labels of some cells, by barcode.", "FILE")]
QueryLabelsKey = Annotated[
    Many, _option(_QUERY, "The known labels, in the query or in that file.", "COLUMN")
]
StructureKey = Annotated[
    Many, _option(_QUERY, "An embedding in obsm to use in place of peaks.", "KEY")
]

Annotation = Annotated[
    Many, _option(_ATAC, "Genes as GTF, GFF3, BED or a table, for peaks or fragments.", "FILE")
]
Peaks = Annotated[
    Many,
    _option(_ATAC, "The peak matrix of gene activities, or peaks to count fragments on.", "FILE"),
]
NoPeaks = Annotated[bool, _flag(_ATAC, "--no-peaks", "Use gene activity alone.")]
Paired = Annotated[
    Many,
    _option(_ATAC, "The RNA of the same nuclei: a file, or a modality of the query's.", "FILE"),
]
Unpaired = Annotated[bool, _flag(_ATAC, "--unpaired", "Leave out the RNA of Cell Ranger ARC.")]
Barcodes = Annotated[Many, _option(_ATAC, "The cells of a fragment file.", "FILE")]
MinFragments = Annotated[
    int | None,
    _option(_ATAC, "Otherwise, a cell has this many fragments; by default 1000.", "N", min=1),
]

Assay = Annotated[
    Many, _option(_ANY, "rna, atac or protein; by default told from names.", "ASSAY")
]
BatchKey = Annotated[Many, _option(_ANY, "Samples or donors.", "COLUMN")]
Layer = Annotated[Many, _option(_ANY, "A layer, X or raw; by default the counts.", "LAYER")]
InputScale = Annotated[
    Many, _option(_ANY, "counts or normalized; by default told from the values.", "SCALE")
]
Backed = Annotated[
    bool,
    _flag(_ANY, "--backed", "Leave .h5ad and .h5mu counts on disk, and out of result.h5mu."),
]

Model = Annotated[ModelName, _option(_TRAINING, "The model.", case_sensitive=False)]
ModelForReference = Annotated[
    ModelName | None,
    _option(
        _TRAINING, "The model to train on a reference; scbridge by default.", case_sensitive=False
    ),
]
Recipe = Annotated[RecipeName, _option(_TRAINING, "Ours, or the method as published.")]
NovelTypes = Annotated[
    bool, _flag(_TRAINING, "--novel-types", "Look for novel types in scBridge's paper recipe too.")
]
MaxRounds = Annotated[int | None, _option(_TRAINING, "The most rounds of scBridge.", "N", min=1)]
MaxCells = Annotated[
    int | None,
    _option(_TRAINING, "The most cells of each input to fit to. All are labelled.", "N", min=100),
]
Seed = Annotated[int, _option(_TRAINING, "Fixes the result.", "N", min=0, max=2**31 - 1)]
Cpu = Annotated[bool, _flag(_TRAINING, "--cpu", "Train on the CPU even if there is a GPU.")]
