"""Text files and tables, as programs and spreadsheets save them."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO, cast

import charset_normalizer
import pandas as pd
from isal import igzip, isal_zlib

from scbridge._checks import InputError

__all__ = [
    "MISSING",
    "FilePath",
    "existing",
    "open_bytes",
    "read_head",
    "read_rows",
    "with_header",
]

FilePath = str | PathLike[str]

MAX_TABLE_BYTES = 500_000_000
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL", "null")


def existing(path: FilePath) -> Path:
    """Return `path` if something is there."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return path


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """Open a plain or gzipped file. Damage met while reading it is an `InputError`."""
    path = existing(path)
    try:
        with path.open("rb") as file:
            yield cast(BinaryIO, igzip.open(file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:
        raise InputError(
            f"{path} is truncated or damaged ({error}). Copy or download it again."
        ) from error
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a readable file.") from error


def read_head(path: FilePath) -> list[list[str]]:
    """Split at tabs the whole lines in the first megabyte, leaving out `#` and blank lines."""
    with open_bytes(path) as file:
        lines = (file.read(2**20) + file.readline(2**16)).decode("utf-8-sig", "replace")
    return [line.split("\t") for line in lines.splitlines() if line.strip() and line[0] != "#"]


def _read_text(path: FilePath) -> str:
    with open_bytes(path) as file:
        data = file.read(MAX_TABLE_BYTES + 1)
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(
            f"{path} holds over {MAX_TABLE_BYTES // 10**6} MB of text, the limit for a table. "
            "Check the path, or keep only the columns that are needed."
        )
    text = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0, preemptive_behaviour=False
    ).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8).")
    return str(text)


def _split(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _shape(text: str, delimiter: str) -> int:
    """Score a delimiter by the rows that it splits into the same number of fields."""
    widths = Counter(len(row) for row in _split(text[:100_000], delimiter) if len(row) > 1)
    return max(widths.values(), default=0)


def read_rows(path: FilePath) -> pd.DataFrame:
    """Read a table as stripped strings, with any header as a row, indexed by line number.

    Empty rows and columns are left out, and so are titles and comments above the table.
    """
    text = _read_text(path)
    lines = len(text[:100_000].split("\n")) - text[:100_000].count("\n\n")
    try:
        scores = {delimiter: _shape(text, delimiter) for delimiter in "\t,;|"}
        delimiter = max(scores, key=scores.__getitem__)
        if not scores[delimiter] and _shape(text, " ") > lines / 2:
            delimiter = " "
        rows = {
            number: cells
            for number, row in enumerate(_split(text, delimiter), start=1)
            if any(cells := [cell.strip() for cell in row])
        }
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Check its quotes.") from error
    if not rows:
        raise InputError(f"{path} is empty. Check the path.")
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    for number, row in list(rows.items())[:-1]:
        filled = [cell for cell in row if cell]
        if width > 2 and len(row) == width - 1 and len(filled) > 1:
            rows[number] = ["", *row]  # R gives its row names no heading
        if len(filled) > 1 or width == 1 or not row[0]:
            break
        del rows[number]
    table = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object).fillna("")
    table = table.loc[:, (table != "").any()]
    return table.set_axis(range(table.shape[1]), axis=1)


def with_header(rows: pd.DataFrame) -> pd.DataFrame:
    """Name the columns by the first row."""
    return rows.iloc[1:].set_axis(list(rows.iloc[0]), axis=1)
