"""Tables of gene pairs between two species."""

from collections.abc import Iterable
from itertools import permutations

import pandas as pd

from scbridge._checks import InputError, show
from scbridge._formats.text import FilePath, read_rows


def _unversioned(names: pd.Series) -> pd.Series:
    return names.str.replace(r"^(ENS[A-Z]*[0-9]+)\.[0-9]+$", r"\1", regex=True)


def _spelled_as(column: pd.Series, names: pd.Series) -> pd.Series:
    """Spell each entry as it is in `names`, or as missing if it is not there."""
    spelling = dict(zip(_unversioned(names), names, strict=True))
    return column.where(column.isin(names), _unversioned(column).map(spelling))


def read_orthologs(
    source: FilePath | pd.DataFrame, reference_names: Iterable[str], query_names: Iterable[str]
) -> pd.DataFrame:
    """Read the gene pairs that join a reference to a query.

    Parameters
    ----------
    source
        A table of gene pairs, reference names first, or a BioMart export. The two columns that
        match the most genes are used; others, and rows with a blank, are ignored.
    reference_names, query_names
        The genes of the two data sets. Ensembl IDs match with or without their version.

    Returns
    -------
    The distinct pairs present in both, spelled as in the data, in columns `reference` and
    `query`. A gene with several orthologs has several rows.
    """
    where = "the ortholog table" if isinstance(source, pd.DataFrame) else str(source)
    if not isinstance(source, pd.DataFrame):
        table = read_rows(source)  # a header is one more row that matches no gene
    elif pd.api.types.is_numeric_dtype(source.index):
        table = source
    else:
        table = source.reset_index(allow_duplicates=True)
    columns = [
        pd.Series(
            column.astype(object).where(column.notna(), "").to_numpy(), dtype=str
        ).str.strip()
        for _, column in table.items()
    ]
    names = [pd.Series(list(side), dtype=str) for side in (reference_names, query_names)]
    reference, query = ([_spelled_as(column, side) for column in columns] for side in names)
    candidates = (
        pd.DataFrame({"reference": reference[i], "query": query[j]}).dropna().drop_duplicates()
        for i, j in permutations(range(len(columns)), 2)
        if reference[i].notna().any() and query[j].notna().any()
    )
    pairs = max(candidates, key=len, default=pd.DataFrame())
    if pairs.empty:
        examples = show([column.iloc[-1] for column in columns if len(column)], 8)
        raise InputError(
            f"No two columns of {where} pair genes of the reference ({show(names[0][:3])}) with "
            f"genes of the query ({show(names[1][:3])}); its last row is {examples}. Give a table "
            "with a column for each species that names genes as the data do."
        )
    return pairs.reset_index(drop=True)
