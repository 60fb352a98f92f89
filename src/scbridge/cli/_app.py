"""The commands and their arguments."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from scbridge import __version__
from scbridge.cli._console import with_settings, workflow
from scbridge.cli._options import ANY, ATAC, OUTPUT, QUERIES, REFERENCE, TRAINING, Settings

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
_SHOWN = ("compare", "condition_key", "sample_key")
Queries = Annotated[
    list[Path],
    Argument(
        metavar="QUERY",
        help="The cells to label: .h5ad, .h5mu, .rds, zarr, 10x .h5, fragments, or Cell "
        "Ranger folders. Several folders are one study, with the sample as batch.",
    ),
]
Result = Annotated[
    Path, Argument(metavar="RESULT", help="An .h5mu with results, or the --out of a run.")
]
Key = Annotated[str | None, Option(metavar="PREFIX", help="Which results, if there are several.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"scbridge {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Transfer cell types from annotated scRNA-seq to scATAC-seq, protein or another species."""


@app.command(epilog=_NAMED)
@with_settings(OUTPUT, REFERENCE, QUERIES, ATAC, ANY, TRAINING)
def run(
    work: Any,
    settings: Settings,
    labelled: Annotated[Path, Argument(metavar="REFERENCE", help=_REFERENCES)],
    queries: Queries,
) -> None:
    """Label queries from a reference: writes report.html, the labels, result.h5mu and model/."""
    work.run(labelled, queries, settings)


@app.command("reference")
@with_settings("out", "overwrite", REFERENCE, ANY, "max_cells", "seed")
def fit_reference(
    work: Any,
    settings: Settings,
    labelled: Annotated[Path, Argument(metavar="INPUT", help=_REFERENCES)],
) -> None:
    """Fit a reference once, to share and to use with `scbridge predict`: writes reference.npz."""
    work.fit_reference(labelled, settings)


@app.command(epilog=_NAMED)
@with_settings(OUTPUT, QUERIES, ATAC, ANY, "model", "max_cells", "seed", "cpu")
def predict(
    work: Any,
    settings: Settings,
    saved: Annotated[
        Path, Argument(metavar="MODEL", help="A saved reference or model, or the --out of a run.")
    ],
    queries: Queries,
) -> None:
    """Label new samples with a saved reference or model, without the reference's counts."""
    work.predict(saved, queries, settings)


@app.command()
@with_settings("overwrite", "markers", *_SHOWN)
def report(
    work: Any,
    settings: Settings,
    result: Result,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="By default report.html beside RESULT.")
    ] = None,
    key: Key = None,
) -> None:
    """Write the report of results that exist."""
    shown = {name: getattr(settings, name) for name in _SHOWN}
    work.report(result, out, settings.markers, settings.overwrite, key=key, **shown)


@app.command()
def rename(
    result: Result,
    names: Annotated[
        Path | None,
        Argument(metavar="NAMES", help="An edited groups.csv, or groups beside their names."),
    ] = None,
    groupby: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Your own clusters, or scbridge_label for whole types."),
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Go back to the model's labels.")] = False,
    query: Annotated[
        str | None, Option(metavar="NAME", help="Which query, if there are several.")
    ] = None,
    key: Key = None,
) -> None:
    """Give groups or types your own names, in the results, the tables and the report."""
    with workflow() as work:
        work.rename(result, names, undo=undo, groupby=groupby, query=query, key=key)


@app.command()
@with_settings("overwrite", "model", "seed")
def demo(
    work: Any,
    settings: Settings,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")] = Path(
        "scbridge-demo"
    ),
) -> None:
    """Label simulated ATAC cells, score them against the truth and plot them. Needs no network."""
    typer.echo(work.demo(replace(settings, out=out.expanduser())))


def main() -> None:
    """Run the command line."""
    app(prog_name="scbridge")
