"""Peaks that mark a type, or that change within it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._findings.peaks import Peaks
from scbridge._findings.pseudobulk import compare
from scbridge._keys import UNKNOWN
from scbridge._linalg import averaging
from scbridge._results import Data, Results
from scbridge.tl._composition import check_transfer
from scbridge.tl._design import Design
from scbridge.tl._types import Typed

#: A sample counts for a type from this many cells. Without samples, cells go into so many pools.
_MIN_CELLS, _POOLS = 5, 4


def _pools(codes: np.ndarray) -> np.ndarray:
    """Deal each type's cells out at random."""
    shuffled = pd.Series(codes).sample(frac=1, random_state=0)
    return shuffled.groupby(shuffled).cumcount().sort_index().to_numpy() % _POOLS


def differential_peaks(
    mdata: Data,
    sample_key: str | None = None,
    condition_key: str | None = None,
    *,
    level: str | None = None,
    conditions: Sequence[object] | None = None,
    layer: str | None = None,
    query: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Find each type's marker peaks or, given a condition, the peaks that change within it.

    Counts are summed by type and sample, and tested by a negative binomial quasi-likelihood test.

    Parameters
    ----------
    mdata
        The MuData that holds results, and the query's peaks. It is not changed.
    sample_key
        A column of the query, whose samples are the replicates. Without it, markers are tested
        between four random pools of cells, and so describe this data set alone.
    condition_key, conditions
        As in :func:`compare_proportions`. A condition needs `sample_key`.
    level
        With nested labels, one of the columns of `labels_key`. By default the finest.
    layer
        The layer with the peaks' counts. By default they are looked for as in `setup_mudata`.
    query
        The query, if there are several.
    key
        The prefix of the results. Needed only if there are several.

    Returns
    -------
    A row for each type and each peak with enough counts, with the columns ``cell_type``, ``peak``,
    ``log2_ratio``, ``p_value`` and ``q_value``, the lowest p-value of each type first. For
    markers, the ratio is to all other cells, and only a rise is tested. With a condition, it is to
    the baseline. The q-values hold within each type.
    """
    results = Results(mdata, key)
    query = results.one_query(query)
    check_transfer(results, query)
    if sample_key is None and condition_key is not None:
        raise InputError(
            "A condition is tested between samples, since the cells of one sample are not "
            "replicates. Set `sample_key` to the column of donors or samples."
        )
    typed, peaks, second = Typed.of(results, query, level), Peaks.of(results, query, layer), None
    if sample_key is None:
        samples = _pools(typed.codes)
    elif condition_key is None:
        groups = pd.Series(results.groups(query, sample_key, "sample_key")[0])
        samples = pd.factorize(groups.mask(groups == ""))[0]
    else:
        design = Design.of(results.mdata, query, sample_key, condition_key, conditions)
        samples, second = design.codes, design.second
    if samples.max() < 1:
        raise InputError(
            f"{sample_key!r} has one sample, and so no replicates. Leave out `sample_key`."
        )
    n, n_types = samples.max() + 1, len(typed.names)
    sizes = typed.counts(samples, n)
    cells = np.flatnonzero(np.minimum(samples, typed.codes) >= 0)
    sums = peaks.sums(cells, averaging((typed.codes * n + samples)[cells], n * n_types))
    everything = sum(
        sums[k * n : (k + 1) * n].toarray() for k in range(n_types * (second is None))
    )
    tables, few = {}, []
    for k, name in enumerate(typed.names):
        if name == UNKNOWN or not sizes[:, k].any():
            continue
        counts, cells, side = sums[k * n : (k + 1) * n].toarray(), sizes[:, k], second
        if side is None:
            counts, side = np.vstack([everything - counts, counts]), np.arange(2 * n) >= n
            cells = np.r_[sizes.sum(axis=1) - cells, cells]
        kept = cells >= _MIN_CELLS
        if min(side[kept].sum(), (~side[kept]).sum()) < 2:
            few.append(name)
            continue
        table = compare(counts[kept], side[kept], raised=second is None).sort_values("p_value")
        tables[name] = table.set_axis(pd.Index(peaks.names[table.index.astype(int)]))
    said = f"{show(few)} have {_MIN_CELLS} cells in fewer than two samples a side"
    if not tables:
        raise InputError(f"No type can be tested: {said}. Use a coarser `level`, or more cells.")
    if few:
        logger.warning(f"{said}, and are not tested.")
    return pd.concat(tables, names=["cell_type", "peak"]).reset_index()
