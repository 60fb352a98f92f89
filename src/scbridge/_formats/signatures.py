"""Marker lists that stand in for a reference: each type's positive and negative genes."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._formats.markers import GENE_HEADINGS, TYPE_HEADINGS, headed
from scbridge._formats.text import MISSING, FilePath, as_numbers, as_rows, counts_rows

__all__ = ["MarkerList", "read_signatures", "table_kind"]

MarkerList: TypeAlias = Mapping[str, str | Iterable[str]] | pd.DataFrame | FilePath

_FOLDS = ("avglog2fc", "avglogfc", "logfoldchange", "log2foldchange", "log2fc", "logfc", "avgdiff")
_ADJUSTED = ("pvaladj", "pvalsadj", "padj", "adjpval", "fdr", "qvalue")
_SIGNS = ("direction", "sign", "markertype", "polarity", "expression")
_NEGATIVE, _POSITIVE = r"neg(ative)?|down|low|-|−|-1", r"pos(itive)?|up|high|\+|\+?1|"
_GENE_LIKE = r"[A-Z][A-Z0-9]{2,}(-\w+)?[+−-]?|[A-Z][a-z]+\d\w*[+−-]?|ENS\w+\d"
#: Of a test's table, the largest fold changes are taken among each type's most significant genes.
_KEPT, _SIGNIFICANT, _CUT = 30, 100, 0.05


def _gene_share(cells: pd.Series) -> float:
    return float(np.nan_to_num(cells[cells != ""].str.fullmatch(_GENE_LIKE).mean()))


def _best_of_test(long: pd.DataFrame, body: pd.DataFrame, header: pd.Series) -> pd.DataFrame:
    """Cut a table of Seurat's or scanpy's down to each type's best markers."""
    if (fold := headed(header, _FOLDS)) is None:
        return long
    adjusted = headed(header, _ADJUSTED)
    p_values = 0.0 if adjusted is None else as_numbers(body[adjusted])
    long = long.assign(fold=as_numbers(body[fold]), p=p_values).sort_values("p", kind="stable")
    passed = long[(long["fold"] > 0) & (long["p"] < _CUT)].groupby("type").head(_SIGNIFICANT)
    best = passed.sort_values("fold", ascending=False, kind="stable").groupby("type").head(_KEPT)
    return long.assign(gene=long["gene"].where(long.index.isin(best.index), "")).sort_index()


def _with_signs(long: pd.DataFrame, signs: pd.Series) -> pd.DataFrame:
    negative = signs.str.fullmatch(_NEGATIVE, case=False)
    if len(other := signs[~negative & ~signs.str.fullmatch(_POSITIVE, case=False)]):
        raise InputError(
            f"The markers' directions include {show(other.unique())}. Write 'positive' or "
            "'negative', or leave that column out."
        )
    return long.assign(sign=np.where(negative, -1, 1))


def _of_two_columns(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Find the types beside their genes, unless the columns are the genes of two types."""
    header, body = rows.iloc[0], rows[1:]
    listed = rows.apply(lambda column: column.str.contains(r"[,;|]").mean() > 0.5)
    repeats = rows.apply(lambda column: column[column != ""].duplicated().mean() > 0.3)
    if (genes := headed(header, GENE_HEADINGS)) is not None:
        first = 1 - genes
    elif (types := headed(header, TYPE_HEADINGS)) is not None:
        first = types
    elif listed.any():
        first, body = int(listed.argmin()), rows
    elif repeats.any():
        first = int(repeats.argmax())
        body = rows if header[first] in set(body[first]) else body
    else:
        return None
    return pd.DataFrame({"type": body[first], "gene": body[1 - first]})


def _long(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the columns type and gene, and maybe sign, of a table in any of its forms."""
    header, body = rows.iloc[0], rows[1:]
    types, genes = headed(header, TYPE_HEADINGS), headed(header, GENE_HEADINGS)
    if types is not None and genes is not None:
        # A spreadsheet often names a type only in the first of its rows.
        named = body[types].mask(body[types] == "").ffill().fillna("")
        long = pd.DataFrame({"type": named, "gene": body[genes]})
        if (signs := headed(header, _SIGNS)) is not None:
            long = _with_signs(long, body[signs])
        if (against := headed(header, ("negativemarker", "negativegene", "negative"))) is not None:
            long = pd.concat([long.assign(sign=1), long.assign(gene=body[against], sign=-1)])
        return _best_of_test(long, body, header)
    if rows.shape[1] > 2 and not header[0] and counts_rows(rows[0]):
        return _long(rows.iloc[:, 1:].set_axis(range(rows.shape[1] - 1), axis=1))
    if (numbers := body.iloc[:, 1:].apply(as_numbers)).isin([-1, 0, 1]).all(axis=None):
        if rows.shape[1] > 2:  # a gene in each row, and a mark under each of its types
            long = numbers.set_axis(body[0]).set_axis(header[1:], axis=1).stack()
            long = long.rename_axis(["gene", "type"]).rename("sign").reset_index()
            return long[long["sign"] != 0]
    elif numbers.notna().mean(axis=None) > 0.5:
        raise InputError(
            "The table holds numbers, and no columns headed 'cell_type' and 'gene'. Head those of "
            "a list of markers so. For mean expression, use `Reference.from_profiles`."
        )
    if rows.shape[1] == 2 and (pairs := _of_two_columns(rows)) is not None:
        return pairs
    if rows.shape[1] < 2:
        raise InputError("The list has one column, and so no types. Add a column 'cell_type'.")
    if types == 0 or _gene_share(header[1:]) > max(_gene_share(body[0]), 0.5):  # a row for each
        rows = rows[1:] if types == 0 else rows
        return rows.melt(0, value_name="gene").rename(columns={0: "type"})
    if (header == "").any():
        raise InputError("A column of the markers has no heading. Head each with its cell type.")
    return body.set_axis(header, axis=1).melt(var_name="type", value_name="gene")


def read_signatures(markers: MarkerList) -> pd.DataFrame:
    """Give types × genes values: 1 for a marker, -1 for a gene that the type lacks, or else 0."""
    if isinstance(markers, Mapping):
        lists = {
            name: genes if isinstance(genes, str) else ",".join(map(str, genes))
            for name, genes in markers.items()
        }
        long = pd.DataFrame(
            {"type": [str(name).strip() for name in lists], "gene": list(lists.values())},
            dtype=object,
        )
    elif isinstance(markers, pd.DataFrame | str | PathLike):
        long = _long(as_rows(markers))
    else:
        raise InputError("Give the markers as a mapping from types to genes, a table or a path.")
    long = long.assign(gene=long["gene"].map(lambda cell: re.split(r"[,;|\s]+", cell)))
    long = long.assign(sign=long.get("sign", 1)).explode("gene", ignore_index=True)
    types, long = long["type"].unique(), long[~long["gene"].isin(MISSING)]
    if long["type"].isin(MISSING).any():
        raise InputError(
            f"The markers {show(long['gene'][long['type'].isin(MISSING)])} have no type."
        )
    negative = long["gene"].str.contains("^[−-]|[−-]$") | (long["sign"] < 0)
    names = long["gene"].str.strip("+−-")
    long = long.assign(
        gene=names.groupby(names.str.upper()).transform("first"), sign=1 - 2 * negative
    )
    long = long[long["gene"] != ""].drop_duplicates(["type", "gene", "sign"])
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
    if all(headed(rows.iloc[0], names) is not None for names in (TYPE_HEADINGS, GENE_HEADINGS)):
        return "markers"
    if not numbers.size or numbers.notna().mean(axis=None) <= 0.5:
        return "markers"
    if numbers.fillna(0).isin([-1, 0, 1]).all(axis=None):
        raise InputError(
            f"{path} holds only zeros and ones, so it could be markers or mean profiles. List "
            "markers in two columns, 'cell_type' and 'gene', or give the levels of expression."
        )
    return "profiles"
