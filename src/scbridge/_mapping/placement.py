"""Where a query's genes put its cells in the reference's own space, to start an embedding."""

import numpy as np

from scbridge._linalg import TINY
from scbridge._naming import Named
from scbridge._naming.gene_network import FLOOR
from scbridge._tensors import Fitted
from scbridge.reference._profiles import Profiles


def _to_latent(
    reference: Profiles, genes: np.ndarray, loadings: np.ndarray, centroids: np.ndarray
) -> np.ndarray:
    """Regress the reference cells' places on their scores, and on a last column of ones.

    The kept cells give the variation that genes share, and the genes' own noise is added to it.
    """
    axes, sizes = reference.axes[:, genes], reference.sizes
    shared = (reference.within @ axes * axes).sum(axis=0)
    own = np.maximum(sizes @ reference.variances[:, genes] / sizes.sum() - shared, 0)
    scores = centroids[reference.labels] + reference.offsets @ (axes @ loadings)
    design = np.column_stack([scores, np.ones(len(scores))])
    gram = design.T @ design / len(design) + np.pad((loadings.T * own) @ loadings, (0, 1))
    return np.linalg.lstsq(gram, design.T @ reference.latent / len(design), rcond=TINY)[0]


class Placement(Fitted):
    """An affine map from a cell's scores.

    Its scores are about gain × (its type's centroid − the mean centroid of the query's mix).
    """

    def __init__(self) -> None:
        super().__init__("which", "slopes", "offset")

    def fit(self, reference: Profiles, genes: np.ndarray, named: Named, types: np.ndarray) -> None:
        """Fit to cells that were compared on `genes`, and have these chances of the types."""
        view, viewing = named.view, named.viewing
        which = int(not (view.chromatin or named.types.chromatin))
        scores, centroids = view.scores[which], view.centroids[which]
        origin = types.mean(axis=0) @ centroids
        squares = ((centroids - origin) ** 2).sum(axis=1)
        # A sorted sample shows no difference between types, so a cell's worth of gain is added.
        usual = squares.mean() + TINY
        shown = (types.T @ scores * (centroids - origin)).sum()
        gain = max((shown + usual) / (types.sum(axis=0) @ squares + usual), FLOOR)
        loadings = viewing.reference_loadings[which] / viewing.viewer["units"][1 + which]
        to_latent = _to_latent(reference, genes, loadings, centroids)
        self.keep(which=which, slopes=to_latent[:-1] / gain, offset=np.r_[origin, 1] @ to_latent)

    def forward(self, scores: list[np.ndarray]) -> np.ndarray:
        """Place cells, given both sets of their scores."""
        return scores[self["which"]] @ self["slopes"] + self["offset"]
