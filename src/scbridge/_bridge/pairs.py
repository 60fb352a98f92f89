"""What the RNA of a query's own nuclei says of them."""

from dataclasses import dataclass, replace

import numpy as np

from scbridge import _linalg as linalg
from scbridge._bridge.checks import SURE, are_linked, false_share, refuse_unrelated
from scbridge._checks import InputError
from scbridge._data.counts import Counts
from scbridge._data.log import logger
from scbridge._data.reader import Reader
from scbridge._data.sampling import sample_query
from scbridge._mapping import Mapped, map_query
from scbridge._mapping.outputs import outputs
from scbridge._naming import NamingSettings
from scbridge._predictor import Cells, Predictor, steps
from scbridge.reference._profiles import Profiles

#: The share of a reference's labels that are taken to be wrong, before its cells are looked at.
_WRONG_LABELS = 0.05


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


@dataclass
class Partner:
    """A modality with the RNA of paired nuclei, mapped as if it were a query."""

    reader: Reader
    #: To the outputs of a query's predictor, but with a ``"latent"`` place for an embedding.
    predictor: Predictor
    failed: bool

    @classmethod
    def fit(
        cls,
        reference: Profiles,
        reader: Reader,
        usable: np.ndarray,
        settings: NamingSettings,
        max_cells: int,
        seed: int,
    ) -> "Partner":
        """Map the RNA without its labels. A label is then evidence, which the cell can outvote."""
        reader.check()
        counts, _ = sample_query(reader, max_cells, seed)
        counts = replace(counts, labels=np.full(len(counts), -1))
        rna = map_query(reference, counts, reader.source, reader.present, usable, settings, seed)
        found, n_types = outputs(rna, rna.logits), len(reference.sizes)
        chances = found["probabilities"] * (
            (1 - _WRONG_LABELS) * steps.LABELS + _WRONG_LABELS / n_types
        )
        novelty = found["novelty"] * (1 - steps.row_sum(steps.LABELS))
        found |= {
            "probabilities": chances / steps.row_sum(chances),
            "novelty": novelty,
            "known": 1 - novelty,
            "latent": rna.latent,
        }
        return cls(reader, Predictor(found), rna.failed)


@dataclass(frozen=True)
class Pairs:
    """What the RNA says of those of a query's fitted cells that have it."""

    partner: Partner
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
    #: The estimated share of pairs whose two halves are not of one nucleus.
    false_share: float = 0.0

    @property
    def calls(self) -> np.ndarray:
        """The RNA's best matches."""
        return self.chances[:, :-1].argmax(axis=1)

    @property
    def sure(self) -> np.ndarray:
        """Which pairs have a confident call from their RNA."""
        return self.chances[:, :-1].max(axis=1) >= SURE

    @classmethod
    def of(cls, query: Mapped, partner: Partner, partner_rows: np.ndarray) -> "Pairs":
        """Pair each fitted cell with its row of the `partner`. Refuse pairs that are none."""
        rows, n_types = np.flatnonzero(partner_rows >= 0), query.probabilities.shape[1]
        names = f"{query.source.modality!r} and {partner.reader.source.modality!r}"
        counts = partner.reader.read(partner_rows[rows]) if len(rows) else None
        if counts is None or counts.empty.all():
            raise InputError(
                f"The only cells that {names} share are empty. Give each nucleus the same name "
                "in both, or leave out `paired`."
            )
        found = partner.predictor(Cells.of(counts, n_types, partner.reader.present))
        found = {name: values[~counts.empty] for name, values in found.items()}
        chances, rows = found["probabilities"] * found["known"], rows[~counts.empty]

        own, points = query.named.chances[rows, :-1], query.named.view.structure[rows]
        refuse_unrelated(own, chances, points, names)
        if (batches := query.counts.batches) is not None:
            for batch in np.unique(batches[rows]):
                part, where = batches[rows] == batch, f"{names} in batch {str(batch)!r}"
                refuse_unrelated(own[part], chances[part], points[part], where)
        calls = linalg.one_hot(chances.argmax(axis=1), n_types)
        linked = not partner.failed and are_linked(points, calls)
        used = linked or chances.max(axis=1).mean() > min(own.max(axis=1).mean(), 0.5)
        if not used:
            logger.warning(f"The pairs of {names} are not used: their RNA tells too little.")
        chances = np.hstack([chances, found["novelty"]])
        return cls(partner, names, rows, chances, found["latent"], linked, bool(used))

    def checked(self, taught: Mapped) -> "Pairs":
        """Judge the pairs by a query that they have `taught`, where no cell saw its own RNA."""
        logits = np.log(taught.named.chances[self.rows[self.sure], :-1] + linalg.TINY)
        return replace(self, false_share=false_share(logits, self.calls[self.sure], self.names))
