"""Scores of predicted labels against true ones."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import f1_score

from scbridge.metrics._input import as_labels, check_same_cells


def accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Return the share of cells whose predicted label is the true one.

    Parameters
    ----------
    truth, predicted
        A label for each cell. A prediction of `"Unknown"` is wrong like any other mismatch.

    Examples
    --------
    >>> accuracy(["B", "B", "T", "T"], ["B", "T", "T", "T"])
    0.75
    """
    check_same_cells(truth=truth, predicted=predicted)
    return float(np.mean(as_labels(truth, "truth") == as_labels(predicted, "predicted")))


def macro_f1(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Return the mean F1 score of the types in `truth`.

    A true type that is never predicted scores 0. A predicted type that `truth` lacks adds no
    term; its cells count as misses of their true types.

    Parameters
    ----------
    truth, predicted
        A label for each cell.
    """
    return float(_f1_by_type(truth, predicted)[0].mean())


def weighted_f1(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Return the F1 score of the scBridge paper, which weights types by their inverse size.

    Rare types dominate it. It is the opposite of scikit-learn's `average="weighted"`.

    Parameters
    ----------
    truth, predicted
        A label for each cell.
    """
    scores, sizes = _f1_by_type(truth, predicted)
    return float(np.average(scores, weights=1 / sizes))


def _f1_by_type(truth: ArrayLike, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the F1 score and the size of each true type."""
    check_same_cells(truth=truth, predicted=predicted)
    truth, predicted = as_labels(truth, "truth"), as_labels(predicted, "predicted")
    types, sizes = np.unique(truth, return_counts=True)
    return f1_score(truth, predicted, labels=types, average=None), sizes
