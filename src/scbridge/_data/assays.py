"""What a modality measures: told from its features and values, and else from its name."""

import re
from collections.abc import Iterable

from anndata import AnnData

from scbridge._checks import InputError
from scbridge._data.genes import are_donor_genes, feature_names
from scbridge._matrices.feature_types import assay_columns, feature_types
from scbridge._matrices.matrix import Matrix, find_matrix
from scbridge._matrices.signature import PANEL, Signature
from scbridge.pp._intervals import are_intervals

ASSAYS = ("rna", "atac", "protein")
_WORDS = {
    "atac": r"atac|activit|gene_?score|peak|chromatin",
    "protein": r"prot(?!o)|adt|antibod",
    "rna": r"(?<![a-z]e)rna|rna(?![lt])|gex|expression",  # but not "maternal"
}
# A file is also named for its study, as in "chromatin_mutants", so fewer words tell.
_FILE_WORDS = r"atac|activity|gene_?score|protein|(?<![a-z])(adt|(s[cn])?rna)(?![a-z])"
#: A name that is nothing but an assay's, and so says more than a word within a longer one.
_PLAIN = r"((s[cn])?(rna|atac)|gex|adt|prot(eins?)?|gene_?(activity|scores?)|activity)_?\d*"
_SHOWN = {"rna": "RNA", "atac": "gene activity", "protein": "antibodies", None: "genes"}
_PROBE_CELLS = 1_000


def file_hint(name: str) -> str:
    """Give the name of a file if a word in it tells an assay, or else ``""``."""
    return name if re.search(_FILE_WORDS, name.lower()) else ""


def _named_assay(name: str) -> str | None:
    named = [a for a, words in _WORDS.items() if re.search(words, name, re.IGNORECASE)]
    return named[0] if len(named) == 1 else None


def _is_plain(name: str) -> bool:
    return re.fullmatch(_PLAIN, name, re.IGNORECASE) is not None


def holds_peaks(adata: AnnData, name: str = "", assay: str | None = None) -> bool:
    """Tell whether the features that are read of a modality are genomic intervals."""
    var = adata.var
    columns = assay_columns(var, assay or _named_assay(name) or "rna")
    var = var.iloc[slice(None) if columns is None else columns, :0]
    return are_intervals(feature_names(var.iloc[:: max(1, len(var) // 500)], name))


def _assay_of_features(adata: AnnData, name: str, usual: str) -> str | None:
    """Give the assay that the features show. Of several types, a plain name chooses one."""
    if holds_peaks(adata, name) or "gene_activity" in adata.uns:
        return "atac"
    found, chosen = feature_types(adata.var), _named_assay(name) if _is_plain(name) else None
    types = set() if found is None else set(found)
    if "antibodies" in types and ((chosen or usual) == "protein" or "genes" not in types):
        return "protein"
    if len(types) > 1 and chosen is None:
        return "rna"
    # An antibody panel is small, and most of its features are named for a CD antigen.
    if 0 < adata.n_vars < PANEL:
        antigens = adata.var_names.astype(str).str.contains(r"(?:^|[^A-Za-z])CD\d")
        return "protein" if antigens.mean() > 0.5 else None
    return None


def hinted_assay(adata: AnnData, name: str, usual: str = "rna") -> str | None:
    """Give the assay that a modality's features or name suggest, without reading its values."""
    return _assay_of_features(adata, name, usual) or _named_assay(name)


def _signature(matrix: Matrix) -> Signature:
    """Measure the values, but not the mitochondrial ones: a cell has many copies of that DNA."""
    donor = are_donor_genes(feature_names(matrix.var, matrix.modality))
    return Signature.of(matrix.unlogged_probe(_PROBE_CELLS)[:, ~donor])


def guess_assay(
    adata: AnnData,
    name: str,
    *,
    hint: str | None = None,
    layer: str | None = None,
    with_peaks: bool = False,
    usual: str = "rna",
) -> str | None:
    """Tell a modality's assay, or give None if nothing does. Refuse a name that is untrue.

    `hint` stands in for its name. `usual` is the assay of the data that it goes with.
    """
    hint = name if hint is None else hint
    if assay := _assay_of_features(adata, hint, usual):
        return assay
    named, is_panel = _named_assay(hint), adata.n_vars < PANEL
    expected = named or ("atac" if with_peaks else None)
    if is_panel and (expected or usual) == "protein":
        matrix = find_matrix(adata, name, "protein", layer)
        if named is None or _is_plain(hint) or matrix.probe().min() < 0:
            return "protein"
    values = _signature(find_matrix(adata, name, "rna", layer))
    if expected is None:
        return values.assay or ("atac" if usual == "atac" else None)
    found = values.sure_assay if named is None or _is_plain(hint) else values.assay
    if found not in (None, expected) or (expected == "protein" and not is_panel):
        cause = "Its name" if named else "A modality of peaks with its cells"
        raise InputError(
            f"Modality {name!r} has the values of {_SHOWN[values.assay]}. {cause} suggests "
            f"{_SHOWN[expected]}, which they contradict. Set `assay` for {name!r} to 'rna', to "
            "'atac' for gene activity, or to 'protein'."
        )
    return expected


def require_assay(assay: str | None, name: str) -> str:
    """Ask for the assay of a modality if `guess_assay` found none."""
    if assay is None:
        raise InputError(
            f"Cannot tell what modality {name!r} measures: its name does not say, and its values "
            f"fit more than one assay. Set `assay` for {name!r} to 'rna', to 'atac' for gene "
            "activity, or to 'protein'."
        )
    return assay


def usual_assay(assays: Iterable[str | None]) -> str:
    """Give the one assay of some modalities, or RNA if they have none in common."""
    found = set(assays)
    return (found.pop() or "rna") if len(found) == 1 else "rna"
