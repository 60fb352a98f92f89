"""Scores of how well a model knows what it does not know."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import f1_score, roc_auc_score

from scbridge._checks import InputError
from scbridge.metrics._input import as_flags, as_scores, check_same_cells


def calibration_error(correct: ArrayLike, confidence: ArrayLike, *, n_bins: int = 10) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy.

    Parameters
    ----------
    correct
        Whether each cell's call is right.
    confidence
        The claimed probability that it is.
    n_bins
        Number of confidence bins, of equal width. Each counts by its number of cells.

    Returns
    -------
    From 0, when calls made with confidence 0.8 are right 80% of the time and so on, to 1.
    """
    check_same_cells(correct=correct, confidence=confidence)
    correct, confidence = as_flags(correct, "correct"), as_scores(confidence, "confidence")
    rounding = 1e-6  # Sums of single-precision probabilities overshoot 1 by about 1e-7.
    if confidence.min() < -rounding or confidence.max() > 1 + rounding:
        raise InputError(
            f"`confidence` runs from {confidence.min():g} to {confidence.max():g}. "
            "Pass probabilities, from 0 to 1."
        )
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(bins))


def error_auroc(correct: ArrayLike, confidence: ArrayLike) -> float:
    """Return the chance that a right call has higher confidence than a wrong one.

    Parameters
    ----------
    correct
        Whether each cell's call is right.
    confidence
        Any score that is higher for surer calls.

    Returns
    -------
    The area under the ROC curve: 0.5 is chance. NaN if all calls are right, or all wrong.
    """
    check_same_cells(correct=correct, confidence=confidence)
    return _auroc(as_flags(correct, "correct"), as_scores(confidence, "confidence"))


def novelty_auroc(is_novel: ArrayLike, novelty: ArrayLike) -> float:
    """Return the chance that a cell of a novel type scores higher than one of a known type.

    Parameters
    ----------
    is_novel
        Whether the reference lacks each cell's true type.
    novelty
        Any score that is higher for cells less like the reference.

    Returns
    -------
    The area under the ROC curve: 0.5 is chance. NaN if no cell is novel, or all are.
    """
    check_same_cells(is_novel=is_novel, novelty=novelty)
    return _auroc(as_flags(is_novel, "is_novel"), as_scores(novelty, "novelty"))


def novelty_f1(is_novel: ArrayLike, unknown: ArrayLike) -> float:
    """Return the F1 score of calling cells unknown.

    Parameters
    ----------
    is_novel
        Whether the reference lacks each cell's true type.
    unknown
        Whether the model called each cell unknown.

    Returns
    -------
    From 0 to 1. NaN if no cell is novel, since there is then nothing to find.
    """
    check_same_cells(is_novel=is_novel, unknown=unknown)
    is_novel, unknown = as_flags(is_novel, "is_novel"), as_flags(unknown, "unknown")
    return float(f1_score(is_novel, unknown)) if is_novel.any() else np.nan


def _auroc(positive: np.ndarray, scores: np.ndarray) -> float:
    return float(roc_auc_score(positive, scores)) if 0 < positive.mean() < 1 else np.nan
