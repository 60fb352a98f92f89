"""Matching a query's features to the reference's, by name."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._formats.orthologs import read_orthologs

_NAME_COLUMNS = (
    *("feature_name", "gene_symbols", "gene_symbol", "gene_name", "gene_names", "symbol"),
    "name",  # as ArchR exports them
    *("gene_ids", "gene_id", "feature_id", "ensembl_id", "features", "_index"),
)
_VERSIONED = re.compile(r"(ENS[A-Z]*G\d+)\.\d+")
_MAX_POSITION = 100_000  # Entrez IDs run far higher
_MIN_SHARED = 5
_MIN_SHARED_SHARE = 0.05

# Mitochondrial and sex-linked genes say more about the donor and the preparation than the type.
_MITOCHONDRIAL = "|".join(
    [
        r"MT[-:].+",
        r"ENSG00000(211459|210082|228253|212907|198(888|763|804|712|899|938|840|886|786|695|727))",
        r"ENSMUSG000000(643(3[7-9]|[4-6]\d|70)|65947)",
    ]
)
_DONOR_PEAK = r"(chr(om(osome)?)?[_-]?)?(Y|MT?)(_\w+)?[:_-]\d+[:_-]\d+"
_SEX_LINKED = "|".join(
    [
        r"XIST|TSIX|RPS4Y[12]|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|UTY|USP9Y|ZFY[12]?|NLGN4Y|TMSB4Y|PRKY",
        r"TXLNGY|TTTY\d+[A-Z]?",
        r"ENSG00000(270641|229807|129824|067646|099725|114374|067048|183878|154620|165246)",
        r"ENSG00000(176728|291033|131002|012817|198692|280969)",
        r"ENSMUSG000000(85715|86503|56673|69049|68457|69045|69044)",
        _DONOR_PEAK,
    ]
)


@dataclass
class GeneMap:
    """Which of a modality's features count toward which of the model's genes."""

    #: The `var` column that names the features, or None for the index.
    column: str | None
    features: list[str]
    #: For each entry of `features`, its gene. A feature appears once for each of its genes.
    genes: np.ndarray

    def matrix(self, names: pd.Index, n_genes: int) -> sparse.csr_matrix:
        """Give the `names` × genes matrix that sums features into genes."""
        ours = pd.DataFrame({"name": pd.Index(self.features, dtype=object), "gene": self.genes})
        pairs = pd.DataFrame({"name": names, "row": np.arange(len(names))}).merge(ours)
        ones = np.ones(len(pairs), dtype=np.float32)
        return sparse.csr_matrix((ones, (pairs["row"], pairs["gene"])), (len(names), n_genes))


def feature_names(var: pd.DataFrame, modality: str, column: str | None = None) -> pd.Index:
    """Give names without the modality prefix that mudata adds or the version of an Ensembl ID."""
    prefix = f"{modality}:"
    names = [*map(str, (var.index if column is None else var[column]).tolist())]
    if prefix in (text := "".join(names)) or "ENS" in text:  # most peaks have neither
        names = [name.removeprefix(prefix) for name in names]
        names = [m[1] if "." in n and (m := _VERSIONED.fullmatch(n)) else n for n in names]
    return pd.Index(names, dtype=object)


def _are_positions(names: pd.Index) -> bool:
    return all(name.isdecimal() and int(name) < _MAX_POSITION for name in names)


def namings(var: pd.DataFrame, modality: str) -> dict[str | None, pd.Index]:
    """Give each way in which `var` names its features, the index first. Row numbers name none."""
    index = feature_names(var, modality)
    found: dict[str | None, pd.Index] = {None: index}
    for column in (c for name in _NAME_COLUMNS for c in var if str(c).lower() == name):
        names = feature_names(var, modality, column)
        found[column] = names.where(~names.str.lower().isin(["", "nan", "none", "<na>"]), index)
    found = {column: names for column, names in found.items() if not _are_positions(names)}
    if not found:
        raise InputError(
            f"The features of modality {modality!r} are numbered ({show(index[:3])}) and have no "
            "names to match by. Put gene symbols or IDs in `var_names`."
        )
    return found


def _matching(names: Iterable[str], pattern: str) -> np.ndarray:
    fullmatch = re.compile(pattern, re.IGNORECASE).fullmatch
    return np.array([fullmatch(name) is not None for name in names], dtype=bool)


def are_mitochondrial(names: Iterable[str]) -> np.ndarray:
    """Mark human and mouse mitochondrial genes."""
    return _matching(names, _MITOCHONDRIAL)


def are_donor_genes(names: Iterable[str]) -> np.ndarray:
    """Mark human and mouse mitochondrial and sex-linked genes."""
    return _matching(names, f"{_MITOCHONDRIAL}|{_SEX_LINKED}")


def are_donor_peaks(names: Iterable[str]) -> np.ndarray:
    """Mark the peaks on the Y chromosome and the mitochondrial one."""
    return _matching(names, _DONOR_PEAK)


@dataclass
class Genes:
    """The model's genes, with every name that the reference has for them."""

    names: list[str]
    aliases: list[str]
    alias_genes: np.ndarray
    #: In a reference of peaks, so many of the names are peaks. Any genes follow them, and each
    #: column of `peak_genes` is a peak and a gene that it lies in, both counted from zero.
    n_peaks: int = 0
    peak_genes: np.ndarray = field(default_factory=lambda: np.empty((2, 0), int))

    @classmethod
    def of_reference(cls, var: pd.DataFrame, modality: str) -> tuple["Genes", GeneMap]:
        """List the reference's genes, by symbol where it has symbols."""
        ways = namings(var, modality)
        symbolic = (
            c
            for c, names in ways.items()
            if not names.str.match(r"ENS[A-Z]*G\d|\d+$").mean() > 0.5
        )
        column = next(symbolic, next(iter(ways)))
        codes, names = pd.factorize(ways[column])
        table = pd.concat([pd.Series(codes, index=way) for way in (ways[column], *ways.values())])
        table = table[~table.index.duplicated()]
        genes = cls(list(names), list(table.index), table.to_numpy())
        return genes, GeneMap(column, list(names), np.arange(len(names)))

    def joined(self, var: pd.DataFrame, modality: str) -> tuple["Genes", GeneMap]:
        """Add the genes of a further reference, and map its features to the whole."""
        matched = self.match(var, modality)
        own, own_map = Genes.of_reference(var, modality)
        ours, theirs = (
            found.matrix(feature_names(var, modality, found.column), len(genes.names))
            for found, genes in ((own_map, own), (matched, self))
        )
        places = pd.Index(self.names, dtype=object).get_indexer(pd.Index(own.names, dtype=object))
        rows, columns = (ours.T @ theirs).nonzero()
        places[rows] = columns
        new = np.flatnonzero(places < 0)
        places[new] = len(self.names) + np.arange(len(new))
        table = pd.Series(
            np.r_[self.alias_genes, places[own.alias_genes]], self.aliases + own.aliases
        )
        table = table[~table.index.duplicated()]
        names = self.names + [own.names[i] for i in new]
        return Genes(names, list(table.index), table.to_numpy()), replace(own_map, genes=places)

    def _map(self, column: str | None, ours: Any, theirs: Any) -> GeneMap:
        found = pd.Index(self.aliases, dtype=object).get_indexer(pd.Index(ours, dtype=object))
        pairs = pd.DataFrame({"feature": np.asarray(theirs), "gene": self.alias_genes[found]})
        pairs = pairs[found >= 0].drop_duplicates()
        return GeneMap(column, list(pairs["feature"]), pairs["gene"].to_numpy())

    def match(self, var: pd.DataFrame, modality: str, orthologs: Any = None) -> GeneMap:
        """Match a query's features, under whichever of its namings matches most."""
        ways = namings(var, modality)
        if orthologs is None:
            maps = [self._map(column, names, names) for column, names in ways.items()]
        else:
            pairs = read_orthologs(orthologs, self.aliases, np.concatenate(list(ways.values())))
            tables = {c: pairs[pairs["query"].isin(names)] for c, names in ways.items()}
            maps = [self._map(c, t["reference"], t["query"]) for c, t in tables.items()]
        best = max(maps, key=lambda found: len(np.unique(found.genes)))
        self._check_overlap(len(np.unique(best.genes)), list(ways.values()), modality)
        return best

    def _check_overlap(self, n_shared: int, ways: list[pd.Index], modality: str) -> None:
        genes = self.names[self.n_peaks :]
        names, lower = ways[0], {name.lower() for name in self.aliases}
        folded = max((lower & {name.lower() for name in way} for way in ways), key=len)
        needed = max(_MIN_SHARED, _MIN_SHARED_SHARE * min(len(genes), len(names)))
        case_differs = len(folded) > max(3 * n_shared, _MIN_SHARED - 1)
        if n_shared >= needed and not case_differs:
            return
        advice = (
            f"{len(folded):,} would match if letter case were ignored, as between mouse and "
            "human. For another species, pass a table of gene pairs as `orthologs`."
            if case_differs
            else "Name the features alike, or put the other kind of name in var['gene_ids'] or "
            "var['feature_name']. For another species, pass `orthologs`."
        )
        raise InputError(
            f"Modality {modality!r} shares only {n_shared:,} features with the reference. The "
            f"reference has {show(genes[:3])}; {modality!r} has {show(names[:3])}. {advice}"
        )


def shared_genes(
    tables: Mapping[str, pd.DataFrame], orthologs: Any
) -> tuple[Genes, list[GeneMap]]:
    """List the genes in the `var` tables of all references, and map each one's to them."""
    first, *others = tables
    genes, gene_map = Genes.of_reference(tables[first], first)
    maps = [gene_map]
    for name in others:
        if isinstance(orthologs, Mapping) and name in orthologs:
            maps.append(genes.match(tables[name], name, orthologs[name]))
        else:
            genes, gene_map = genes.joined(tables[name], name)
            maps.append(gene_map)
    return genes, maps
