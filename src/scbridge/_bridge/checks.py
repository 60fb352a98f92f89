"""Whether two assays bear out that their cells of one name are one nucleus."""

import numpy as np
from scipy.special import softmax

from scbridge import _linalg as linalg
from scbridge._checks import InputError

#: A call of at least this confidence counts as evidence on the pairing.
SURE = 0.7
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


def refuse_unrelated(own: np.ndarray, rna: np.ndarray, points: np.ndarray, names: str) -> None:
    """Refuse if each assay is sure of several types, and yet neither predicts the other.

    An assay with next to no signal is not sure, and one that is mislabelled still predicts.
    """
    both = (own.max(axis=1) >= SURE) & (rna.max(axis=1) >= SURE)
    if both.sum() < max(_MIN_PAIRS, len(both) / 10):
        return
    ours, theirs = (linalg.one_hot(x.argmax(axis=1), x.shape[1]) for x in (own, rna))
    agreement, shares = (ours * theirs)[both].sum(axis=1).mean(), theirs[both].mean(axis=0)
    chance = ours[both].mean(axis=0) @ shares
    if shares.max() < 0.9 and agreement < (1 + chance) / 2 and not are_linked(points, theirs):
        raise InputError(
            f"The cells of {names} that share a name do not seem to be the same nuclei. Of "
            f"{both.sum():,} pairs with a confident call from each assay, {agreement:.0%} agree, "
            f"and {chance:.0%} would by chance. {_NEXT_STEP}"
        )


def false_share(logits: np.ndarray, calls: np.ndarray, names: str) -> float:
    """Estimate the share of RNA `calls` that are unrelated to `logits`, and refuse a large one.

    Weak signal flattens all the logits, which a temperature takes up. False pairs do not.
    """
    shares = np.bincount(calls, minlength=logits.shape[1]) / max(len(calls), 1) + 1e-4
    tempered = [
        softmax(t * logits + max(1 - t, 0) * np.log(shares), axis=1)[np.arange(len(calls)), calls]
        for t in np.geomspace(0.05, 3, 15)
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
