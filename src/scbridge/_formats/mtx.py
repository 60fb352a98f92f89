"""A Matrix Market file, and the lists of features and cells beside it."""

import io
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.io import mmread

from scbridge._checks import InputError, show
from scbridge._formats.barcodes import has_bases
from scbridge._formats.peaks import read_peaks
from scbridge._formats.text import counts_rows, open_bytes, plain_heading, positions, read_text

# In order of preference: Cell Ranger's names, then those of Parse.
_FEATURES = ("features", "genes", "peaks", "all_genes")
_CELLS = ("barcodes", "cells", "cell_metadata")
_KINDS = ["Gene Expression", "Peaks", "Antibody Capture"]
_CELL_HEADINGS = ("cellid", "cell", "bcwells", "barcode", "barcodes", "cellbarcode")
_HEADING = re.compile(
    r"(ensembl)?(gene|feature|peak|cell)?(id|name|symbol|barcode)?s?|index|x|v1|0|bcwells"
    r"|chr(om)?|seqnames"
)
_MEASURE = r"(?i)-?[\d.]+(e[-+]\d+)?|true|false"
# R puts a space after a row's number or a value in quotes, whatever the file is called.
_FIRST_FIELD = r'(?:"[^"]*"|\d+|ENS\w+[.\d]*|chr\w+{})([, ;])'


def _companion(matrix: Path, words: tuple[str, ...]) -> Path:
    """Find a list whose name has no other prefix or suffix than the matrix's, as GEO adds them."""

    def plain(name: str) -> str:
        return re.sub(r"[.-]", "_", name.lower())

    stem, found = plain(matrix.name.rpartition(".mtx")[0]), []
    for rank, word in enumerate(words):
        pattern = re.compile(rf"(.*){word}(.*)_(tsv|csv|txt|bed)(_gz)?")
        for path in matrix.parent.iterdir():
            match = pattern.fullmatch(plain(path.name))
            if match and f"{stem}_".startswith(match[1]) and stem.endswith(match[2]):
                found.append((-len(match[1] + match[2]), rank, match[3] != "tsv", path))
    if not found:
        wanted = "features.tsv or genes.tsv or peaks.bed" if words is _FEATURES else "barcodes.tsv"
        raise InputError(
            f"{matrix} has no {wanted} beside it, only "
            f"{show(sorted(path.name for path in matrix.parent.iterdir()))}. Put that file in the "
            "same folder, or rename it. It may have the same prefix as the matrix."
        )
    return min(found)[-1]


class _Names:
    """The lines of a list, of which the first may be a header."""

    def __init__(self, path: Path) -> None:
        if ".bed" in path.suffixes:
            text = "\n".join(f"{peak}\tPeaks" for peak in read_peaks(path))
        else:
            text = read_text(path)
        self.lines = [line for line in text.splitlines() if line.strip(" \t,;")]
        if not self.lines:
            raise InputError(f"{path} is empty. Copy or export it again.")
        self.path, self.delimiter = path, "\t"
        first_field = _FIRST_FIELD.format("|[^,;]*(?=[,;])" * (".csv" in path.suffixes))
        if "\t" not in self.lines[-1] and (match := re.match(first_field, self.lines[-1])):
            self.delimiter = match[1]
        self._header = [plain_heading(field) for field in self.lines[0].split(self.delimiter)]

    def fits(self, size: int) -> bool:
        """Tell whether it has a line for each row or column, apart from any header."""
        is_header = any(map(_HEADING.fullmatch, filter(None, self._header)))
        return len(self.lines) == size or (len(self.lines) == size + 1 and is_header)

    def table(self, size: int) -> pd.DataFrame:
        """Split the last `size` lines. A column's name is its heading, or blank."""
        text = io.StringIO("\n".join(self.lines[-size:]))
        table = pd.DataFrame()
        with suppress(pd.errors.ParserError):
            table = pd.read_csv(text, sep=self.delimiter, header=None, dtype=str, na_filter=False)
        if len(table) != size:
            raise InputError(
                f"{self.path} has a quote that is not closed, or a line with more fields than the "
                "first. Correct that line."
            )
        header = [""] * table.shape[1] + self._header * (len(self.lines) > size)
        table = table.set_axis(header[-table.shape[1] :], axis=1)
        return table.apply(lambda column: column.str.strip()).loc[:, lambda t: (t != "").any()]


def _intervals(table: pd.DataFrame) -> pd.Series | None:
    """Name the rows of a table that starts with a chromosome, a start and an end."""
    if table.shape[1] < 3 or not table.iloc[0, 1][:1].isdigit():
        return None
    start, end = positions(table.iloc[:, 1]), positions(table.iloc[:, 2])
    if not (start < end).all():
        return None
    return table.iloc[:, 0] + ":" + start.map("{:.0f}".format) + "-" + end.map("{:.0f}".format)


def _are_ensembl(names: pd.Series) -> bool:
    return bool(names.str.match(r"ENS[A-Z]*\d").mean() > 0.5)


def _var(table: pd.DataFrame) -> pd.DataFrame:
    is_numbered = table.iloc[:, 0].str.isdigit().all()
    for columns in (table.iloc[:, int(is_numbered) :], table):
        if (peaks := _intervals(columns)) is not None:
            return pd.DataFrame({"feature_types": "Peaks"}, index=peaks.to_numpy())
    names: list[pd.Series] = []
    var: dict[str, np.ndarray] = {}
    for heading, column in table.items():
        is_few = column.nunique() <= max(1, len(column) / 100)
        is_kind = len(names) > 1 and ("featuretype" in heading or (is_few and not heading))
        if is_kind or (table.shape[1] > 1 and column.isin(_KINDS).any()):
            var["feature_types"] = column.to_numpy()
            if names:
                break  # Cell Ranger ARC's places follow
        elif is_numbered or not names or not column.str.fullmatch(_MEASURE).all():
            names.append(column)
    has_rest = len(names) > 2 or (len(names) == 2 and _are_ensembl(names[1]))
    if is_numbered and (has_rest or (len(names) == 2 and counts_rows(names[0]))):
        del names[0]  # row numbers, and not Entrez IDs
    # Cell Ranger lists the ID and then the symbol, but other tools have either order.
    *ids, symbols = sorted(names[:2], key=lambda c: (not _are_ensembl(c), c.name[-2:] != "id"))
    if ids:
        var = {"gene_ids": ids[0].to_numpy()} | var
    return pd.DataFrame(var, index=symbols.to_numpy())


def _obs(table: pd.DataFrame) -> pd.DataFrame:
    names = table.iloc[:, 0]
    headed = [name for name in _CELL_HEADINGS if name in table]
    if headed and not has_bases(names.head()).all():
        names = table.iloc[:, list(table).index(headed[0])]
    elif table.shape[1] > 1 and names.name in ("", "x", "index") and names.str.isdigit().all():
        second = table.iloc[:, 1]  # the first is then a row's number, unless this names no cells
        is_distinct = second.is_unique and not second.str.match(r"-?\d*\.\d").any()
        names = second if is_distinct or has_bases(second).all() else names
    return table.loc[:, table.columns == "sample"].astype("category").set_axis(names.to_numpy())


def read_mtx(matrix: Path) -> AnnData:
    """Read a matrix whose rows are features or cells, whichever the lists beside it fit."""
    features, cells = (_Names(_companion(matrix, words)) for words in (_FEATURES, _CELLS))
    with open_bytes(matrix) as file:
        counts = mmread(file)
    if matrix.suffix == ".mtx":  # a cut within the last number leaves a valid file
        with matrix.open("rb") as plain:
            plain.seek(-1, os.SEEK_END)
            if plain.read() != b"\n":
                raise InputError(f"{matrix} is truncated. Copy or download it again.")
    # A square matrix fits both ways. Only Parse has the cells as its rows by rule.
    is_parse = "cell_metadata" in cells.path.name
    for values in (counts, counts.T) if is_parse else (counts.T, counts):
        n_cells, n_features = values.shape
        if cells.fits(n_cells) and features.fits(n_features):
            obs, var = _obs(cells.table(n_cells)), _var(features.table(n_features))
            return AnnData(sparse.csr_matrix(values, dtype=np.float32), obs=obs, var=var)
    raise InputError(
        f"{matrix} has {counts.shape[0]:,} features and {counts.shape[1]:,} cells, but the files "
        f"beside it list {len(features.lines):,} in {features.path.name} and "
        f"{len(cells.lines):,} in {cells.path.name}. Use the files of one run, with no header."
    )
