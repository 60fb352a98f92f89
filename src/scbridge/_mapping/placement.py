"""Where a query's genes put its cells in the reference's own space, to start an embedding."""

import numpy as np

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._mapping.view import Viewed
from scbridge._naming import Named
from scbridge._naming.gene_network import FLOOR
from scbridge._predictor import Step, steps
from scbridge.reference._profiles import Profiles


def _to_latent(
    reference: Profiles, genes: np.ndarray, loadings: np.ndarray, centroids: np.ndarray
) -> np.ndarray:
    """Regress the reference cells' places on their scores, and on a last column of ones.

    The kept cells give the variation that genes share, and the genes' own noise is added to it.
    """
    axes, sizes = reference.axes[:, genes], reference.sizes
    offsets = reference.latent - reference.centroids[reference.labels]
    shared = (offsets.T @ offsets / len(offsets) @ axes * axes).sum(axis=0)
    own = np.maximum(sizes @ reference.variances[:, genes] / sizes.sum() - shared, 0)
    scores = centroids[reference.labels] + offsets @ (axes @ loadings)
    design = np.column_stack([scores, np.ones(len(scores))])
    gram = design.T @ design / len(design) + np.pad((loadings.T * own) @ loadings, (0, 1))
    return np.linalg.lstsq(gram, design.T @ reference.latent / len(design), rcond=TINY)[0]


def place(
    reference: Profiles, genes: np.ndarray, named: Named, viewed: Viewed, types: np.ndarray
) -> Step:
    """Place cells, of which the fitted ones have these cells × types probabilities.

    A cell's scores are about gain × (its type's centroid − the mean centroid of the query's mix).
    """
    view, viewing = named.view, named.viewing
    which = int(not (view.chromatin or named.types.chromatin))
    scores, fitted, centroids = viewed.scores[which], view.scores[which], view.centroids[which]
    if view.chromatin:  # one cell's genes are mostly noise
        predicted = viewed.structure @ linalg.ridge(view.structure, fitted, FLOOR)
        scores = predicted + viewing.settings.own_share * (scores - predicted)
    origin = types.mean(axis=0) @ centroids
    offsets = centroids - origin
    squares = (offsets**2).sum(axis=1)
    # A sorted sample shows no difference between types, so one cell's worth of a gain is added.
    usual = squares.mean() + TINY
    gain = ((types.T @ fitted * offsets).sum() + usual) / (types.sum(axis=0) @ squares + usual)
    loadings = viewing.reference_loadings[which] / viewing.viewer.arrays["units"][1 + which]
    aligned = steps.join(scores / max(gain, FLOOR) + origin, 1)
    return aligned @ _to_latent(reference, genes, loadings, centroids)
