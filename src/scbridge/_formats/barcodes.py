"""Cell barcodes: lists of them, tables of labels, and matching them between files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._formats.text import (
    MISSING,
    FilePath,
    counts_rows,
    plain_heading,
    positions,
    read_rows,
)

_SEQUENCE = re.compile(r"[ACGTN]{8,}")
_HEADING = re.compile(r"(?i)(cell)?[ _.]?(barcodes?|ids?|names?)?|cells|index|obs_names|x|v1|0|")
# Plain headings that say a column names the cells, and those that say it names something.
_CELL_ID = re.compile(r"cells?|cell(id|name|number|index)s?|(cell)?barcodes?|obsnames")
_ANY_ID = re.compile(r".*(id|barcode|name|cell)s?|cell(label|no|num|number)|index")
# singlecell.csv has is__cell_barcode, or is_mm10_cell_barcode for each species; ARC has is_cell.
_CELL_FLAG = re.compile(r"iscell|is.*cellbarcode")
_CALLED, _NOT_CALLED = r"(?i)1([.,]0+)?|t(rue)?|y(es)?", r"(?i)0([.,]0+)?|f(alse)?|no?"
_ALL_DROPLETS = re.compile(r"singlecell\.csv|per_barcode_metrics", re.IGNORECASE)
# Two 10x samples of 20,000 cells share 3% of their barcodes by chance.
_MIN_OVERLAP = 0.1


def decorations(barcodes: Iterable[str]) -> pd.Series:
    """Give what surrounds the bases of each barcode: `s1_*-1` for `s1_ACGTACGT-1`."""
    return pd.Series([_SEQUENCE.sub("*", barcode) for barcode in barcodes], dtype=object)


def _positions(wanted: list[str], known: list[str]) -> np.ndarray:
    position = {name: i for i, name in enumerate(known)}
    return np.array([position.get(name, -1) for name in wanted], dtype=np.int64)


def match_barcodes(wanted: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """Give the position in `known` of each of `wanted`, or -1.

    If no name is equal, punctuation is ignored, since R writes `-1` as `.1`. Then a prefix or
    suffix is ignored, but only if each side is one sample and most barcodes match: samples
    share a few barcodes by chance.
    """
    sides = list(wanted), list(known)
    exact = _positions(*sides)
    if (exact >= 0).any():
        return exact
    for spell in (lambda name: re.sub(r"[\W_]", "-", name), _bases):
        if spell is _bases and any(decorations(side).nunique() != 1 for side in sides):
            break
        ours, theirs = ([spell(name) for name in side] for side in sides)
        found = _positions(ours, theirs)
        distinct = (len(set(ours)), len(set(theirs))) == tuple(len(set(s)) for s in sides)
        if distinct and (found >= 0).sum() > min(map(len, sides)) / 2:
            return found
    return exact


def _bases(barcode: str) -> str:
    return "-".join(_SEQUENCE.findall(barcode)) or barcode


def has_bases(names: pd.Series) -> pd.Series:
    """Mark the names that hold a run of bases."""
    return names.str.contains(_SEQUENCE.pattern, case=False)


def _are_numbers(values: pd.Series) -> bool:
    return bool(len(values) and values.str.fullmatch(r"[0-9.]+").all())


def _are_measurements(values: pd.Series) -> bool:
    """Tell counts or scores from the numbers of clusters."""
    is_varied = values.nunique() > len(values) / 2
    return is_varied and _are_numbers(values) and not values.str.fullmatch(r"[0-9]{1,3}").all()


def _is_headed(column: pd.Series, heading: re.Pattern[str]) -> bool:
    return bool(heading.fullmatch(plain_heading(column.iloc[0])))


def _called_cells(rows: pd.DataFrame, path: FilePath) -> pd.DataFrame:
    """Keep the header and the cells of a table that lists every droplet."""
    flags = rows.head(20).map(lambda text: bool(_CELL_FLAG.fullmatch(plain_heading(text))))
    if not flags.any(axis=None):
        marked = rows.isin(["NO_BARCODE", "excluded_reason"]).any(axis=None)
        if marked or (rows.shape[1] > 1 and _ALL_DROPLETS.search(Path(path).name)):
            raise InputError(
                f"{path} lists every droplet, but none of its columns ({show(rows.iloc[0])}) "
                "says which are cells, as is__cell_barcode and is_cell do. Give Cell Ranger's "
                "own file, or the barcodes.tsv of the filtered matrix."
            )
        return rows
    header = flags.any(axis=1).idxmax()
    called = rows.index == header
    for column in rows.columns[flags.loc[header]]:
        values = rows[column].mask((rows.index <= header) | rows[column].isin(["", "NA"]), "0")
        known = values.str.fullmatch(_CALLED)
        unclear = values[~known & ~values.str.fullmatch(_NOT_CALLED)]
        # A repeated header, or a row of totals, has no barcode.
        if len(unclear := unclear[rows.loc[unclear.index].apply(has_bases).any(axis=1)]):
            raise InputError(
                f"Line {unclear.index[0]:,} of {path} has {unclear.iloc[0]!r} for "
                f"{rows[column][header]}. Write 1 for a cell, and 0 for any other barcode."
            )
        called |= known.to_numpy(bool)
    return rows[called]


def read_barcodes(path: FilePath) -> pd.Index:
    """Read a list of cell barcodes.

    Parameters
    ----------
    path
        One barcode a line, or a table with a column of barcodes; plain or compressed. From Cell
        Ranger's `singlecell.csv` or `per_barcode_metrics.csv`, only the called cells are taken.

    Returns
    -------
    The distinct barcodes, in the order of the file.
    """
    rows = _called_cells(read_rows(path), path)
    sample = rows.iloc[:: max(1, len(rows) // 1000)]
    column = max(rows.columns, key=lambda c: sample[c][has_bases(sample[c])].nunique())
    if (sequences := has_bases(rows[column])).mean() >= 0.5:
        names = rows[column][sequences]
        among = rows[column].loc[names.index[0] : names.index[-1]].drop(names.index)
        stray = among[among.str.contains(r"\w") & ~among.str.fullmatch(_HEADING.pattern)]
        if len(stray):
            raise InputError(
                f"Line {stray.index[0]:,} of {path} has {stray.iloc[0]!r} among the barcodes. "
                "Correct or remove it."
            )
    else:
        if rows.shape[1] > 1 and counts_rows(rows[0]) and not _is_headed(rows[0], _CELL_ID):
            rows = rows.drop(columns=0)
        headed = [c for c in rows.columns if len(rows) and _HEADING.fullmatch(rows[c].iloc[0])]
        named = [c for c in headed if rows[c].iloc[0]]
        names = rows[(named or headed)[0]].iloc[1:] if headed else rows.iloc[:, 0]
        if not headed and rows.shape[1] > 1 and _are_numbers(names.iloc[1:]):
            names = names.iloc[:0]  # a table of measurements
    if (names := names[names != ""]).empty:
        raise InputError(f"{path} lists no cell barcodes. Give a file with one barcode a line.")
    return pd.Index(names.unique())


def _as_whole_numbers(column: pd.Series) -> pd.Series:
    """Spell the 100000.0 of pandas and the 1e+05 of R as digits, in a column of cells."""
    if not _is_headed(column, _CELL_ID):
        return column
    numbers = positions(column[~column.str.isdigit()]).dropna()
    return column.mask(column.index.isin(numbers.index), numbers.map("{:.0f}".format))


def _numbered_cells(rows: pd.DataFrame, cells: pd.Index, best: int, path: FilePath) -> int:
    """Find the column of cells whose names are numbers, which any column of numbers can match."""
    first = int(rows[best].str.fullmatch(r"[0-9.]+").argmax())
    rows = rows.iloc[max(first - 1, 0) :].drop_duplicates()  # from the header on
    numbers = {c: rows[c][rows[c].str.fullmatch(r"[0-9.]+")] for c in rows.columns}
    matches = {c: numbers[c].isin(cells).sum() for c in numbers}
    named = [c for c in numbers if _is_headed(rows[c], _CELL_ID)]
    found = [c for c in named if len(numbers[c])]
    found = found or [
        c for c in numbers if numbers[c].is_unique and matches[c] > matches[best] / 2
    ]
    found = list({tuple(numbers[c]): c for c in found}.values()) or [best]
    others = [c for c in found if not counts_rows(numbers[c])]
    if len(found) > 1 and len(others) == 1 and _is_headed(rows[others[0]], _ANY_ID):
        found = others
    is_clear, listed = len(found) == 1, numbers[found[0]]
    if counts_rows(listed) and not _is_headed(rows[found[0]], _ANY_ID):
        # Row numbers are the names only if nothing else is, and they start where the cells do.
        is_nested = listed.isin(cells).all() or cells.isin(listed).all()
        is_clear &= list(listed) == list(cells) or (is_nested and not named)
    if not is_clear:
        raise InputError(
            f"Cannot tell which column of {path} names the cells ({show(cells[:3])}), since row "
            f"numbers and other numbers match them by chance; its first row is "
            f"{show(rows.iloc[0])}. Give it a column headed 'cell_id', with the data's names."
        )
    return found[0]


def _cell_column(rows: pd.DataFrame, cells: pd.Index, path: FilePath) -> int:
    scores = {c: rows[c][rows[c].isin(cells)].nunique() for c in rows.columns}
    if not (is_matched := any(scores.values())):
        scores = {c: rows[c][has_bases(rows[c])].nunique() for c in rows.columns}
    best = max(scores, key=lambda c: (scores[c], rows[c].iloc[0].lower() == "barcode"))
    if is_matched and _are_numbers(rows[best][rows[best].isin(cells)]):
        return _numbered_cells(rows, cells, best, path)
    return best


def _split_table(
    rows: pd.DataFrame, cells: pd.Index, path: FilePath
) -> tuple[pd.Series, pd.DataFrame]:
    """Separate the barcodes from the other columns, and name those by the header, if any."""
    if cells.str.isdigit().all():
        rows = rows.apply(_as_whole_numbers)
    key = _cell_column(rows, cells, path)
    if key > 0 and rows.shape[1] > 2 and rows[0].iloc[0].isdigit() and counts_rows(rows[0]):
        rows = rows.drop(columns=0)  # with no header, the row numbers would pass for labels
    names, labels = rows[key], rows.drop(columns=key)
    is_cell = has_bases(names)
    if is_cell.mean() < 0.5:  # names such as "cell_1": a header is the first row, or says so
        is_cell = pd.Series(True, index=names.index)
        labelled_alike = labels.iloc[1:].eq(labels.iloc[0]).any(axis=None)
        is_cell.iloc[0] = bool(labelled_alike and not _HEADING.fullmatch(names.iloc[0]))
        for row, name in enumerate(names.head(5)):
            if _CELL_ID.fullmatch(plain_heading(name)):
                is_cell.iloc[: row + 1] = False
    is_cell |= names.isin(cells)
    headings = ["cell_type", *(f"cell_type_{number}" for number in range(2, rows.shape[1]))]
    if len(above := labels[~is_cell.cummax()]):
        header = above.loc[(above != "").sum(axis=1).iloc[::-1].idxmax()]
        if (header != "").any():
            extra = labels.loc[is_cell, labels.columns > max(key, *header.index[header != ""])]
            if (longer := (extra != "").any(axis=1)).any() and not longer.all():
                raise InputError(
                    f"Line {longer.idxmax():,} of {path} has more values than the header. Put "
                    "quotes around a label that holds a comma, or give each column a name."
                )
            labels, headings = labels.loc[:, header != ""], list(header[header != ""])
    labels = labels[is_cell].set_axis(headings, axis=1)
    return names[is_cell], labels.mask(labels.isin(MISSING))


def _select(labels: pd.DataFrame, keys: list[str], path: FilePath) -> pd.DataFrame:
    if len(keys) == labels.shape[1] == 1 and not _are_measurements(labels.iloc[:, 0].dropna()):
        return labels.set_axis(keys, axis=1)
    chosen = []
    for key in keys:
        alike = [column for column in labels if plain_heading(column) == plain_heading(key)]
        if key not in alike and len(alike) != 1:
            raise InputError(
                f"{path} has no column {key!r}. Name one of {show(labels.columns, 20)} instead."
            )
        chosen.append(key if key in alike else alike[0])
    return labels[chosen].set_axis(keys, axis=1)


def read_labels(
    path: FilePath, barcodes: Iterable[str], *, keys: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Read a CSV or TSV that gives labels by barcode.

    Parameters
    ----------
    path
        A table with a column of barcodes, as Loupe Browser, R or pandas write it. Without a
        header, the labels are named `cell_type`, then `cell_type_2` and so on.
    barcodes
        The cells to label, such as `adata.obs_names`.
    keys
        The columns to return, by default all. `"cell_type"` also finds `Cell Type`, and a
        single key finds the file's only column of labels, whatever its name, unless it holds
        measurements.

    Returns
    -------
    Categories of text, one row for each of `barcodes`, in order. Labels that are blank or `NA`,
    and those of cells that the file lacks, are missing.
    """
    cells = pd.Index(list(barcodes)).astype(str)
    rows = read_rows(path)
    if rows.shape[1] < 2:
        raise InputError(f"{path} has one column. Give a column of barcodes and one of labels.")
    names, labels = _split_table(rows, cells, path)
    if labels.columns.has_duplicates:
        repeated = show(labels.columns[labels.columns.duplicated()])
        raise InputError(f"{path} has several columns named {repeated}. Rename them.")
    if keys is not None:
        labels = _select(labels, [keys] if isinstance(keys, str) else list(keys), path)

    if list(names) != list(cells):
        both = pd.concat([names, labels], axis=1, ignore_index=True)
        distinct = (names != "") & ~both.duplicated()
        names, labels = names[distinct], labels[distinct]
        if names.duplicated().any() or cells.has_duplicates:
            repeated = show([*names[names.duplicated()], *cells[cells.duplicated()]])
            raise InputError(
                f"The labels in {path} are ambiguous, since barcodes repeat: {repeated}. Prefix "
                "barcodes with their sample in both files, or list all cells in the data's order."
            )
        found = match_barcodes(cells, names)
        if not (found >= 0).any():
            raise InputError(
                f"No barcode in {path} ({show(names.iloc[:3])}) is among the cells "
                f"({show(cells[:3])}). Check that it is for this data set, and spell the barcodes "
                "as the data do."
            )
        if (n_found := (found >= 0).sum()) < _MIN_OVERLAP * min(len(names), len(cells)):
            raise InputError(
                f"Only {n_found:,} of the {len(names):,} barcodes in {path} are among the "
                f"{len(cells):,} cells, as happens by chance between two samples. Give the labels "
                "of this sample, or remove the rows of other cells."
            )
        labels = labels.reset_index(drop=True).reindex(found)
    return labels.set_axis(cells).astype("category")
