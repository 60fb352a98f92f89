"""Reading several references as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scbridge._data.counts import Counts
from scbridge._data.layout import Source
from scbridge._data.reader import Reader
from scbridge._linalg import one_hot


class JointReader(Reader):
    """Reads some or all references, one after another. `latent` marks each cell's reference."""

    def __init__(self, source: Source, parts: Sequence[Reader]) -> None:
        self.source, self.parts, self.pairs, self._cuts = source, parts, None, None
        self.is_backed = all(part.is_backed for part in parts)
        names = [part.modality for part in source.parts]
        self._parts = {names.index(part.source.modality): part for part in parts}
        #: The position of each cell's reference among all references.
        self.studies = np.repeat(list(self._parts), [*map(len, parts)])
        self.labels = np.concatenate([part.labels for part in parts])
        self.present = np.any([part.present for part in parts], axis=0)
        # Two studies may each have a "donor 1".
        self.batches = np.concatenate(
            [
                f"{i}/" + (np.full(len(p), "", object) if p.batches is None else p.batches)
                for i, p in self._parts.items()
            ]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def check(self) -> None:
        """Refuse bad values in any part."""
        for part in self.parts:
            part.check()

    def read(self, index: np.ndarray) -> Counts:
        """Read the given cells, each on its own study's scale."""
        studies = self.studies[index]
        found = [
            self._parts[i].read(index[studies == i] - np.searchsorted(self.studies, i))
            for i in np.unique(studies)
        ]
        whole = Counts.stacked(replace(counts, batches=None) for counts in found)
        return replace(
            whole[np.argsort(np.argsort(studies, kind="stable"))],
            batches=None if self.batches is None else self.batches[index],
            latent=one_hot(studies, len(self.source.parts)),
        )
