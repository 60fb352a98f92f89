"""The genes that a user asks to see: finding them in each modality, and reading their values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from mudata import MuData
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._data.genes import namings
from scbridge._formats.markers import read_markers
from scbridge._matrices.matrix import find_matrix, layer_names
from scbridge._matrices.rows import chunks
from scbridge._results import Results

GeneList: TypeAlias = str | PathLike[str] | Iterable[str] | Mapping[str, str | Iterable[str]]
Layer: TypeAlias = str | Mapping[str, str] | None

MAX_GENES = 200


@dataclass
class Markers:
    """A user's genes that the data has, with the type of each, and those that it lacks."""

    genes: list[str]
    types: list[str]
    missing: list[str]


class Expression:
    """The genes of those modalities that hold counts, under any of their names."""

    def __init__(self, mdata: MuData, assays: Mapping[str, str], layer: Layer = None) -> None:
        layers = {name: found for name in assays if (found := layer_names(mdata[name]))}
        if isinstance(layer, str):  # for those that have it, which at least one must
            layer = dict.fromkeys([n for n in layers if layer in layers[n]] or layers, layer)
        self.matrices = {
            name: find_matrix(mdata[name], name, assays[name], (layer or {}).get(name))
            for name in layers
        }
        #: For each modality, the position of each feature under each of its names.
        self._features = {
            name: pd.concat(
                pd.Series(range(len(way)), index=way) for way in namings(m.var, name).values()
            )
            for name, m in self.matrices.items()
        }
        self._folded = {name: f.index.str.casefold() for name, f in self._features.items()}
        self._known = set().union(*self._folded.values())

    @classmethod
    def of(cls, results: Results, modalities: list[str], layer: Layer) -> "Expression":
        """Open some modalities of a run. The reference is RNA unless the queries are protein."""
        assays = {name: results.diagnostics(name)["assay"] for name in results.queries}
        usual = "protein" if "protein" in assays.values() else "rna"
        for name in modalities:
            if name in assays and not layer_names(results.mdata[name]):
                raise InputError(
                    f"These results hold no counts of {name!r}, so its genes cannot be shown. Use "
                    "the MuData that was trained on, or pass --markers to the run itself."
                )
        return cls(results.mdata, {name: assays.get(name, usual) for name in modalities}, layer)

    def has(self, gene: str) -> bool:
        """Tell whether any modality has a gene, in any letter case."""
        return gene.casefold() in self._known

    def _named(self, modality: str, gene: str) -> np.ndarray:
        features = self._features[modality]
        exact = features.index == gene
        return features[
            exact if exact.any() else self._folded[modality] == gene.casefold()
        ].unique()

    def columns(self, modality: str, gene: str) -> np.ndarray:
        """Find a gene by its name, or else by the names that another modality has for it."""
        found = self._named(modality, gene)
        for other, features in self._features.items():
            if not len(found) and other != modality:
                aliases = features.index[features.isin(self._named(other, gene))]
                found = self._features[modality][self._features[modality].index.isin(aliases)]
        return np.unique(found)

    def read(self, modality: str, genes: list[str], rows: np.ndarray) -> np.ndarray:
        """Give the log-normalised values of some `rows`. A gene that is absent is NaN."""
        matrix, found = self.matrices[modality], [self.columns(modality, gene) for gene in genes]
        sizes = np.array([*map(len, found)])
        entries = np.ones(sizes.sum(), np.float32), np.concatenate(found), [0, *sizes.cumsum()]
        select = sparse.csc_matrix(entries, (len(matrix.var), len(genes))).tocsr()
        target = None if matrix.kind == "logged" else 1e4
        parts = (matrix.normalised(rows[part], select, target) for part in chunks(len(rows)))
        values = np.vstack([np.empty((0, len(genes)), "f4"), *(part.toarray() for part in parts)])
        values[:, sizes == 0] = np.nan
        return values

    def markers(self, genes: GeneList, n_genes: int | None = None) -> Markers:
        """Sort a list, a mapping from types or a file into the genes that are here or missing."""
        where = "the list"
        if isinstance(genes, PathLike) or (isinstance(genes, str) and Path(genes).is_file()):
            where, genes = str(genes), read_markers(genes, self.has)
        found, missing = Markers([], [], []), []
        for name, listed in (genes if isinstance(genes, Mapping) else {"": genes}).items():
            names = dict.fromkeys(map(str, [listed] if isinstance(listed, str) else listed))
            present = [gene for gene in names if self.has(gene)][:n_genes]
            missing += [gene for gene in names if not self.has(gene)]
            found.genes += present
            found.types += [str(name)] * len(present)
        found.missing = list(dict.fromkeys(missing))
        if not found.genes:
            examples = next(iter(self._features.values())).index[:3]
            raise InputError(
                f"The data has none of the genes in {where} ({show(found.missing)}). Name them "
                f"as the data does, such as {show(examples)}."
            )
        if len(found.genes) > MAX_GENES:
            raise InputError(
                f"There are {len(found.genes):,} genes in {where}, and a plot holds {MAX_GENES}. "
                "Keep the best few of each type."
            )
        return found
