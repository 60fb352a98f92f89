"""One answer for a nucleus, from the answers of its two assays."""

import numpy as np

from scbridge._linalg import TINY
from scbridge._naming.gene_network import FLOOR
from scbridge._predictor import Predictor, steps

#: The two assays err on the same nuclei, so beside sure RNA the other has only this weight.
_LEAST_SAY = 0.25


def joint_predictor(shares: np.ndarray, n_new: int, false_share: float) -> Predictor:
    """Combine the RNA with a query in which the types and "none of these" have these `shares`.

    A true pair has the probabilities rna × own / shares, and their sum is how much likelier the
    pair is true than false. A false pair has only its own.

    The inputs are the results' names after ``"own_"`` or ``"rna_"``. The `n_new` types that only
    the query's given labels name keep their chances, since the RNA knows nothing of them.
    """
    own, rna = (
        {
            name: steps.named_input(f"{side}_{name}")
            for name in ("probabilities", "known", "shallow", "empty")
        }
        for side in ("own", "rna")
    )
    n, seen = len(shares) - 1, 1 - own["empty"]
    ours, theirs = (
        steps.join(x["probabilities"][:, :n] * (x["known"] + TINY), 1 - x["known"]) + TINY**2
        for x in (own, rna)
    )
    ratios = (ours + FLOOR**2) / (shares + FLOOR**2)
    pooled = theirs * ratios ** (steps.maximum(1 - steps.row_max(theirs), _LEAST_SAY) * seen)
    true = (1 - false_share) * steps.row_sum(theirs * ratios)
    true = true / (true + false_share * seen)
    pooled = true * pooled / steps.row_sum(pooled) + (1 - true) * ours / steps.row_sum(ours)
    named = own["probabilities"][:, n : n + n_new] * own["known"]
    left = 1 - steps.row_sum(named)
    chances, novelty = steps.join(pooled[:, :n] * (left + TINY), named), pooled[:, [n]] * left
    return Predictor(
        {
            "probabilities": chances / steps.row_sum(chances),
            "novelty": novelty,
            "known": 1 - novelty,
            "shallow": rna["shallow"] * steps.maximum(own["shallow"], own["empty"]),
        }
    )
