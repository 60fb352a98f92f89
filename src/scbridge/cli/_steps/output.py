"""A run's files: tried before training, and then written one by one, the labels first."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mudata import MuData

from scbridge import report
from scbridge._checks import InputError
from scbridge._files import scratch_folder
from scbridge._formats.text import existing
from scbridge._formats.write import write_mudata
from scbridge._results import Results
from scbridge.cli._options import Settings
from scbridge.cli._steps.folder import Folder, claim
from scbridge.cli._steps.label_tables import GROUPS, LABELS, sample_files, write_label_tables

logger = logging.getLogger(__name__)

RESULT, MODEL, MODEL_FILE, REPORT = "result.h5mu", "model", "model.pt", "report.html"
OUTPUTS = (LABELS, GROUPS, f"{MODEL}/{MODEL_FILE}", REPORT, RESULT)


class OutputError(Exception):
    """A file could not be written. The message says which, and what was kept."""


def results_folder(
    settings: Settings, inputs: Iterable[Path] = (), more: Sequence[str] = ()
) -> AbstractContextManager[Folder]:
    """Claim `--out` for a run's files and `more`."""
    inputs = [*inputs, *([existing(settings.markers)] if settings.markers else [])]
    return claim(settings.out, (*OUTPUTS, *more), settings.overwrite, inputs)


def _reason(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}"


def check_writable(mdata: MuData, queries: Sequence[str], out: Folder) -> None:
    """Write the data once, so that what cannot be stored, or does not fit, costs no training."""
    out.check_free(sample_files(mdata, queries))
    try:
        with scratch_folder(out.path) as scratch:
            write_mudata(mdata, scratch / RESULT)
    except OSError as error:
        raise InputError(
            f"Cannot write {out.path / RESULT} ({_reason(error)}). Make room, set another --out, "
            "or pass --backed, which leaves the counts of .h5ad and .h5mu inputs out of it."
        ) from error


def write_outputs(
    model: Any,
    out: Folder,
    *,
    more: Mapping[str, Callable[[Path], object]] | None = None,
    **report_options: Any,
) -> None:
    """Write a trained model's results. Each is in place before the next is begun."""
    results, failed = Results(model.adata), {}
    mdata = results.mdata
    writers: dict[str, Callable[[Path], object]] = {
        LABELS: lambda folder: write_label_tables(results, folder),
        MODEL: lambda folder: model.save(folder / MODEL),
        # The report comes first, so that its UMAP is saved with the results.
        REPORT: lambda folder: report.write(mdata, folder / REPORT, **report_options),
        RESULT: lambda folder: write_mudata(mdata, folder / RESULT),
        **(more or {}),
    }
    for name, write in writers.items():
        logger.info("Writing %s.", name)
        try:
            with out.adding() as scratch:
                write(scratch)
        except Exception as error:
            failed[name] = _reason(error)
            if isinstance(error, OSError) and not out.started:
                raise OutputError(  # with no room for the labels, the earlier run is worth more
                    f"Cannot write {out.path / name} ({failed[name]}). Make room, or set another "
                    "--out."
                ) from error
    if failed:
        out.finish()
        message = "Could not write " + ", ".join(f"{n} ({why})" for n, why in failed.items()) + "."
        if kept := [name for name in writers if name not in failed]:
            message += f" Kept in {out.path}: {', '.join(kept)}."
        if REPORT in failed and RESULT in kept:
            message += f" To try the report again, run: scbridge report {out.path / RESULT}"
        raise OutputError(message)
