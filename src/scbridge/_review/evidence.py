"""The genes that speak for one type or another in a group of cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scbridge._data.genes import GeneMap, feature_names
from scbridge._linalg import TINY
from scbridge._matrices.matrix import find_matrix, layer_names
from scbridge._matrices.rows import chunks, stratified_sample
from scbridge._moments import Moments, top_genes
from scbridge._results import Results

#: The weight of the genes' overall levels, beside the other groups, in what a group is held to.
_ALONE = 0.02
_CELLS = 20_000
#: A group has a type's marker once it is this far from the other types' level to that type's.
_RAISED = 0.25


def read_moments(results: Results, query: str, codes: np.ndarray) -> Moments | None:
    """Give the moments of the record's genes in any groups of a query, if it has its counts."""
    found, adata = results.diagnostics(query), results.mdata[query]
    if not layer_names(adata):
        return None
    kept = found["evidence"]
    matrix = find_matrix(adata, query, found["assay"], kept["layer"] or None)
    links = GeneMap(kept["column"] or None, list(kept["features"]), kept["feature_genes"])
    to_genes = links.matrix(feature_names(matrix.var, query, links.column), len(kept["genes"]))
    rows = np.flatnonzero(codes >= 0)
    rows = rows[stratified_sample(codes[rows], _CELLS, np.random.default_rng(0))]
    target = None if matrix.kind == "logged" else kept["target"]
    parts = [matrix.normalised(rows[p], to_genes, target).toarray() for p in chunks(len(rows))]
    return Moments.of(np.vstack(parts), codes[rows])


@dataclass(frozen=True)
class Evidence:
    """Some groups of a query beside the reference's types, on the genes that tell most.

    A group's scaled levels are about gain × (its type's) + an offset for each gene, which is the
    assay's. The offset is taken from the other groups, so that no group vouches for itself.
    """

    #: The ``"evidence"`` of the query's diagnostics.
    kept: Mapping[str, Any]
    groups: Moments
    #: Groups × types mean probabilities, and the share of each group that is of a known type.
    mixes: np.ndarray
    known: np.ndarray

    @cached_property
    def genes(self) -> np.ndarray:
        """The genes' names."""
        return np.array(self.kept["genes"], dtype=object)

    @cached_property
    def types(self) -> np.ndarray:
        """The types' scaled levels."""
        return self.kept["types"] / self.kept["scale"]

    @cached_property
    def _seen(self) -> tuple[np.ndarray, np.ndarray]:
        """The groups' levels on the scale of `types`, and their standard errors."""
        means, scale = self.groups.means, self.groups.scale
        levels, expected = (means - min(means.min(), 0)) / scale, self.mixes @ self.types
        weights = self.groups.balance * self.known + TINY
        shares = weights / weights.sum()
        ours, theirs = (
            np.vstack([x - shares @ x, shares @ x - (shares @ x).mean()])
            for x in (levels, expected)
        )
        say = np.r_[weights, _ALONE]
        gain = max(say @ (ours * theirs).sum(1) / (say @ (theirs**2).sum(1) + TINY), _ALONE)
        rest = levels - gain * expected
        others = weights @ rest - weights[:, None] * rest + _ALONE * (shares @ rest).mean()
        offsets = others / (weights.sum() - weights[:, None] + _ALONE)
        # A gene that this assay misses is absent from every group, and speaks for no type.
        offsets = np.maximum(offsets, -gain * self.types.min(axis=0))
        return (levels - offsets) / gain, self.groups.errors / scale / gain

    def _beyond(self, group: int, level: np.ndarray) -> np.ndarray:
        """Give how far a group's genes lie from a `level`, less their errors."""
        seen, errors = (x[group] for x in self._seen)
        return np.sign(seen - level) * np.maximum(np.abs(seen - level) - errors, 0)

    def between(self, group: int, first: int, second: int) -> np.ndarray:
        """Give each gene's part in the log-likelihood ratio of two types, up to a factor."""
        ours, theirs = self.types[first], self.types[second]
        return self._beyond(group, (ours + theirs) / 2) * (ours - theirs)

    def markers(self, group: int, kind: int, n_genes: int) -> tuple[np.ndarray, int]:
        """Give those of a type's best markers that a group has, and how many were looked for.

        They are the best `n_genes` by rise and by fold, with all that tie, as a marker list's do.
        """
        rest = np.delete(self.types, kind, axis=0).mean(axis=0)
        rise = (self.types[kind] - rest).clip(0)
        worth = rise**2 / (rise + np.abs(rest) + TINY)
        best = worth >= (1 - 1e-5) * worth[top_genes(worth, n_genes)].min(initial=np.inf)
        beyond = self._beyond(group, rest + _RAISED * rise)
        has = best & (beyond > 0)
        others = (self.mixes.argmax(axis=1) != kind) & (np.arange(len(self.mixes)) != group)
        if others.any():  # the offset of a marker that fails in this assay raises it everywhere
            lowest = self.groups.means[group] - 2 * self.groups.errors[group]
            has &= lowest > self.groups.pooled(others).means[0]
        return top_genes(has * beyond * worth, len(has)), int(best.sum())

    def apart(self, group: int) -> np.ndarray:
        """Give how far a group differs from its nearest type, in the reference and the query."""
        nearest = self.mixes.argmax(axis=1)
        found = self._beyond(group, self.types[nearest[group]])
        kin = (nearest == nearest[group]) & (self.known > self.known[group])
        if kin.any():
            own = self._beyond(group, np.average(self._seen[0][kin], 0, self.groups.sizes[kin]))
            found = np.where(found * own > 0, np.where(abs(own) < abs(found), own, found), 0)
        return found

    def table(self, group: int, first: int | None, second: int) -> pd.DataFrame:
        """Weigh the genes for the `first` type, or for a type of its own, against the `second`."""
        levels, weights = self.kept["types"], self.apart(group)
        if first is not None:
            weights = self.between(group, first, second)
        elif second != self.mixes[group].argmax():
            weights = self._beyond(group, self.types[second])
        columns = {
            "weight": weights,
            "in_group": self.groups.means[group],
            "in_label": np.nan if first is None else levels[first],
            "in_versus": levels[second],
        }
        table = pd.DataFrame(columns, pd.Index(self.genes, name="gene"))
        return table.sort_values("weight", ascending=False, kind="stable")
