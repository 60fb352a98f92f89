"""Which modality is the reference, which are queries, and what each of them measures."""

import re
from collections.abc import Sequence

import numpy as np
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._input.genes import feature_names
from scbridge.pp._intervals import are_intervals

ASSAYS = ("rna", "atac", "protein")
_ASSAY_WORDS = {
    "atac": r"atac|activit|gene_?score|peak|chromatin",
    "protein": r"prot|adt|antibod",
    "rna": r"rna|gex|expression",
}
_FEW_FEATURES = 500
_DENSE_PANEL = 0.5


def check_present(mdata: MuData, name: str, keyword: str) -> None:
    """Refuse the name of a modality that is not there."""
    if name not in mdata.mod:
        raise InputError(
            f"`{keyword}` names the modality {name!r}, but the MuData has {show(mdata.mod)}."
        )


def holds_peaks(mdata: MuData, name: str) -> bool:
    """Tell whether a modality's features are genomic intervals."""
    return are_intervals(feature_names(mdata[name].var.iloc[:1000], name))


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
    mdata: MuData, query: str | Sequence[str] | None, reference: str | None
) -> list[str]:
    """Name the modalities to label."""
    if query is None:
        others = [name for name in mdata.mod if name != reference]
        candidates = [name for name in others if not holds_peaks(mdata, name)] or others
        if len(candidates) != 1:
            raise InputError(
                f"Cannot tell which modality to label: besides the reference there are "
                f"{show(candidates)}. Add the query to the MuData, or set `query` to one or more "
                "modalities."
            )
        return candidates
    names = list(dict.fromkeys([query] if isinstance(query, str) else query))
    for name in names:
        check_present(mdata, name, "query")
    if not names or reference in names:
        raise InputError(f"`query` must name modalities other than the reference {reference!r}.")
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


def find_peaks(mdata: MuData, query: str, peaks: object, taken: Sequence[str]) -> str | None:
    """Name the modality of intervals that has this query's cells, if there is one."""
    if peaks is False:
        return None
    if isinstance(peaks, str):
        check_present(mdata, peaks, "peaks")
        require_peak_rows(mdata, query, peaks)
        return peaks
    spare = [name for name in mdata.mod if name not in taken and holds_peaks(mdata, name)]
    fitting = [name for name in spare if peak_rows(mdata, query, name) is not None]
    if len(fitting) > 1:
        raise InputError(f"{show(fitting)} all hold peaks of {query!r}. Set `peaks` to one.")
    if not fitting and guess_assay(mdata, query) == "atac":
        others = [name for name in taken if name != query and guess_assay(mdata, name) == "atac"]
        for name in spare:  # peaks that belong to no query were meant for this one
            if all(peak_rows(mdata, other, name) is None for other in others):
                require_peak_rows(mdata, query, name)
    return fitting[0] if fitting else None


def guess_assay(mdata: MuData, name: str, *, has_peaks: bool = False, usual: str = "rna") -> str:
    """Tell the assay from the modality's name or, failing that, from its features."""
    adata = mdata[name]
    if holds_peaks(mdata, name):
        return "atac"
    for assay, words in _ASSAY_WORDS.items():
        if re.search(words, name, re.IGNORECASE):
            return assay
    if has_peaks or "gene_activity" in adata.uns:
        return "atac"
    if "feature_types" in adata.var and (adata.var["feature_types"] == "Antibody Capture").all():
        return "protein"
    # An antibody panel is small, and most of its features are named for a CD antigen.
    antigens = adata.var_names.astype(str).str.contains(r"(?:^|[^A-Za-z])CD\d").mean()
    return "protein" if adata.n_vars < _FEW_FEATURES and antigens > _DENSE_PANEL else usual
