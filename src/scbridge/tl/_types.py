"""Each cell's type at one level of the labels, under the user's names."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._data.columns import as_text, renamed
from scbridge._keys import UNKNOWN
from scbridge._linalg import one_hot
from scbridge._results import Results, in_order


@dataclass(frozen=True)
class Typed:
    """A query's cells, each with a position among the `names`, or -1 if it has no counts."""

    names: list[str]
    codes: np.ndarray
    #: Cells × names probabilities. The user's name takes the chance of a cell's likeliest.
    chances: np.ndarray

    @classmethod
    def of(cls, results: Results, query: str, level: str | None = None) -> "Typed":
        """Read the labels at a `level`, by default the finest."""
        calls, levels = results.calls(query), [str(name) for name in results.record["levels"]]
        level = (level or levels[-1]).removeprefix(results.keys.column("label_"))
        if level not in levels:
            raise InputError(f"`level` is {level!r}. Choose from {show(levels)}.")
        parents = results.classes
        if level != levels[-1]:
            if "hierarchy" not in results.record:
                raise InputError("These results lack their levels. Call the model's `relabel()`.")
            parents = list(results.record["hierarchy"][levels.index(level)])
        names, shown = results.renamed_types, as_text(calls["label"])
        finest, of_types = (
            renamed(np.array([*types, UNKNOWN], dtype=object), names)
            for types in (results.classes, parents)
        )
        # What the model said at any level; a label that is none of those is the user's.
        said = [as_text(calls.get(f"label_{name}", calls["best_match"])) for name in levels]
        said[-1] = np.where(calls["status"] == "novel", UNKNOWN, said[-1])
        empty = (calls["status"] == "low_quality") & (calls["confidence"] == 0) | (shown == "")
        is_own = np.any([renamed(labels, names) == shown for labels in said], axis=0)
        is_own &= results.given_names(query) == ""
        at_level = renamed(said[levels.index(level)], names)
        labels = np.where(
            is_own, at_level, renamed(shown, dict(zip(finest, of_types, strict=True)))
        )

        every = pd.Index(in_order({*of_types, *labels[~empty]}), dtype=object)
        given_known = np.asarray(results.mdata[query].obsm[results.keys.probabilities])
        # Novelty is no probability in a paper recipe or in results of 0.1.0, but this ratio is.
        known = np.minimum(calls["confidence"].to_numpy() / given_known.max(axis=1), 1)[:, None]
        chances = np.hstack([given_known * known, 1 - known])
        chances = chances @ one_hot(every.get_indexer(of_types), len(every))
        codes = np.where(empty, -1, every.get_indexer(labels))
        named = np.flatnonzero(~is_own & ~empty)
        likeliest = chances[named].argmax(axis=1)
        moved, chances[named, likeliest] = chances[named, likeliest], 0
        chances[named, codes[named]] += moved
        return cls(list(every), codes, chances)

    def counts(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Count the cells of each type in each of the `groups`, of which -1 is none."""
        kept = (groups >= 0) & (self.codes >= 0)
        flat = groups[kept] * len(self.names) + self.codes[kept]
        return np.bincount(flat, minlength=n_groups * len(self.names)).reshape(n_groups, -1)
