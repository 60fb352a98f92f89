"""Text files and tables, as programs and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import pandas as pd
from xopen import xopen

from scbridge._checks import InputError, show

FilePath = str | PathLike[str]

MAX_TABLE_BYTES = 500_000_000
MAX_TABLE_CELLS = 100_000_000
MISSING: tuple[str, ...] = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL", "null")
MISSING += ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")  # a formula that failed


def existing(path: FilePath) -> Path:
    """Return `path` if something is there."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return path


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """Open a plain or compressed file. Damage met while reading it is an `InputError`."""
    path = existing(path)
    try:
        # Given a name, xopen trusts its suffix, but browsers unpack files and keep the ".gz".
        with (
            path.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as nameless,
            xopen(nameless, "rb", threads=0) as file,
        ):
            yield file
    except (InputError, MemoryError):
        raise
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a readable file.") from error
    except Exception as error:  # each compression library has errors of its own
        raise InputError(
            f"{path} is truncated or damaged ({error}). Copy or download it again."
        ) from error


def first_fields(path: FilePath) -> list[str]:
    """Split at tabs the first line that is neither blank nor a `#` comment."""
    with open_bytes(path) as file:
        while data := file.readline(2**20):
            line = data.decode("utf-8-sig", "replace").rstrip("\r\n")
            if line.strip() and not line.startswith("#"):
                return line.split("\t")
    return []


def read_text(path: FilePath) -> str:
    """Read the whole of a plain or compressed text file."""
    with open_bytes(path) as file:
        data = file.read(MAX_TABLE_BYTES + 1)
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(
            f"{path} holds over {MAX_TABLE_BYTES // 10**6} MB of text, the limit for a table. "
            "Check the path, or keep only the columns that are needed."
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not a text table in UTF-8 (see line {line:,}). Save it as CSV (UTF-8)."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not a text table in UTF-8. Save it as CSV (UTF-8).")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _spread(items: list) -> list:
    """Take about a thousand items from all over a list."""
    return items[:: max(1, len(items) // 1000)]


def _delimiter(lines: list[str]) -> str:
    """Choose the delimiter that splits the most rows into the same number of fields."""
    filled = [line for line in lines if not line.isspace()]
    body = [line for line in filled if not line.startswith("#")] or filled
    sample = [line[:100_000].strip(" \n") for line in _spread(body)]
    scores = {}
    for delimiter in "\t,;| ":
        rows = (next(csv.reader([s], delimiter=delimiter, skipinitialspace=True)) for s in sample)
        scores[delimiter] = max(Counter(len(r) for r in rows if len(r) > 1).values(), default=0)
    spaced = scores.pop(" ") > len(sample) / 2 >= max(scores.values())  # names hold spaces too
    return " " if spaced else max(scores, key=scores.__getitem__)


def _check_quotes(lines: list[str], delimiter: str) -> None:
    """Raise unless the quotes in the `lines` of one row pair up, and enclose no other row."""
    row = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    if sum(line.count(delimiter) >= len(row) - 1 for line in lines) > 1:
        raise csv.Error("the quotes enclose another row")


def _split(text: str, path: FilePath) -> dict[int, list[str]]:
    """Give the rows that hold a value, by the number of their first line."""
    lines = io.StringIO(text, newline=None).readlines()
    lines = ["\n" if line.startswith("```") else line for line in lines]  # pasted from Markdown
    delimiter = _delimiter(lines)
    for i, line in enumerate(lines):
        if not (line.startswith("#") or line.isspace()):
            break
        if delimiter not in line:  # a comment, and not a header such as "#chrom,start,end"
            lines[i] = "\n"
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, start = {}, 0
    try:
        for row in reader:
            if reader.line_num > start + 1 or lines[start].count('"') % 2:
                _check_quotes(lines[start : reader.line_num], delimiter)
            if any(cells := [cell.strip() for cell in row]):
                rows[start + 1] = cells
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {start + 1:,} of {path} has a value that does not end: "
            f'{lines[start].strip()[:80]!r}. Check its quotes: each opening " needs a closing one.'
        ) from error
    return rows


def _sheet(path: Path) -> dict[int, list[str]]:
    """Give the rows of a workbook's only filled sheet that hold a value, by their numbers."""
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False)
    except MemoryError:
        raise
    except Exception as error:  # a damaged archive gives a dozen kinds
        raise InputError(f"Cannot read {path} ({error}). Save it as CSV (UTF-8).") from error
    if len(filled := {name: sheet for name, sheet in sheets.items() if sheet.size}) > 1:
        raise InputError(f"{path} has the sheets {show(filled)}. Save the one you mean as CSV.")
    rows = ([cell.strip() for cell in row] for s in filled.values() for row in s.to_numpy())
    return {number: row for number, row in enumerate(rows, 1) if any(row)}


def _drop_titles(rows: dict[int, list[str]]) -> None:
    """Remove the lines of one value above a table of several columns, and align its header."""
    sample = _spread(list(rows.values()))
    width = Counter(map(len, sample)).most_common(1)[0][0]
    if sum(len(row) - row.count("") > 1 for row in sample) < len(sample) / 2:
        return
    for number, row in list(rows.items()):
        if row[0] and not any(row[1:]):
            del rows[number]
            continue
        if len(row) == width - 1:
            rows[number] = ["", *row]  # R gives its row names no heading
        return


def read_rows(path: FilePath) -> pd.DataFrame:
    """Read a table as stripped strings, with any header as a row, indexed by line number.

    Empty rows and columns are left out, and so are titles and comments above the table.
    """
    is_workbook = Path(path).suffix.lower() == ".xlsx"
    rows = _sheet(existing(path)) if is_workbook else _split(read_text(path), path)
    if not rows:
        raise InputError(f"{path} is empty. Check the path.")
    _drop_titles(rows)
    width = max(map(len, rows.values()))
    if width * len(rows) > MAX_TABLE_CELLS:
        raise InputError(
            f"{path} has over {MAX_TABLE_CELLS:,} cells, the limit for a table. Keep only the "
            "columns that are needed."
        )
    padded = [row + [""] * (width - len(row)) for row in rows.values()]
    table = pd.DataFrame(padded, index=list(rows), dtype=object)
    table = table.loc[:, (table != "").any()]
    return table.set_axis(range(table.shape[1]), axis=1)


def as_rows(table: pd.DataFrame | FilePath) -> pd.DataFrame:
    """Give a file, or a table with its headings and any named rows, as `read_rows` does."""
    if not isinstance(table, pd.DataFrame):
        return read_rows(table)
    if table.index.dtype.kind not in "iu":
        table = table.reset_index(names=[table.index.name or ""], allow_duplicates=True)
    body = table.astype(object).where(table.notna(), "").to_numpy()
    return pd.DataFrame([list(table.columns), *body], dtype=object).map(lambda x: str(x).strip())


def as_numbers(text: pd.Series) -> pd.Series:
    """Parse numbers with a decimal point, or else all with a decimal comma. Text gives NaN."""
    text = text.str.replace("−", "-").str.replace(r"(?<=\d)[\s'](?=\d{3})", "", regex=True)
    dotted = text.str.contains(r"\d\.\d")
    # Whole numbers below 1,000 beside ones that all read like 3.178 are thousands.
    thousands = text[dotted].str.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+").all()
    thousands &= dotted.any() & (
        text.str.fullmatch(r"[1-9]\d{1,2}").any() > text.str.fullmatch(r"\d{4,}").any()
    )
    grouped = text.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
    has_decimal_comma = (text.str.fullmatch(r"-?[\d.]+,\d+([eE].?\d+)?") & ~grouped).any()
    changes = (
        {ord("."): None, ord(","): "."} if has_decimal_comma or thousands else {ord(","): None}
    )
    return pd.to_numeric(text.str.translate(changes), errors="coerce").astype(float)


def counts_rows(column: pd.Series) -> bool:
    """Tell whether a column, below any heading, counts up from 0 or 1 as R and pandas do."""
    body = list(column)[0 if column.iloc[:1].str.isdigit().all() else 1 :]
    first = int(body[:1] != ["0"])
    return len(body) > 1 and all(text == str(n) for n, text in enumerate(body, first))


def positions(text: pd.Series) -> pd.Series:
    """Parse places in a genome, also as `1,200,000` or `1.2e+06`. Anything else gives NaN."""
    grouped = text.str.fullmatch(r"[0-9]{1,3}(?:[,.' \xa0\u202f][0-9]{3})+")
    digits = text.mask(grouped, text[grouped].str.replace(r"[^0-9]", "", regex=True))
    numbers = pd.to_numeric(digits.str.replace(r",0+$", "", regex=True), errors="coerce")
    return numbers.where(numbers.between(0, 2**40) & (numbers % 1 == 0))


def role_of(headings: Mapping[str, str], heading: object) -> str | None:
    """Name the first of some `headings` whose pattern fits a column's plain name."""
    return next((r for r, w in headings.items() if re.fullmatch(w, plain_heading(heading))), None)


def plain_heading(heading: object) -> str:
    """Spell a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(heading)).lower())
