"""Lists of marker genes, with or without the type that each marks."""

import re
from collections.abc import Callable

import pandas as pd

from scbridge._checks import InputError, show
from scbridge._formats.text import MISSING, FilePath, plain_heading, read_rows

# The likeliest first. They include those of Seurat's and scanpy's tables of markers.
GENE_HEADINGS = (
    *("gene", "genesymbol", "officialgenesymbol", "symbol", "genename", "markergene", "marker"),
    *("positivemarker", "feature", "protein", "geneid", "name"),
)
TYPE_HEADINGS = ("celltype", "type", "cellname", "label", "cluster", "group")


def headed(header: pd.Series, headings: tuple[str, ...]) -> int | None:
    """Find the column with the likeliest of some `headings`, in the singular or the plural."""
    plain = [plain_heading(cell).removesuffix("s") for cell in header]
    return next((plain.index(name) for name in headings if name in plain), None)


def _genes_in(cell: str, is_gene: Callable[[str], bool]) -> list[str]:
    """Split a cell that lists several genes."""
    names = [cell] if is_gene(cell) else re.split(r"[,;|\s]+", cell)
    return [name for name in names if name not in MISSING]


def _columns(
    rows: pd.DataFrame, is_gene: Callable[[str], bool], path: FilePath
) -> tuple[pd.Series, pd.Series | None]:
    """Find the genes and their types, by their headings or else by what the columns hold."""
    for line, header in rows.head(10).iterrows():  # a list of one column keeps its title
        if (genes := headed(header, GENE_HEADINGS)) is not None:
            body, types = rows[rows.index > line], headed(header, TYPE_HEADINGS)
            if types is None and rows.shape[1] == 2 and header[1 - genes]:
                types = 1 - genes
            return body[genes], None if types is None else body[types]
        if any(map(is_gene, header)):
            break
    if 1 in rows.shape:
        return pd.Series(rows.to_numpy().ravel()), None
    known = rows.map(lambda cell: any(map(is_gene, _genes_in(cell, is_gene)))).sum()
    # Types are often named after genes, so a second column of genes could be either.
    if rows.shape[1] > 2 or known.min() > known.max() / 2:
        raise InputError(
            f"Cannot tell which column of {path} holds the genes; its first row is "
            f"{show(rows.iloc[0])}. Give it a column headed 'gene' and, if you have types, one "
            "headed 'cell_type'."
        )
    genes = int(known.argmax())
    return rows[genes], rows[1 - genes]


def read_markers(path: FilePath, is_gene: Callable[[str], bool]) -> dict[str, list[str]]:
    """Read the genes of each type in the file's order. Genes without a type are under ``""``."""
    cells, types = _columns(read_rows(path), is_gene, path)
    markers: dict[str, list[str]] = {}
    for cell, name in zip(cells, [""] * len(cells) if types is None else types, strict=True):
        markers.setdefault("" if name in MISSING else name, []).extend(_genes_in(cell, is_gene))
    return markers
