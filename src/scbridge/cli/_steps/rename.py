"""`scbridge rename`."""

import logging
from pathlib import Path

from mudata import MuData

import scbridge
from scbridge._checks import InputError
from scbridge._files import staged_file
from scbridge._formats.text import existing
from scbridge._formats.write import write_mudata
from scbridge._results import Results
from scbridge.cli._steps.folder import amending
from scbridge.cli._steps.label_tables import write_label_tables
from scbridge.cli._steps.output import REPORT, RESULT

logger = logging.getLogger(__name__)


def _renamed(
    result: Path, names: Path | None, groupby: str | None, query: str | None, key: str | None
) -> Results:
    mdata = scbridge.io.read(result, backed=True)
    if not isinstance(mdata, MuData) or not result.is_file():
        raise InputError(f"{result} holds no results. Give the {RESULT} that a run wrote.")
    scbridge.tl.rename(mdata, names, groupby, query=query, key=key)
    return Results(mdata, key)


def _write(mdata: MuData, path: Path, source: Path) -> None:
    write_mudata(mdata, path, source)
    mdata.file.close()  # Windows cannot replace an open file


def rename(
    result: Path,
    names: Path | None,
    *,
    undo: bool,
    groupby: str | None,
    query: str | None,
    key: str | None,
) -> None:
    """Rename in an .h5mu file, or in every file of the `--out` of a run."""
    if undo == (names is not None):
        raise InputError("Give either a table of names, or --undo.")
    result, names = existing(result), names and existing(names)
    result = existing(result / RESULT) if result.is_dir() else result
    if result.name != RESULT:
        with staged_file(result.resolve()) as scratch:
            _write(_renamed(result, names, groupby, query, key).mdata, scratch, result)
    else:
        with amending(result.parent, RESULT) as scratch:
            results = _renamed(result, names, groupby, query, key)
            write_label_tables(results, scratch)
            shown = dict(results.record.get("report", {}))
            scbridge.report.write(results.mdata, scratch / REPORT, key=results.key, **shown)
            _write(results.mdata, scratch / RESULT, result)
    logger.info("The new labels are in %s.", result.parent if result.name == RESULT else result)
