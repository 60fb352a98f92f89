"""Scores for labels, embeddings and confidence.

Arguments hold one entry for each cell and are matched by position. A score that the data leave
undefined, such as an AUROC without any error, is NaN.
"""

from scbridge.metrics._agreement import agreement
from scbridge.metrics._embedding import foscttm, silhouette_f1, type_silhouette
from scbridge.metrics._labels import accuracy, macro_f1, weighted_f1
from scbridge.metrics._neighborhoods import (
    alignment_score,
    modality_mixing,
    structure_preservation,
)
from scbridge.metrics._trust import calibration_error, error_auroc, novelty_auroc, novelty_f1

__all__ = [
    "accuracy",
    "agreement",
    "alignment_score",
    "calibration_error",
    "error_auroc",
    "foscttm",
    "macro_f1",
    "modality_mixing",
    "novelty_auroc",
    "novelty_f1",
    "silhouette_f1",
    "structure_preservation",
    "type_silhouette",
    "weighted_f1",
]
