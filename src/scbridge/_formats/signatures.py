"""Marker lists that stand in for a reference: each type's positive and negative genes."""

import re
from collections.abc import Iterable, Mapping
from itertools import accumulate, takewhile
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from scbridge._checks import InputError, show
from scbridge._formats.markers import GENE_HEADINGS, TYPE_HEADINGS, headed
from scbridge._formats.text import MISSING, FilePath, as_numbers, as_rows, counts_rows

MarkerList: TypeAlias = Mapping[str, str | Iterable[str]] | pd.DataFrame | FilePath

_TYPES = ("cellname", *TYPE_HEADINGS, "population", "identity", "source")
_GENES = ("positive", "genesymbolmore1", *GENE_HEADINGS, "target")
_AGAINST = ("negativemarker", "negativegene", "negative", "genesymbolmore2")
_SIGNS = ("sign", "direction", "polarity")
_FOLDS = ("avglog2fc", "avglogfc", "logfoldchange", "log2foldchange", "log2fc", "logfc", "avgdiff")
_ADJUSTED = ("pvaladj", "pvalsadj", "padj", "adjpval", "fdr", "qvalue")
_NEGATIVE, _POSITIVE = (
    r"neg(ative)?|down|low|[-−–]|-1(\.0)?",
    r"pos(itive)?|up|high|\+|\+?1(\.0)?|",
)
_MARKS = {"": 0, "0": 0, "0.0": 0, "1": 1, "1.0": 1, "x": 1, "+": 1, "-1": -1, "-1.0": -1, "-": -1}
#: Of a test's table, the largest fold changes are taken among each type's most significant genes.
_KEPT, _SIGNIFICANT, _CUT = 30, 100, 0.05


def _best_of_test(long: pd.DataFrame, body: pd.DataFrame, header: pd.Series) -> pd.DataFrame:
    """Cut a table of Seurat's or scanpy's down to each type's best markers."""
    if (fold := headed(header, (*_FOLDS, "score"))) is None:
        return long
    adjusted = headed(header, _ADJUSTED)
    p_values = 0.0 if adjusted is None else as_numbers(body[adjusted])
    long = long.assign(fold=as_numbers(body[fold]), p=p_values).sort_values("p", kind="stable")
    passed = long[(long["fold"] > 0) & (long["p"] < _CUT)]
    passed = passed if adjusted is None else passed.groupby("type").head(_SIGNIFICANT)
    best = passed.sort_values("fold", ascending=False, kind="stable").groupby("type").head(_KEPT)
    return long.assign(gene=long["gene"].where(long.index.isin(best.index), "")).sort_index()


def _signs(column: pd.Series) -> pd.Series:
    """Give 1 for "positive" and -1 for "negative", and NaN for any other word."""
    words = column.str.normalize("NFKC").str.lower().str.rstrip(".")
    signs = words.str.fullmatch(_POSITIVE) * 1 - words.str.fullmatch(_NEGATIVE)
    return signs.where(signs != 0)


def _sign_column(body: pd.DataFrame) -> int | None:
    """Find the column whose values say "positive" or "negative"."""
    for name, column in body.items():
        signs = _signs(column)
        is_worded = signs[column != ""].notna().mean() > 0.5 and column.str.contains("[a-z]").any()
        is_marked = signs.notna().all() and (signs < 0).any()
        if is_worded or is_marked:
            return int(str(name))
    return None


def _headed(header: pd.Series, body: pd.DataFrame, types: int, genes: int) -> pd.DataFrame:
    """Read a table with a column of types and one of genes, which may run on to the right."""
    run_on = [genes, *takewhile(lambda i: not header[i], range(genes + 1, len(header)))]
    # A spreadsheet often names a type only in the first of its rows.
    named: list[str] = list(accumulate(body[types], lambda above, name: name or above))
    long = pd.DataFrame({"type": named, "gene": body[run_on].agg(",".join, axis=1), "sign": 1})
    rest = body.drop(columns=[types, genes])
    negating = (i for i, column in rest.items() if column.str.fullmatch("(?i)neg(ative)?").any())
    columns = (headed(header, _SIGNS), _sign_column(rest), *negating)
    if (signs := next((i for i in columns if i is not None), None)) is not None:
        long["sign"] = _signs(body[signs])
        if len(unclear := body[signs][long["sign"].isna()].unique()):
            raise InputError(
                f"The markers' signs include {show(unclear)}. Write 'positive' or 'negative'."
            )
    if (against := headed(header, _AGAINST)) is not None:
        return pd.concat([long, long.assign(gene=body[against], sign=-1)])
    return _best_of_test(long, body, header)


def _marked(header: pd.Series, body: pd.DataFrame, *, by_type: bool) -> pd.DataFrame:
    """Read a table of marks, whose first column names the genes or else the types."""
    marks = body.iloc[:, 1:].map(lambda mark: _MARKS[mark.lower()])
    long = marks.set_axis(body[0]).set_axis(header[1:], axis=1).stack()
    long = long.rename_axis(["type", "gene"] if by_type else ["gene", "type"]).rename("sign")
    return long[long != 0].reset_index()


def _by_row(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.melt(0, value_name="gene").rename(columns={0: "type"})


def _named_share(cells: pd.Series) -> float:
    """Give the share of cells that cannot be genes: they hold a space, or no capital."""
    return float(np.nan_to_num(cells[cells != ""].str.contains(r"\s|^[^A-Z]*$").mean()))


def _unheaded(rows: pd.DataFrame) -> pd.DataFrame:
    """Read a table whose first row is the types, or else is data."""
    header, body = rows.iloc[0], rows[1:]
    listed = rows.apply(lambda column: column.str.contains(r"[,;|]").mean() > 0.5)
    repeats = rows.apply(lambda column: column[column != ""].duplicated().mean() > 0.3)
    if rows.shape[1] == 2 and (listed.any() or repeats.any()):
        first = int(listed.argmin() if listed.any() else repeats.argmax())
        body = rows if listed.any() or header[first] in set(body[first]) else body
        return pd.DataFrame({"type": body[first], "gene": body[1 - first]})
    if _named_share(body[0]) > max(_named_share(header[1:]), 0.5):
        return _by_row(rows)
    kept = ~header.str.fullmatch("(?i)notes?|comments?|remarks?")
    if rows.shape[1] < 2 or (header == "").any() or repeats[kept].any():
        raise _unclear(header)
    return (
        body.loc[:, kept].set_axis(header[kept], axis=1).melt(var_name="type", value_name="gene")
    )


def _unclear(header: pd.Series) -> InputError:
    return InputError(
        f"Cannot tell the types from the genes in a table that starts with {show(header)}. Give "
        "it the columns 'cell_type' and 'gene', or head each column of genes with its type."
    )


def _long(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the columns type and gene, and maybe sign, of a table in any of its forms."""
    if len(rows) < 2:
        raise InputError("The table of markers has only one row. List at least two types.")
    if rows[0].str.match(r"[^:=]+[:=]\s*\S").all():  # as in "B: MS4A1, CD79A"
        lines = rows.agg(",".join, axis=1).str.split("[:=]", n=1, expand=True)
        return pd.DataFrame({"type": lines[0].str.strip(), "gene": lines[1]})
    if rows.shape[1] > 2 and not rows.iloc[0, 0] and counts_rows(rows[0]):
        rows = rows.iloc[:, 1:].set_axis(range(rows.shape[1] - 1), axis=1)
    header, body = rows.iloc[0], rows[1:]
    if len(header) == 3 and headed(header, _TYPES) == 1 and not header[0]:
        header = header.shift(-1, fill_value="")  # a short heading is taken for R's
    names = header.mask(header.index == _sign_column(body), "")
    types, genes = headed(names, _TYPES), headed(names, _GENES)
    if types is not None and genes is not None:
        return _headed(header, body, types, genes)
    if len(header) > 2 and body.iloc[:, 1:].map(str.lower).isin(_MARKS.keys()).all(axis=None):
        return _marked(header, body, by_type=types == 0)
    if body.iloc[:, 1:].apply(as_numbers).notna().to_numpy().sum() > body.size / 2:
        raise InputError(
            "The table holds numbers, and no columns headed 'cell_type' and 'gene'. Head those of "
            "a list of markers so. For mean expression, use `Reference.from_profiles`."
        )
    if types is None and genes is None:
        return _unheaded(rows)
    if types == 0 and header[1:].str.fullmatch(r"(?i)((marker|gene)\D?\d+)?").all():
        return _by_row(body)
    if len(header) != 2 or _sign_column(body) is not None:
        raise _unclear(header)
    first = 1 - (genes or 0) if types is None else types
    return _headed(header, body, first, 1 - first)


def _joined(genes: Any) -> str:
    """Write a type's genes as one text. A mapping has them as positive and negative ones."""
    if isinstance(genes, Mapping):
        signs = {key: "-" * bool(re.fullmatch(_NEGATIVE, str(key).lower())) for key in genes}
        return ",".join(g + signs[key] for key in genes for g in _joined(genes[key]).split(","))
    return ",".join(map(str, genes)) if is_list_like(genes) else str(genes or "")


def _listed(markers: MarkerList) -> pd.DataFrame:
    if isinstance(markers, Mapping | pd.Series):
        pairs = [(str(name).strip(), _joined(genes)) for name, genes in markers.items()]
        return pd.DataFrame(pairs, columns=["type", "gene"], dtype=object)
    if isinstance(markers, pd.DataFrame):
        return _long(as_rows(markers.map(lambda x: _joined(x) if is_list_like(x) else x)))
    if isinstance(markers, str | PathLike):
        return _long(as_rows(markers))
    raise InputError("Give the markers as a mapping from types to genes, a table or a path.")


def read_signatures(markers: MarkerList) -> pd.DataFrame:
    """Give types × genes values: 1 for a marker, -1 for a gene that the type lacks, or else 0."""
    long = _listed(markers)
    cells = long["gene"].str.replace("[−–]", "-", regex=True)
    cells = cells.str.replace(r"\s+(?=[+-](\W|$))", "", regex=True).str.split(r"[,;|\s]+")
    long = long.assign(gene=cells, sign=long.get("sign", 1)).explode("gene", ignore_index=True)
    types, long = long["type"].unique(), long[~long["gene"].str.strip("+-").isin(MISSING)]
    if len(loose := long["gene"][long["type"].isin(MISSING)]):
        raise InputError(f"The markers {show(loose)} have no type. Give each one.")
    negative = long["gene"].str.contains("^-|-$") | (long["sign"] < 0)
    names = long["gene"].str.strip("+-")
    long = long.assign(
        gene=names.groupby(names.str.upper()).transform("first"), sign=1 - 2 * negative
    )
    long = long.drop_duplicates(["type", "gene", "sign"])
    if len(both := long[long.duplicated(["type", "gene"])]):
        raise InputError(
            f"{show(both['gene'])} is both a positive and a negative marker of "
            f"{show(both['type'].unique())}. Keep one."
        )
    table = long.pivot(index="type", columns="gene", values="sign")
    return table.reindex([name for name in types if name not in MISSING]).fillna(0).astype("f4")


def table_kind(path: FilePath) -> str:
    """Tell a table of ``"markers"`` from one of ``"profiles"``."""
    rows = as_rows(path).head(500)
    numbers = rows.iloc[1:, 1:].apply(as_numbers)
    if headed(rows.iloc[0], (*_FOLDS, *_ADJUSTED)) is not None:
        return "markers"
    if all(headed(rows.iloc[0], names) is not None for names in (_TYPES, _GENES)):
        return "markers"
    if not numbers.size or numbers.notna().mean(axis=None) <= 0.5:
        return "markers"
    if numbers.fillna(0).isin([-1, 0, 1]).all(axis=None):
        raise InputError(
            f"{path} holds only zeros and ones, so it could be markers or mean profiles. List "
            "markers in two columns, 'cell_type' and 'gene', or give the levels of expression."
        )
    return "profiles"
