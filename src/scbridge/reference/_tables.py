"""Reading a table of mean profiles, in either orientation and on any scale."""

from collections.abc import Mapping
from os import PathLike

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._formats.markers import GENE_HEADINGS, TYPE_HEADINGS, headed
from scbridge._formats.text import MISSING, FilePath, as_numbers, as_rows, counts_rows
from scbridge._matrices.values import log_base

_REPLICATE = r"(?i)[ ._-]+(r|rep|replicate|donor|sample)[ ._-]?\d+$"
_NO_LEVELS = r"(grand )?total|sum|start|end|(gene.?)?length|entrez.*|gene.?id|chr(om.*)?"
_NUMBERED = r"[ ._-]+\d+$"
#: Levels that were not logged have a largest value that is many times their usual one.
_MAX_LOGGED_RANGE = 100
#: The logarithm in base two of any count stays below this.
_MAX_LOGGED = 30
#: The natural logarithm of counts per 10,000 stays below this, and bulk data is in base two.
_MAX_NATURAL = 10


def _numbers(source: pd.DataFrame | FilePath) -> tuple[pd.DataFrame, str]:
    """Give a table's numbers under their row and column names, and the heading of the rows."""
    if not isinstance(source, pd.DataFrame | str | PathLike):
        raise InputError(
            "Give the profiles as a DataFrame or a path. For cells, use `Reference.fit`."
        )
    if isinstance(source, pd.DataFrame):
        source = source.set_axis(source.columns.get_level_values(0), axis=1)
        if source.select_dtypes("number").shape == source.shape:
            return source.rename(index=str, columns=str).astype(float), str(
                source.index.name or ""
            )
    rows = as_rows(source)
    header, body = rows.iloc[0], rows[1:]
    values, filled = body.apply(as_numbers), ~body.isin(MISSING)
    is_text = values.notna().sum() <= filled.sum() / 2
    is_text[0] |= not header[0] and counts_rows(rows[0])
    names = header[is_text & values.isna().any()]
    if not len(names):
        raise InputError("The profiles have no column of names. Put the genes in the first one.")
    by_heading = (headed(names, headings) for headings in (TYPE_HEADINGS, GENE_HEADINGS))
    named = names.index[next((i for i in by_heading if i is not None), 0)]
    values = values.loc[:, ~is_text]
    if (bad := values.isna() & filled[values.columns]).any(axis=None):
        line, column = bad.stack().idxmax()
        raise InputError(
            f"Row {line:,} of the profiles has {body.loc[line, column]!r} under "
            f"{header[column]!r}, which is no number. Correct it, or leave that row out."
        )
    if not (values == 0).any(axis=None):  # a table without a zero has left them blank
        values = values.mask(body[values.columns] == "", 0)
    return values.set_axis(body[named]).set_axis(header[values.columns], axis=1), header[named]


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
    narrow = positive.max() < min(_MAX_LOGGED, _MAX_LOGGED_RANGE * positive.mean())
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
    counted = pd.Series(types.str.extract(r"(\d+)$", expand=False), dtype=float).groupby(stems)
    if (
        stems.nunique() > 1
        and (counted.size() > 1).all()
        and (counted.max() <= counted.size()).all()
    ):
        types = stems
    if types.has_duplicates:
        logger.info(
            f"The {len(names)} profiles are taken as replicates of {show(types.unique(), 30)}. "
            "To choose their types yourself, rename them, or in Python pass `labels`."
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
    is_level = [~names.astype(str).str.fullmatch(_NO_LEVELS, case=False) for names in table.axes]
    table = _by_type(table.loc[is_level[0], is_level[1]], corner)
    if table.index.str.contains("[ACGT]{12}").mean() > 0.5:
        raise InputError(
            f"The table holds single cells ({show(table.index[:2])}), and no mean profiles. Save "
            "them with their labels as .h5ad: anndata.AnnData(table.T).write_h5ad('cells.h5ad')."
        )
    whole = np.isfinite(table).all().to_numpy()
    if whole.mean() < 0.5:
        raise InputError(
            f"Most genes lack a value in {show(table.index[table.isna().any(axis=1)])}. Fill in "
            "the zeros, or leave those profiles out."
        )
    table = table.loc[:, ~table.columns.isin(MISSING) & whole]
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
