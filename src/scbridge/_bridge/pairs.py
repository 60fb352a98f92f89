"""What the RNA of a query's own nuclei says of them."""

from dataclasses import dataclass

import numpy as np

from scbridge import _linalg as linalg
from scbridge._bridge.checks import SURE, are_linked, false_share, refuse_unrelated
from scbridge._bridge.partner import Partner
from scbridge._checks import InputError
from scbridge._data.counts import Counts
from scbridge._data.log import logger
from scbridge._data.reader import Reader
from scbridge._mapping import Mapped


def with_pairs(
    reader: Reader, counts: Counts, rows: np.ndarray, max_cells: int, seed: int
) -> tuple[Counts, np.ndarray]:
    """Add paired cells to an even sample, which would hold few of a small bridge."""
    if reader.pairs is None or len(reader) <= max_cells:
        return counts, rows
    paired = np.random.default_rng(seed).permutation(np.flatnonzero(reader.pairs >= 0))
    wanted = max_cells // 3 - int((reader.pairs[rows] >= 0).sum())
    added = paired[~np.isin(paired, rows)][: max(wanted, 0)]
    return reader.read_non_empty(np.union1d(rows, added)) if len(added) else (counts, rows)


@dataclass(frozen=True)
class Pairs:
    """What the RNA says of those of a query's fitted cells that have it."""

    #: The two modalities, for a message.
    names: str
    #: Their positions among the fitted cells.
    rows: np.ndarray
    #: Pairs × (types + 1): the RNA's probabilities, the last for "none of these".
    chances: np.ndarray
    #: Where the RNA puts them in the reference's own space.
    latent: np.ndarray
    #: Whether one assay predicts the other, without which the pairs can teach nothing.
    linked: bool
    #: Whether the RNA has a say at all.
    used: bool

    @property
    def calls(self) -> np.ndarray:
        """The RNA's best matches."""
        return self.chances[:, :-1].argmax(axis=1)

    @property
    def sure(self) -> np.ndarray:
        """Which pairs have a confident call from their RNA."""
        return self.chances[:, :-1].max(axis=1) >= SURE

    @classmethod
    def of(
        cls, query: Mapped, partner: Partner, reader: Reader, partner_rows: np.ndarray
    ) -> "Pairs":
        """Pair each fitted cell with its row of the RNA's `reader`. Refuse pairs that are none."""
        rows, n_types = np.flatnonzero(partner_rows >= 0), query.probabilities.shape[1]
        names = f"{query.source.modality!r} and {reader.source.modality!r}"
        counts = reader.read(partner_rows[rows]) if len(rows) else None
        if counts is None or counts.empty.all():
            raise InputError(
                f"The only cells that {names} share are empty. Give each nucleus the same name "
                "in both, or leave out `paired`."
            )
        seen = partner.side(counts, reader.present)
        found = partner(seen) | {"latent": partner.side.latent(seen)}
        found = {name: values[~counts.empty] for name, values in found.items()}
        chances, rows = found["probabilities"] * found["known"], rows[~counts.empty]

        own, points = query.named.chances[rows, :-1], query.named.view.structure[rows]
        refuse_unrelated(own, chances, points, names)
        if (batches := query.counts.batches) is not None:
            for batch in np.unique(batches[rows]):
                part, where = batches[rows] == batch, f"{names} in batch {str(batch)!r}"
                refuse_unrelated(own[part], chances[part], points[part], where)
        calls = linalg.one_hot(chances.argmax(axis=1), n_types)
        linked = not partner.side["failed"] and are_linked(points, calls)
        used = linked or chances.max(axis=1).mean() > min(own.max(axis=1).mean(), 0.5)
        if not used:
            logger.warning(f"The pairs of {names} are not used: their RNA tells too little.")
        chances = np.hstack([chances, found["novelty"]])
        return cls(names, rows, chances, found["latent"], linked, bool(used))

    def false_share(self, taught: Mapped) -> float:
        """Estimate how many are no pairs, by a query they `taught`, in which none saw its RNA."""
        logits = np.log(taught.named.chances[self.rows[self.sure], :-1] + linalg.TINY)
        return false_share(logits, self.calls[self.sure], self.names)
