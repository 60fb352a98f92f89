"""The commands and their arguments."""

from pathlib import Path
from typing import Annotated

import typer

from scbridge import __version__
from scbridge.cli import _options as o
from scbridge.cli._console import settings, workflow

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_REFERENCES = (
    "Labelled cells (.h5ad, .h5mu, .rds, zarr or a 10x matrix), a table of markers or of mean "
    "profiles, or an atlas such as mouse/lung."
)
_NAMED = (
    "To give an option for one input only, put that input's name first: --batch-key atac=donor. "
    "The name is the file's, without its extension."
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"scbridge {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Transfer cell types from annotated scRNA-seq to scATAC-seq, protein or another species."""


@app.command(epilog=_NAMED)
def run(
    labelled: Annotated[
        Path,
        typer.Argument(metavar="REFERENCE", help=_REFERENCES),
    ],
    queries: o.Queries,
    out: o.Out,
    overwrite: o.Overwrite = False,
    compare: o.Compare = None,
    markers: o.Markers = None,
    condition_key: o.ConditionKey = None,
    sample_key: o.SampleKey = None,
    labels: o.Labels = None,
    labels_key: o.LabelsKey = None,
    unlabeled_category: o.Unlabeled = None,
    reference: o.ReferenceModality = None,
    add_reference: o.AddReference = None,
    rename_labels: o.RenameLabels = None,
    query: o.QueryModality = None,
    separate: o.Separate = False,
    orthologs: o.Orthologs = None,
    query_labels: o.QueryLabels = None,
    query_labels_key: o.QueryLabelsKey = None,
    structure_key: o.StructureKey = None,
    annotation: o.Annotation = None,
    peaks: o.Peaks = None,
    no_peaks: o.NoPeaks = False,
    paired: o.Paired = None,
    unpaired: o.Unpaired = False,
    barcodes: o.Barcodes = None,
    min_fragments: o.MinFragments = None,
    assay: o.Assay = None,
    batch_key: o.BatchKey = None,
    layer: o.Layer = None,
    input_scale: o.InputScale = None,
    backed: o.Backed = False,
    model: o.Model = o.ModelName.scbridge,
    recipe: o.Recipe = o.RecipeName.default,
    novel_types: o.NovelTypes = False,
    max_rounds: o.MaxRounds = None,
    max_cells: o.MaxCells = None,
    seed: o.Seed = 0,
    cpu: o.Cpu = False,
) -> None:
    """Label queries from a reference: writes report.html, the labels, result.h5mu and model/."""
    with workflow() as work:
        work.run(labelled, queries, settings(work, locals()))


@app.command("reference")
def fit_reference(
    labelled: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help=_REFERENCES),
    ],
    out: o.Out,
    overwrite: o.Overwrite = False,
    labels: o.Labels = None,
    labels_key: o.LabelsKey = None,
    unlabeled_category: o.Unlabeled = None,
    reference: o.ReferenceModality = None,
    add_reference: o.AddReference = None,
    rename_labels: o.RenameLabels = None,
    assay: o.Assay = None,
    batch_key: o.BatchKey = None,
    layer: o.Layer = None,
    input_scale: o.InputScale = None,
    backed: o.Backed = False,
    max_cells: o.MaxCells = None,
    seed: o.Seed = 0,
) -> None:
    """Fit a reference once, to share and to use with `scbridge predict`: writes reference.npz."""
    with workflow() as work:
        work.fit_reference(labelled, settings(work, locals()))


@app.command(epilog=_NAMED)
def predict(
    saved: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A saved reference or model, or the --out of a run."),
    ],
    queries: o.Queries,
    out: o.Out,
    overwrite: o.Overwrite = False,
    compare: o.Compare = None,
    markers: o.Markers = None,
    condition_key: o.ConditionKey = None,
    sample_key: o.SampleKey = None,
    query: o.QueryModality = None,
    separate: o.Separate = False,
    orthologs: o.Orthologs = None,
    query_labels: o.QueryLabels = None,
    query_labels_key: o.QueryLabelsKey = None,
    structure_key: o.StructureKey = None,
    annotation: o.Annotation = None,
    peaks: o.Peaks = None,
    no_peaks: o.NoPeaks = False,
    paired: o.Paired = None,
    unpaired: o.Unpaired = False,
    barcodes: o.Barcodes = None,
    min_fragments: o.MinFragments = None,
    assay: o.Assay = None,
    batch_key: o.BatchKey = None,
    layer: o.Layer = None,
    input_scale: o.InputScale = None,
    backed: o.Backed = False,
    model: o.ModelForReference = None,
    max_cells: o.MaxCells = None,
    seed: o.Seed = 0,
    cpu: o.Cpu = False,
) -> None:
    """Label new samples with a saved reference or model, without the reference's counts."""
    with workflow() as work:
        work.predict(saved, queries, settings(work, locals()))


@app.command()
def report(
    result: o.Result,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default report.html beside RESULT.")
    ] = None,
    key: o.Key = None,
    overwrite: o.Overwrite = False,
    compare: o.Compare = None,
    markers: o.Markers = None,
    condition_key: o.ConditionKey = None,
    sample_key: o.SampleKey = None,
) -> None:
    """Write the report of results that exist."""
    with workflow() as work:
        shown = {"compare": compare, "condition_key": condition_key, "sample_key": sample_key}
        work.report(result, out, markers, overwrite, key=key, **shown)


@app.command()
def rename(
    result: o.Result,
    names: Annotated[
        Path | None,
        typer.Argument(
            metavar="NAMES", help="An edited groups.csv, or groups beside their names."
        ),
    ] = None,
    groupby: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Your own clusters, or scbridge_label for whole types."
        ),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the model's labels.")] = False,
    query: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which query, if there are several.")
    ] = None,
    key: o.Key = None,
) -> None:
    """Give groups or types your own names, in the results, the tables and the report."""
    with workflow() as work:
        work.rename(result, names, undo=undo, groupby=groupby, query=query, key=key)


@app.command()
def demo(
    out: o.Out = Path("scbridge-demo"),
    overwrite: o.Overwrite = False,
    model: o.Model = o.ModelName.scbridge,
    seed: o.Seed = 0,
) -> None:
    """Label simulated ATAC cells, score them against the truth and plot them. Needs no network."""
    with workflow() as work:
        typer.echo(work.demo(settings(work, locals())))


def main() -> None:
    """Run the command line."""
    app(prog_name="scbridge")
