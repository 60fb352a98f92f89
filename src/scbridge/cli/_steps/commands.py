"""`scbridge run`, `reference`, `predict` and `report`."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from mudata import MuData

import scbridge
from scbridge._checks import InputError
from scbridge._files import saved_file
from scbridge._formats.read import is_zarr
from scbridge._formats.text import existing
from scbridge._results import Results
from scbridge.cli._options import Settings
from scbridge.cli._steps.assemble import assemble, assemble_reference
from scbridge.cli._steps.folder import REFERENCE_FILE, Folder, check_names, locked, name_unfinished
from scbridge.cli._steps.inputs import files_read, list_inputs
from scbridge.cli._steps.output import (
    MODEL,
    MODEL_FILE,
    REPORT,
    RESULT,
    check_writable,
    results_folder,
    write_outputs,
)
from scbridge.cli._steps.tables import without_cells
from scbridge.pl._genes import Expression
from scbridge.report._page import compared_queries, tested_queries

logger = logging.getLogger(__name__)


def train(model: Any, settings: Settings) -> None:
    """Train a model that is set up."""
    import scvi  # takes seconds, which a mistake in the input should not wait for

    scvi.settings.seed = settings.seed
    limit = {} if settings.max_cells is None else {"max_cells": settings.max_cells}
    accelerator = "cpu" if settings.cpu else "auto"
    model.train(accelerator=accelerator, enable_progress_bar=sys.stderr.isatty(), **limit)


def _report_options(mdata: MuData, keywords: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Check what the report is asked to show, so that a mistake in it costs no training."""
    compared_queries(mdata, keywords["query"], settings.compare)
    layer = keywords.get("layer")
    if settings.markers:
        Expression(mdata, keywords["assay"], layer).markers(settings.markers)
    batch_keys = {name: keywords.get("batch_key", {}).get(name, "") for name in keywords["query"]}
    tested_queries(mdata, batch_keys, settings.condition_key, settings.sample_key)
    names = ("compare", "markers", "condition_key", "sample_key")
    return {name: getattr(settings, name) for name in names} | {"layer": layer}


def _finish(model: Any, out: Folder, settings: Settings, shown: dict[str, Any]) -> None:
    train(model, settings)
    # `rename` draws the report again, with what it was asked to show of the results themselves.
    kept = {name: value for name, value in shown.items() if isinstance(value, str)}
    Results(model.adata).record["report"] = kept
    write_outputs(model, out, **shown)
    logger.info("The results are in %s. Start with %s.", settings.out, settings.out / REPORT)


def model_options(settings: Settings) -> dict[str, Any]:
    """Give the keywords of the model's constructor."""
    given = {"novel_types": settings.novel_types, "max_rounds": settings.max_rounds}
    given = {name: value for name, value in given.items() if value}
    if given and settings.model == "gcnsc":
        raise InputError("--novel-types and --max-rounds are for --model scbridge only.")
    return {"recipe": settings.recipe.value, **given}


def run(labelled: Path, queries: Sequence[Path], settings: Settings) -> None:
    """Label queries from a reference."""
    if (fitted := without_cells(labelled, settings)) is not None:
        return _reuse(lambda: (settings.model_class, fitted), labelled, queries, settings)
    options = model_options(settings)
    references, inputs = list_inputs(labelled, queries, settings)
    with results_folder(settings, files_read(references + inputs, settings)) as out:
        logger.info("Reading the data.")
        mdata, keywords = assemble(references, inputs, settings)
        shown = _report_options(mdata, keywords, settings)
        check_writable(mdata, keywords["query"], out)
        model_class = settings.model_class
        model_class.setup_mudata(mdata, **keywords)
        return _finish(model_class(mdata, **options), out, settings, shown)


def fit_reference(path: Path, settings: Settings) -> None:
    """Fit a reference that needs no query."""
    fitted = without_cells(path, settings)
    references, _ = list_inputs(None if fitted else path, [], settings)
    inputs = list(files_read(references, settings))
    with locked(settings.out):
        check_names(settings.out, [REFERENCE_FILE], settings.overwrite, inputs)
        if fitted is None:
            logger.info("Reading the data.")
            mdata, keywords = assemble_reference(references, settings)
            if settings.max_cells is not None:
                keywords["max_cells"] = settings.max_cells
            fitted = scbridge.Reference.fit(mdata, **keywords, seed=settings.seed)
        fitted.save(settings.out, overwrite=settings.overwrite)
    logger.info("%s. Use it with: scbridge predict %s QUERY --out DIR", fitted, settings.out)


def _open_saved(folder: Path, settings: Settings) -> tuple[Any, Any]:
    """Give the class to train, and the reference or the model in a folder."""
    from scbridge.base._storage import holds_reference, saved_model_name  # imports scvi-tools

    if holds_reference(folder):
        return settings.model_class, scbridge.Reference.load(folder)
    name = saved_model_name(folder)
    if (model := settings.model) not in (None, name.lower()):
        raise InputError(f"{folder} holds a {name} model, but --model is {model}. Leave it out.")
    trained = getattr(scbridge, name).load(folder, False)
    if trained.recipe != "default":
        raise InputError(
            f"The model in {folder} has the {trained.recipe} recipe, which needs the "
            "reference's counts. Use `scbridge run` on the reference and the new sample."
        )
    return type(trained), trained


def predict(folder: Path, queries: Sequence[Path], settings: Settings) -> None:
    """Label new samples with the reference or model in a folder, or in the `--out` of a run."""
    folder = existing(folder)
    name_unfinished(folder.parent if folder.name == MODEL else folder)
    if (folder / MODEL).is_dir() and not (folder / REFERENCE_FILE).is_file():
        folder /= MODEL
    opened = partial(_open_saved, folder, settings)
    _reuse(opened, saved_file(folder, MODEL_FILE), queries, settings)


def _reuse(
    opened: Callable[[], tuple[Any, Any]], path: Path, queries: Sequence[Path], settings: Settings
) -> None:
    """Label queries with the class and the reference or model that are `opened` from `path`."""
    _, inputs = list_inputs(None, queries, settings)
    with results_folder(settings, [path, *files_read(inputs, settings)]) as out:
        model_class, saved = opened()
        logger.info("Reading the data.")
        mdata, keywords = assemble([], inputs, settings, saved._layout)
        shown = _report_options(mdata, keywords, settings)
        check_writable(mdata, keywords["query"], out)
        _finish(model_class.load_query_data(mdata, saved, **keywords), out, settings, shown)


def report(
    result: Path, out: Path | None, markers: Path | None, overwrite: bool, **shown: Any
) -> None:
    """Write the report of results in an .h5mu file, or in the `--out` of a run."""
    result = existing(result)
    name_unfinished(result if result.is_dir() else result.parent)
    if result.is_dir() and not is_zarr(result):
        result = existing(result / RESULT)
    out = out.expanduser() if out else result.with_name(REPORT)
    # A run removes and writes the report of its folder, and touches no other page.
    with locked(out.parent) if out.name == REPORT else nullcontext():
        check_names(
            out.parent, [out.name], overwrite, [result, *([existing(markers)] if markers else [])]
        )
        mdata = scbridge.io.read(result, backed=True)
        if not isinstance(mdata, MuData):
            raise InputError(f"{result} holds no results. Give the {RESULT} that a run wrote.")
        scbridge.report.write(mdata, out, markers=markers, **shown)
    logger.info("The report is in %s.", out)
