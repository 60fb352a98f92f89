"""Reading a table of mean profiles, in either orientation and on any scale."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._formats.markers import GENE_HEADINGS, TYPE_HEADINGS, headed
from scbridge._formats.text import MISSING, FilePath, as_numbers, as_rows, counts_rows
from scbridge._matrices.values import MAX_LOGGED, log_base

_REPLICATE = r"(?i)[ ._-]+(r|rep|replicate|donor|sample)[ ._-]?\d+$"
_NUMBERED = r"[ ._-]+\d+$"
#: Levels that were not logged have a largest value that is many times their usual one.
_MAX_LOGGED_RANGE = 100
#: The natural logarithm of counts per 10,000 stays below this, and bulk data is in base two.
_MAX_NATURAL = 10


def _numbers(source: pd.DataFrame | FilePath) -> tuple[pd.DataFrame, str]:
    """Give a table's numbers under their row and column names, and the heading of the rows."""
    if isinstance(source, pd.DataFrame) and source.select_dtypes("number").shape == source.shape:
        table = source.rename(index=str, columns=str).astype(float)
        return table, str(source.index.name or "")
    rows = as_rows(source)
    if not rows.iloc[0, 0] and counts_rows(rows[0]) and as_numbers(rows[1][1:]).isna().all():
        rows = rows.iloc[:, 1:]
    header, body = rows.iloc[0], rows[1:]
    values = body.iloc[:, 1:].apply(as_numbers)
    values = values.loc[:, values.notna().mean() > 0.5]  # without further names or descriptions
    names = body.drop(columns=values.columns)
    named = headed(header[names.columns], GENE_HEADINGS) or 0
    if (bad := values.isna() & ~body[values.columns].isin(MISSING)).any(axis=None):
        line, column = bad.stack().idxmax()
        raise InputError(
            f"Row {line:,} of the profiles has {body.loc[line, column]!r} under "
            f"{header[column]!r}, which is no number. Correct it, or leave that row out."
        )
    table = values.set_axis(names.iloc[:, named]).set_axis(header[values.columns], axis=1)
    return table, header[names.columns[named]]


def _by_type(table: pd.DataFrame, corner: str) -> pd.DataFrame:
    """Turn a table so that its rows are the types. The genes are the longer side."""
    longer, heading = table.shape[0] / table.shape[1], pd.Series([corner])
    if headed(heading, TYPE_HEADINGS) is not None:
        return table
    if headed(heading, GENE_HEADINGS[:-1]) is not None or longer >= 2:
        return table.T
    if longer > 0.5:
        raise InputError(
            f"Cannot tell whether the {len(table)} rows of the profiles ({show(table.index[:3])}) "
            "are genes or types. Head their names 'gene' or 'cell_type'."
        )
    return table


def _unlogged(values: np.ndarray, input_scale: str | None) -> np.ndarray:
    positive = values[values > 0]
    narrow = positive.max() < min(MAX_LOGGED + 1, _MAX_LOGGED_RANGE * positive.mean())
    is_logged = values.min() < 0 or (narrow and (positive % 1).any())
    if values.min() < 0 and (input_scale == "counts" or abs(values.mean(0)).max() < 0.01):
        raise InputError(
            "The profiles have negative values, as scaled genes or fold changes do. Give counts, "
            "TPM or their logarithms."
        )
    if not (is_logged if input_scale is None else input_scale == "normalized"):
        return values
    base = log_base(sparse.csr_matrix(values)) or (2 if values.max() > _MAX_NATURAL else np.e)
    return base**values - base ** min(values.min(), 0)


def _types(names: pd.Index, labels: Mapping[str, str] | None) -> pd.Index:
    """Give the type of each profile. Replicates share a name, apart from their numbers."""
    if labels is not None:
        if missing := [name for name in labels if name not in names]:
            raise InputError(
                f"`labels` names {show(missing)}, but the profiles are {show(names)}."
            )
        return names.map(lambda name: str(labels.get(name, name)))
    types = names.str.replace(_REPLICATE, "", regex=True)
    stems = types.str.replace(_NUMBERED, "", regex=True)
    if stems.nunique() > 1 and stems.duplicated(keep=False).all():
        types = stems
    if types.has_duplicates:
        logger.info(
            f"The {len(names)} profiles are taken as replicates of {show(types.unique(), 30)}. "
            "To choose their types yourself, pass `labels`."
        )
    return types


def read_profiles(
    source: pd.DataFrame | FilePath, labels: Mapping[str, str] | None, input_scale: str | None
) -> pd.DataFrame:
    """Give profiles × genes levels that are not logged, indexed by type."""
    table, corner = _numbers(source)
    if min(table.shape) < 2:
        raise InputError(
            "The table has fewer than two rows or columns of numbers. Give genes × types levels, "
            "or pass a list of genes to `Reference.from_markers`."
        )
    table = _by_type(table, corner)
    if table.index.str.contains("[ACGT]{12}").mean() > 0.5:
        raise InputError(
            f"The table holds single cells ({show(table.index[:2])}), and no mean profiles. Save "
            "them with their labels as .h5ad: anndata.AnnData(table.T).write_h5ad('cells.h5ad')."
        )
    table = table.loc[:, ~table.columns.isin(MISSING) & np.isfinite(table).all().to_numpy()]
    if table.index.isin(MISSING).any() or not (table > 0).any(axis=1).all():
        raise InputError("A profile has no name, or no gene above zero. Name it, or leave it out.")
    if table.isin([0, 1]).all(axis=None):
        raise InputError(
            "The table holds only zeros and ones, and so no levels. Pass it to "
            "`Reference.from_markers`."
        )
    values = _unlogged(table.to_numpy(float), input_scale)
    table = pd.DataFrame(values, _types(table.index, labels), table.columns)
    return table.T.groupby(level=0, sort=False).sum().T
