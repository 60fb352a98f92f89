"""Teaching a query its types, from the nuclei whose RNA tells them."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from scbridge import _linalg as linalg
from scbridge._bridge.pairs import Pairs
from scbridge._linalg import TINY
from scbridge._mapping import Mapped
from scbridge._mapping.mapped import as_types
from scbridge._moments import Moments
from scbridge._naming import name_cells
from scbridge._naming.view import Normalized, Viewer
from scbridge.pp._intervals import _split, overlap_matrix, parse_intervals
from scbridge.reference._profiles import Profiles


def _hinted(query: Mapped, pairs: Pairs) -> Mapped:
    """Refine the cells again, with the RNA's probabilities as hints. A given label comes first."""
    hints = linalg.one_hot(query.counts.labels, pairs.chances.shape[1])
    free = query.counts.labels[pairs.rows] < 0
    hints[pairs.rows[free]] = pairs.chances[free]
    return replace(query, named=query.named.with_hints(hints))


def _peaks(query: Mapped) -> tuple[sparse.csr_matrix, list[str]]:
    """Give the normalised peaks that have coordinates, and their names."""
    names, counts = query.source.peak_names or [], sparse.csr_matrix(query.counts.peaks)
    kept, totals = [i for i, name in enumerate(names) if _split(name)], counts.sum(axis=1).A1
    return linalg.log_normalize(counts[:, kept], totals, np.median(totals)), [
        names[i] for i in kept
    ]


def _by_peaks(query: Mapped, bridge: Mapped, pairs: Pairs, seed: int) -> np.ndarray | None:
    """Name a query against the peaks of another study's nuclei, with the types of their RNA.

    The answer from its genes keeps half of the say, and stands where the bridge has no match.
    """
    (values, ours), (known, theirs) = _peaks(query), _peaks(bridge)
    kinds, labels = np.unique(pairs.calls[pairs.sure], return_inverse=True)
    if len(kinds) < 2 or not ours or not theirs:
        return None
    links = overlap_matrix(parse_intervals(ours), parse_intervals(theirs))
    rows = pairs.rows[pairs.sure]
    known = known[rows] @ linalg.scale_rows(links, 1 / np.maximum(links.getnnz(axis=1), 1)).T
    found, latent = Moments.of(known.tocsr(), labels), bridge.named.view.structure[rows]
    peaks = np.flatnonzero((np.ptp(found.means, axis=0) > 0) & (values.getnnz(axis=0) > 0))
    if len(peaks) <= latent.shape[1]:
        return None
    axes = linalg.ridge(linalg.less_means(latent, labels), known, 1e-3)
    profiles = Profiles("atac", "counts", **vars(found), axes=axes, latent=latent, labels=labels)
    view, own = query.named.view, query.named.chances
    cells = Normalized(values, view.depth, np.zeros(len(own), int), embedding=view.structure)
    types, hints = (
        as_types(profiles, peaks, query.settings.n_axes),
        np.zeros((len(own), len(kinds) + 1)),
    )
    named = name_cells(
        Viewer(chromatin=True), cells, types, peaks, hints, query.settings, seed
    ).chances
    # The bridge's word settles only which of its own types a cell has.
    held = own[:, kinds].sum(axis=1, keepdims=True)
    chances = own.copy()
    chances[:, kinds] = held * named[:, :-1] + named[:, -1:] * own[:, kinds]
    # Its confident nuclei are no fair sample of the types, so it has no say on their shares.
    chances *= own.mean(axis=0) / (chances.mean(axis=0) + TINY)
    return (own + chances / (chances.sum(axis=1, keepdims=True) + TINY)) / 2


def teach(queries: list[Mapped], pairs: dict[int, Pairs], seed: int) -> dict[int, Mapped]:
    """Give the queries that learn from their own `pairs`, or by their peaks from another's."""
    pairs = {i: found for i, found in pairs.items() if found.linked}
    taught = {}
    for i, query in enumerate(queries):
        if i in pairs:
            taught[i] = _hinted(query, pairs[i])
        elif query.counts.peaks is not None:
            bridges = [j for j in pairs if queries[j].counts.peaks is not None]
            found = [_by_peaks(query, queries[j], pairs[j], seed) for j in bridges]
            if answers := [chances for chances in found if chances is not None]:
                named = replace(query.named, chances=np.mean(answers, axis=0))
                taught[i] = replace(query, named=named)
    return taught
