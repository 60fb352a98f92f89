"""Which modality is the reference, which are queries, and which hold their peaks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from pandas.api.types import is_list_like

from scbridge._checks import InputError, show
from scbridge._data.assays import hinted_assay, holds_peaks
from scbridge._data.limits import check_limit
from scbridge._matrices.matrix import Matrix, spread_rows
from scbridge._matrices.pairing import mispaired_share

_PAIRING_CELLS = 2_000
_MAX_MISPAIRED = 0.05
_JOIN = "Join those of one assay with `anndata.concat`, and tell them apart with `batch_key`."


def as_names(given: Any, keyword: str) -> list[str]:
    """List the names of a keyword that takes one or several."""
    names = list(given) if is_list_like(given) else [given]
    if isinstance(given, Mapping) or any(map(is_list_like, names)):
        raise InputError(f"`{keyword}` is {given!r}. Pass one name, or a plain list of names.")
    return names


def check_present(mdata: MuData, name: str, keyword: str) -> None:
    """Refuse the name of a modality that is not there."""
    if is_list_like(name):
        raise InputError(f"`{keyword}` takes one name, but got {show(name)}. Pass one of them.")
    if name not in mdata.mod:
        raise InputError(
            f"`{keyword}` names the modality {name!r}, but the MuData has {show(mdata.mod)}."
        )


def find_references(mdata: MuData, reference: str | Sequence[str] | None) -> list[str]:
    """Name the labelled modalities."""
    names = dict.fromkeys(as_names(reference, "reference"))
    check_limit(len(names), "references", "`reference`", _JOIN)
    return [find_reference(mdata, name) for name in names] or [find_reference(mdata, None)]


def find_reference(mdata: MuData, reference: str | None) -> str:
    """Name the labelled modality."""
    if reference is not None:
        check_present(mdata, reference, "reference")
        return reference
    for name in ("reference", "rna"):
        if name in mdata.mod:
            return name
    raise InputError(
        "No modality is called 'reference' or 'rna'. Set `reference` to the labelled one: "
        f"{show(mdata.mod)}."
    )


def find_queries(
    mdata: MuData,
    query: str | Sequence[str] | None,
    references: Sequence[str],
    partners: Sequence[str] = (),
    *,
    of_peaks: bool = False,
) -> list[str]:
    """Name the modalities to label. The `partners` of queries are not among them by default.

    Gene activity goes before peaks, unless the reference is itself `of_peaks`.
    """
    if query is None:
        others = [name for name in mdata.mod if name not in (*references, *partners)]
        candidates = [
            name for name in others if holds_peaks(mdata[name], name) == of_peaks
        ] or others
        if len(candidates) != 1:
            raise InputError(
                f"Cannot tell which modality to label: besides the reference there are "
                f"{show(candidates)}. Add the query to the MuData, or set `query` to one or more "
                "modalities."
            )
        return candidates
    names = list(dict.fromkeys(as_names(query, "query")))
    check_limit(len(names), "queries", "`query`", _JOIN)
    for name in names:
        check_present(mdata, name, "query")
    if not names or set(references) & set(names):
        raise InputError(
            f"`query` must name modalities other than the reference {show(references)}."
        )
    return names


def peak_rows(mdata: MuData, query: str, peaks: str) -> np.ndarray | None:
    """Give the row of `peaks` for each cell of `query`, or None if they do not all have one."""
    ours, theirs = mdata[query].obs_names, mdata[peaks].obs_names
    if ours.equals(theirs):
        return np.arange(len(ours))
    if ours.is_unique and theirs.is_unique and ours.isin(theirs).all():
        return theirs.get_indexer(ours)
    return None


def require_peak_rows(mdata: MuData, query: str, peaks: str) -> np.ndarray:
    """Give `peak_rows`, or say why the cells do not match."""
    rows = peak_rows(mdata, query, peaks)
    if rows is None:
        raise InputError(
            f"The cells of {query!r} ({show(mdata[query].obs_names[:2])}) cannot all be found, "
            f"once each, in the peaks {peaks!r} ({show(mdata[peaks].obs_names[:2])}). Give both "
            "the same cells under the same names, or pass `peaks=False`."
        )
    return rows


def pair_rows(mdata: MuData, query: str, partner: str) -> np.ndarray:
    """Give the row of `partner` that has the name of each cell of `query`, or -1."""
    for name in (query, partner):
        if not (names := mdata[name].obs_names).is_unique:
            raise InputError(
                f"The cells of {query!r} and {partner!r} are paired by name, but {name!r} repeats "
                f"{show(names[names.duplicated()].unique(), 3)}. Give each nucleus a name of its "
                "own, the same in both, such as its sample and its barcode."
            )
    return mdata[partner].obs_names.get_indexer(mdata[query].obs_names)


def _are_row_names(names: pd.Index) -> bool:
    """Tell names that repeat or only count the rows, and so do not say which cell is which."""
    first = names[:_PAIRING_CELLS].astype(str)
    numbers = pd.to_numeric(first.str.extract(r"^\D*(\d+)$", expand=False))
    return not names.is_unique or bool((np.diff(numbers) == 1).all())


def check_same_cells(mdata: MuData, genes: Matrix, peaks: Matrix, cuts: np.ndarray) -> None:
    """Refuse rows that are paired by their position alone, and whose depths disagree.

    Rows below their `cuts` are droplets, whose depths are mostly noise.
    """
    if not (_are_row_names(genes.adata.obs_names) or _are_row_names(peaks.adata.obs_names)):
        return
    theirs = require_peak_rows(mdata, genes.modality, peaks.modality)
    ours = spread_rows(len(theirs), _PAIRING_CELLS)
    ours = ours[genes.depths(ours, counts=genes.kind == "integers") >= cuts[ours]]
    if not len(ours):
        return
    found = genes.depths(ours, counts=False), peaks.depths(theirs[ours], counts=False)
    if (share := mispaired_share(*found)) > _MAX_MISPAIRED:
        raise InputError(
            f"The rows of {genes.modality!r} and of the peaks {peaks.modality!r} are not the same "
            f"cells: their depths show about {share:.0%} of them in another order, and names such "
            f"as {show(genes.adata.obs_names[:2])} cannot match them. Put each cell's barcode in "
            "the `obs_names` of both, or pass `peaks=False`."
        )


def find_peaks(
    mdata: MuData, query: str, queries: Sequence[str], peaks: object, assay: str | None
) -> str | None:
    """Name the modality with a query's peaks, given the user's `peaks` and `assay`, if any."""
    if peaks is False:
        return None
    if holds_peaks(mdata[query], query, assay):
        return query
    if isinstance(peaks, str):
        check_present(mdata, peaks, "peaks")
        if not holds_peaks(mdata[peaks], peaks, "atac"):
            raise InputError(
                f"`peaks` names the modality {peaks!r}, whose features "
                f"({show(mdata[peaks].var_names[:2])}) are not intervals such as 'chr1:100-200'. "
                "Name the modality with the peaks."
            )
        require_peak_rows(mdata, query, peaks)
        return peaks
    assay = assay or hinted_assay(mdata[query], query)
    if assay not in (None, "atac"):
        return None
    spare = [name for name in mdata.mod if holds_peaks(mdata[name], name)]
    fitting = [name for name in spare if peak_rows(mdata, query, name) is not None]
    if len(fitting) > 1:
        raise InputError(f"{show(fitting)} all hold peaks of {query!r}. Set `peaks` to one.")
    if fitting:
        return fitting[0]
    is_atac = assay == "atac"
    others = [name for name in mdata.mod if name not in (query, *spare)]
    for name in spare:  # peaks that were meant for this query must not be left out in silence
        most_cells = mdata[query].obs_names.isin(mdata[name].obs_names).mean() > 0.5
        unclaimed = all(peak_rows(mdata, other, name) is None for other in others)
        if most_cells or (is_atac and unclaimed and name not in queries):
            require_peak_rows(mdata, query, name)
    return None
