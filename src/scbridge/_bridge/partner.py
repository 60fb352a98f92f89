"""The RNA of a query's own nuclei: its answers, and one answer from both assays."""

from collections.abc import Mapping

import numpy as np

from scbridge._data.layout import Source
from scbridge._linalg import TINY, one_hot
from scbridge._mapping import Seen, Side
from scbridge._naming import NamingSettings
from scbridge._naming.gene_network import FLOOR
from scbridge._tensors import Fitted

#: The share of a reference's labels that are taken to be wrong, before its cells are looked at.
_WRONG_LABELS = 0.05
#: The two assays err on the same nuclei, so beside sure RNA the other has only this weight.
_LEAST_SAY = 0.25


def _shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=1, keepdims=True)


class Partner(Fitted):
    """The side of a modality with paired RNA, and how far its pairs can be believed.

    The `shares` are those of the types and "none of these" in the query.
    """

    def __init__(self, source: Source, n_types: int, settings: NamingSettings) -> None:
        super().__init__("shares", "false_share", "used")
        self.side = Side(source, n_types, settings)

    def forward(self, seen: Seen) -> dict[str, np.ndarray]:
        """Give the RNA's results. A label is evidence, which the cell's genes can outvote."""
        found, labels = self.side.results(seen, {}), seen.counts.labels
        n_types, novelty = (
            found["probabilities"].shape[1],
            found["novelty"] * (labels[:, None] < 0),
        )
        said = (1 - _WRONG_LABELS) * one_hot(labels, n_types) + _WRONG_LABELS / n_types
        probabilities = _shares(found["probabilities"] * said)
        return found | {"probabilities": probabilities, "novelty": novelty, "known": 1 - novelty}

    def join(
        self, own: Mapping[str, np.ndarray], rna: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray] | None:
        """Combine a query's `own` results with the RNA's, unless that has no say.

        A true pair has the probabilities rna × own / shares, and their sum is how much likelier
        the pair is true than false. A false pair has only its own. A type that only the query's
        given labels name keeps its chance, since the RNA knows nothing of it.
        """
        if not self["used"]:
            return None
        n, seen, false = len(self["shares"]) - 1, 1 - own["empty"], self["false_share"]
        ours, theirs = (
            np.hstack([x["probabilities"][:, :n] * (x["known"] + TINY), 1 - x["known"]]) + TINY**2
            for x in (own, rna)
        )
        ratios = (ours + FLOOR**2) / (self["shares"] + FLOOR**2)
        say = np.maximum(1 - theirs.max(axis=1, keepdims=True), _LEAST_SAY) * seen
        true = (1 - false) * (theirs * ratios).sum(axis=1, keepdims=True)
        true /= true + false * seen
        pooled = true * _shares(theirs * ratios**say) + (1 - true) * _shares(ours)
        named = own["probabilities"][:, n:] * own["known"]
        left = 1 - named.sum(axis=1, keepdims=True)
        return {
            "probabilities": _shares(np.hstack([pooled[:, :n] * (left + TINY), named])),
            "novelty": pooled[:, n:] * left,
            "known": 1 - pooled[:, n:] * left,
            "shallow": rna["shallow"] * np.maximum(own["shallow"], own["empty"]),
        }
