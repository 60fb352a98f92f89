"""Whether a query's counts bear out its paired RNA, and the labels that it was given."""

import numpy as np
from scipy.special import softmax

from scbridge import _linalg as linalg
from scbridge._checks import InputError
from scbridge._keys import MIN_CONFIDENCE
from scbridge._mapping import Mapped

#: A call of at least this confidence counts as evidence on the pairing.
SURE = MIN_CONFIDENCE
#: The share of the variance of the RNA's calls that the other assay must explain, beyond chance.
_LEAST_LINK = 0.02
_MIN_PAIRS = 20
#: Doublets and wrong calls look like false pairs, up to this share. A larger one is believed
#: if it raises the log-likelihood by this much.
_TOLERATED, _EVIDENCE = 0.2, 4.0
_NEXT_STEP = (
    "Check that the names were not shuffled or taken from another sample, or leave out `paired`."
)


def are_linked(points: np.ndarray, calls: np.ndarray) -> bool:
    """Tell whether the leading columns of `points` predict cells × types `calls` at all."""
    if (n := len(points)) < _MIN_PAIRS:
        return False
    points, calls = points[:, : n // 10], calls - calls.mean(axis=0)
    points, width = points - points.mean(axis=0), points.shape[1]
    explained = ((points @ linalg.ridge(points, calls)) ** 2).sum()
    chance = (width + 4 * np.sqrt(2 * width)) / n
    return bool(explained > (_LEAST_LINK + chance) * (calls**2).sum() + linalg.TINY)


def _unrelated(own: np.ndarray, other: np.ndarray, points: np.ndarray) -> str:
    """Give the evidence, if both sets of calls are sure of several types and yet are unrelated.

    Data with next to no signal is not sure, and data that is mislabelled still predicts.
    """
    both = (own.max(axis=1) >= SURE) & (other.max(axis=1) >= SURE)
    if both.sum() < max(_MIN_PAIRS, len(both) / 10):
        return ""
    ours, theirs = (linalg.one_hot(x.argmax(axis=1), x.shape[1]) for x in (own, other))
    agreement, shares = (ours * theirs)[both].sum(axis=1).mean(), theirs[both].mean(axis=0)
    chance = ours[both].mean(axis=0) @ shares
    if shares.max() >= 0.9 or agreement >= (1 + chance) / 2 or are_linked(points, theirs):
        return ""
    return (
        f"Of {both.sum():,} cells with a confident call from each, {agreement:.0%} agree, and "
        f"{chance:.0%} would by chance."
    )


def refuse_unrelated(own: np.ndarray, rna: np.ndarray, points: np.ndarray, names: str) -> None:
    """Refuse pairs in which neither assay predicts the other."""
    if evidence := _unrelated(own, rna, points):
        raise InputError(
            f"The cells of {names} that share a name do not seem to be the same nuclei. "
            f"{evidence} {_NEXT_STEP}"
        )


def refuse_misplaced(query: Mapped) -> None:
    """Refuse given labels that have nothing to do with their cells."""
    rows = np.flatnonzero(query.counts.labels >= 0)
    own, given = query.named.clusters.chances[rows, :-1], query.probabilities[rows]
    if len(rows) and (evidence := _unrelated(own, given, query.seen.structure[rows])):
        raise InputError(
            f"The labels in {query.source.labels_key!r} do not follow the counts of modality "
            f"{query.source.modality!r}, so they seem to be on the wrong rows. {evidence} Match "
            "them to the cells by barcode, or leave out `query_labels_key`."
        )


def false_share(logits: np.ndarray, calls: np.ndarray, names: str) -> float:
    """Estimate the share of RNA `calls` that are unrelated to `logits`, and refuse a large one.

    False pairs have themselves made the logits less sure, which a temperature takes back.
    """
    shares = np.bincount(calls, minlength=logits.shape[1]) / max(len(calls), 1) + 1e-4
    tempered = [
        softmax(t * logits, axis=1)[np.arange(len(calls)), calls] for t in np.geomspace(1, 3, 5)
    ]
    false = np.arange(20) / 20
    mixed = (f * shares[calls] + (1 - f) * np.array(tempered) for f in false)
    fits = np.array([np.log(chances + linalg.TINY).sum(axis=1).max() for chances in mixed])
    if fits.max() > fits[false <= _TOLERATED].max() + _EVIDENCE:
        raise InputError(
            f"About {false[fits.argmax()]:.0%} of the cells of {names} that share a name do not "
            f"seem to be the same nuclei: their types are clear, and unrelated. {_NEXT_STEP}"
        )
    return float(false[fits.argmax()])
