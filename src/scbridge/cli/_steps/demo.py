"""`scbridge demo`: the whole job on simulated data, scored against the truth."""

import logging
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
from mudata import MuData

from scbridge import datasets, metrics, pl
from scbridge._keys import UNKNOWN
from scbridge._results import Results
from scbridge.cli._options import Settings
from scbridge.cli._steps.commands import model_options, train
from scbridge.cli._steps.output import REPORT, results_folder, write_outputs
from scbridge.pl._figure import figure_of

logger = logging.getLogger(__name__)

PLOT, TITLE = "umap.png", "Cell type report on simulated data"


def _scores(mdata: MuData) -> str:
    results = Results(mdata)
    truth = mdata["atac"].obs["cell_type"].to_numpy(dtype=object)
    labels = results.cell_types("atac").to_numpy()
    known = mdata["atac"].obs["cell_type"].isin(results.classes).to_numpy()
    return (
        "Against the truth of the simulation:\n"
        f"  {known.sum():,} cells of types in the reference: "
        f"accuracy {metrics.accuracy(truth[known], labels[known]):.1%}, "
        f"macro-F1 {metrics.macro_f1(truth[known], labels[known]):.2f}\n"
        f"  {(~known).sum():,} cells of a type that it lacks: "
        f"{(labels[~known] == UNKNOWN).mean():.1%} labelled {UNKNOWN}"
    )


def _plot(mdata: MuData, folder: Path) -> None:
    figure = figure_of(pl.umap(mdata, show=False))
    figure.savefig(folder / PLOT, dpi=150, bbox_inches="tight")
    plt.close(figure)


def demo(settings: Settings) -> str:
    """Simulate, label and plot. Returns the scores, as text."""
    with results_folder(settings, more=[PLOT]) as out:
        logger.info("Simulating an RNA reference, and an ATAC query with one type that it lacks.")
        mdata = datasets.simulate(n_novel_types=1, seed=settings.seed)
        model_class = settings.model_class
        model_class.setup_mudata(mdata)
        model = model_class(mdata, **model_options(settings))
        train(model, settings)
        more = {PLOT: partial(_plot, mdata)}
        write_outputs(model, out, more=more, title=TITLE, compare="cell_type")
    return f"{_scores(mdata)}\nOpen {out.path / REPORT} or {out.path / PLOT}."
