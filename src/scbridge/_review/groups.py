"""What each group of a query was called, and whether it needs a look."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._data.columns import as_text, renamed
from scbridge._keys import MIN_CONFIDENCE, MODEL_LABEL, UNKNOWN
from scbridge._linalg import TINY
from scbridge._moments import Moments, top_genes
from scbridge._results import Results, in_order
from scbridge._review.evidence import Evidence, read_moments

N_GENES = 10
#: Two groups of one label are a split type from this size.
_SPLIT_CELLS = 20
#: An unknown group may be of a type from this confidence, and a rival counts from this chance.
_POSSIBLE, RIVAL = 0.4, 0.2
#: A doubtful group fits its type poorly from this mean novelty.
_POOR = 0.3


class Markers(NamedTuple):
    """How many of a type's best markers a group has, of how many, and the clearest of them."""

    cell_type: str
    found: int
    sought: int
    genes: list[str]

    def __str__(self) -> str:
        counted = f"{self.cell_type} ({self.found} of {self.sought})"
        return f"{counted}: {', '.join(self.genes)}" if self.genes else counted


def _vote(cells: pd.DataFrame) -> dict[str, Any]:
    """Rank the labels of one group by their cells, and equal ones by their summed confidence."""
    votes = cells.groupby("label")["confidence"].agg(["size", "sum"])
    shares = votes.sort_values(["size", "sum"], ascending=False)["size"] / len(cells)
    label, divided = shares.index[0], len(shares) > 1
    own = cells["label"] == label
    return {
        "label": label,
        "agreement": shares.iloc[0],
        "runner_up": shares.index[1] if divided else None,
        "runner_up_share": shares.iloc[1] if divided else 0.0,
        "confident": (own & (cells["status"] == "confident")).mean(),
        "cells": len(cells),
        "confidence": cells["confidence"].mean(),
        "novelty": cells["novelty"].mean(),
        "depth": cells["depth"].median() if "depth" in cells else np.nan,
    }


def _largest_share(values: pd.Series) -> float:
    return values.value_counts(normalize=True).max()


class Review:
    """Some groups of one query's cells: the model's own, or the user's clusters."""

    def __init__(self, results: Results, query: str, groupby: str | None = None) -> None:
        self.results, self.query = results, query
        self.groupby = groupby or results.keys.column("group")
        self.is_own = self.groupby == results.keys.column("group")
        #: Each cell's group as text, and the column's value behind each text.
        self.groups, self.values = results.groups(query, self.groupby)
        self.names = in_order(set(self.groups) - {""})
        self.codes = pd.Index(self.names, dtype=object).get_indexer(self.groups)
        self.calls = results.calls(query).astype({"label": object})
        self.cells = {str(n): rows for n, rows in self.calls.groupby(self.groups) if n}
        self.types = results.classes[: results.n_reference_types]
        #: The types as the user names them.
        self.shown = list(renamed(np.array(self.types, dtype=object), results.renamed_types))
        self.votes = pd.DataFrame([_vote(self.cells[name]) for name in self.names], self.names)
        #: Each group's label before any renaming, and whether most of its cells have a given name.
        own = self.calls.get(MODEL_LABEL, self.calls["label"]).astype(object)
        self.model_labels = own.groupby(self.groups).agg(lambda x: x.mode()[0])[self.names]
        self.is_named = (
            pd.Series(results.given_names(query) != "").groupby(self.groups).mean() > 0.5
        )
        chances = results.mdata[query].obsm[results.keys.probabilities][:, : len(self.types)]
        self.mixes = Moments.of(np.asarray(chances), self.codes).means + TINY

    @cached_property
    def evidence(self) -> Evidence | None:
        """The groups' genes. The model's own groups have theirs in the record."""
        if (kept := self.results.diagnostics(self.query).get("evidence")) is None:
            return None
        stored = Moments(**kept["groups"])
        rows = pd.Index(range(1, len(stored.sizes) + 1)).astype(str).get_indexer(self.names)
        if self.is_own and rows.min() >= 0:
            moments: Moments | None = stored[rows]
        else:
            moments = read_moments(self.results, self.query, self.codes)
        if moments is None:
            return None
        mixes = self.mixes / self.mixes.sum(axis=1, keepdims=True)
        return Evidence(kept, moments, mixes, 1 - self.votes["novelty"].clip(0, 1).to_numpy())

    def required_evidence(self) -> Evidence:
        """Give the groups' genes, or say why there are none."""
        if self.evidence is None:
            raise InputError(
                f"These results hold no genes for {self.groupby!r}. Use the MuData with the "
                "query's counts, and train again if an earlier release wrote them."
            )
        return self.evidence

    def sides(self, name: str) -> tuple[int | None, int]:
        """Give the type that a group is taken for, or None if it is novel, and its rival."""
        row, order = self.votes.loc[name], np.argsort(-self.mixes[self.names.index(name)])
        # A new name for a group that the model was sure of is another word for the same type.
        is_sure = row["confidence"] >= MIN_CONFIDENCE and name not in self.splits
        is_new = self.is_named[name] and (row["label"] in self.types or not is_sure)
        label = row["label"] if is_new else self.model_labels[name]
        if label in self.types:
            first = self.types.index(label)
        elif is_new or label in (UNKNOWN, *self.results.classes):
            return None, order[0]
        else:  # a coarser label
            first = order[0]
        return first, order[int(order[0] == first)]

    def resembled(self, name: str) -> list[int]:
        """Give the type that a group is taken for or is nearest to, and a close second."""
        mix, (first, rival) = self.mixes[self.names.index(name)], self.sides(name)
        first, second = (rival, np.argsort(-mix)[1]) if first is None else (first, rival)
        return [first, second] if mix[second] >= RIVAL else [first]

    def markers(self, name: str) -> list[Markers]:
        """Say which of their best markers a group has of the types that it resembles."""
        if (evidence := self.evidence) is None:
            return []
        found = []
        for kind in self.resembled(name):
            has, sought = evidence.markers(self.names.index(name), kind, N_GENES)
            genes = list(evidence.genes[has[:N_GENES]]) + ["…"] * (len(has) > N_GENES)
            found.append(Markers(self.titled(kind), len(has), sought, genes))
        return found

    def explain(self, group: object, versus: str | None) -> pd.DataFrame:
        """Weigh each gene for a group's label and against a type."""
        (name,) = as_text(pd.Series([group]))
        if name not in self.names:
            raise InputError(f"`group` is {group!r}, but {self.groupby!r} has {show(self.names)}.")
        first, second = self.sides(name)
        if versus is not None and versus not in self.types:
            raise InputError(f"`versus` is {versus!r}. Choose from {show(self.types, 12)}.")
        second = second if versus is None else self.types.index(versus)
        first = None if first == second else first
        table = self.required_evidence().table(self.names.index(name), first, second)
        label = self.votes.loc[name, "label"] if first is None else self.types[first]
        label = "its own type" if label == self.types[second] else label
        table.attrs = {"group": name, "label": label, "versus": self.types[second]}
        return table

    def genes(self, name: str) -> dict[str, list[str]]:
        """List the markers that a group shows of its label and of its rival, and its own."""
        if (evidence := self.evidence) is None:
            return {"genes_for": [], "genes_against": [], "own_genes": []}
        group, (first, second) = self.names.index(name), self.sides(name)
        own = top_genes(evidence.apart(group), N_GENES)
        if first is None:
            ours, theirs = own, own[:0]
        else:
            weights = evidence.between(group, first, second)
            is_ours = evidence.types[first] > evidence.types[second]
            ours, theirs = (
                top_genes(x, N_GENES) for x in (weights * is_ours, -weights * ~is_ours)
            )
        found = {"genes_for": ours, "genes_against": theirs, "own_genes": own}
        return {side: list(evidence.genes[genes]) for side, genes in found.items()}

    def titled(self, position: int) -> str:
        """Name a type as the user does, and also as the reference does if it was merged."""
        shown = self.shown[position]
        return f"{shown} [{self.types[position]}]" if self.shown.count(shown) > 1 else shown

    def _is_shallow(self, name: str) -> bool:
        return bool((self.cells[name]["status"] == "low_quality").mean() > 0.5)

    @cached_property
    def splits(self) -> Mapping[str, str]:
        """For each group that lies apart from a surer group with its label, that group."""
        rivals = self.votes.assign(label=self.model_labels)
        rivals = rivals[(rivals["cells"] >= _SPLIT_CELLS) & self.is_own]
        rivals = rivals[rivals["label"].isin(self.types)]
        rivals = rivals.drop([*filter(self._is_shallow, rivals.index)])
        main = rivals.groupby("label")["confidence"].transform("idxmax")
        return dict(main[main != main.index])

    def doubt(self, name: str) -> str:
        """Say why a group needs a look, and what it may be. One that the user named needs none."""
        if self.is_named[name]:
            return ""
        if self._is_shallow(name):
            return "has too few counts to tell"
        row, (first, second) = self.votes.loc[name], self.sides(name)
        rival, group = self.shown[second], self.names.index(name)
        near = list(dict.fromkeys(self.shown[kind] for kind in self.resembled(name)))
        if self.model_labels[name] == UNKNOWN:
            if row["confidence"] >= _POSSIBLE:
                return f"may be {rival}, or a type that the reference lacks"
            if len(near) > 1:
                return f"matches no type; nearest are {' and '.join(near)}"
            return f"matches no type; nearest is {rival}"
        if row["confident"] < 0.5 and row["novelty"] > max(_POOR, self.mixes[group, second]):
            return f"fits {row['label']} poorly, and may be a type that the reference lacks"
        if row["confident"] < 0.5 and (first is None or len(near) == 1):
            return f"is probably {row['label']}"
        if row["confident"] < 0.5:
            is_coarser = row["label"] != near[0]
            return f"may be {' or '.join(near)}" if is_coarser else f"cannot be told from {rival}"
        if name in self.splits:
            return f"lies apart from group {self.splits[name]}, which has the same label"
        return ""

    def table(self) -> pd.DataFrame:
        """Give a row for each group, as `tl.label_groups` describes it."""
        table, batches = self.votes.copy(), self.results.samples(self.query)
        table["top_batch_share"] = (
            np.nan if batches is None else batches.groupby(self.groups).agg(_largest_share)
        )
        table["versus"] = [self.types[self.sides(name)[1]] for name in self.names]
        genes = pd.DataFrame([*map(self.genes, self.names)], self.names).map(", ".join)
        genes["markers"] = ["; ".join(map(str, self.markers(name))) for name in self.names]
        table["confident"] = table["confident"].mask(self.is_named[self.names])
        return table.join(genes).assign(doubt=[*map(self.doubt, self.names)])
