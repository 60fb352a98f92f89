"""Finding the genes that some cells never measured, and that a join filled with zeros.

A gene that cells merely do not express is still found in a stray cell now and then, so between two
kinds of cells about as many genes are faint as are absent. A join leaves a gap instead: each gene
is either found as usual, or never.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from scbridge._linalg import scale_rows, unit_rows

_MIN_CELLS = 20
#: A group's strong genes are its most often found, but none under a share of the tenth one's rate.
_STRONG, _STRONG_SHARE = 500, 0.3
#: A gene is faint in a group if it is found in some of its cells, but in fewer than this.
_FAINT = 5
#: A gap is this many absent genes, and as many usual ones, for each faint gene, and some more.
_GAP, _MARGIN = 4, 12
_SAME_JOIN, _EVERYWHERE = 0.8, 0.9
_NEIGHBOURS, _CELLS, _GENES = 5, 500, 1_000
#: Cells are of several kinds if their first axis is this much longer than their tenth.
_VARIED = 1.5
#: A gene is missed if like cells would have shown it this often.
_EXPECTED = 3
#: It marks other types if like cells have it at under this share of its mean in their study.
_MARKER = 0.2


def _found_in_every_kind(shares: sparse.csr_matrix, genes: np.ndarray) -> int:
    """Count the `genes` that are no markers: found at both ends of each main axis of the cells.

    Cells of one kind cannot tell, and give none.
    """
    shares = shares[:: 1 + shares.shape[0] // _CELLS]
    common = np.argsort(-shares.getnnz(axis=0), kind="stable")[:_GENES]
    values = unit_rows(np.sqrt(shares[:, common].toarray()))
    depth = np.vander(np.log1p(shares.getnnz(axis=1)), 3)
    values = unit_rows(values - depth @ np.linalg.lstsq(depth, values, rcond=None)[0])
    axes, lengths, _ = np.linalg.svd(values, full_matrices=False)
    if lengths[0] < _VARIED * lengths[:10][-1]:
        return 0
    ends = np.argsort(np.hstack([axes[:, :3], -axes[:, :3]]), axis=0)[: 5 + len(axes) // 20]
    return int(np.all([shares[end].getnnz(axis=0) > 0 for end in ends.T], axis=0)[genes].sum())


def _padded(
    shares: sparse.csr_matrix, seen: sparse.csr_matrix, groups: np.ndarray, assay: str
) -> Iterator[np.ndarray]:
    """Mark the cells of each set of `groups` that lack the same strong genes of another group."""
    names, sizes = np.unique(groups[groups >= 0], return_counts=True)
    members = groups == names[sizes >= _MIN_CELLS][:, None]
    if len(members) < 2:
        return
    found = (sparse.csr_matrix(members, dtype=np.float32) @ seen).toarray()
    ranked = np.sort(found, axis=1)[:, ::-1][:, :_STRONG]
    least = np.maximum(ranked[:, -1], _STRONG_SHARE * ranked[:, :10][:, -1])
    margin = _MARGIN
    if assay == "protein":  # an antibody sticks a little to every cell, so one absent is a gap
        least, margin = _EVERYWHERE * members.sum(axis=1), 1
    strong = found >= np.maximum(least, 2 * _FAINT)[:, None]
    genes = np.flatnonzero(strong.any(axis=0))
    found, strong = found[:, genes], strong[:, genes]
    absent, usual = (x.astype(np.float32) @ strong.T for x in (found == 0, found >= _FAINT))
    faint = strong.sum(axis=1) - absent - usual
    gaps = np.minimum(absent, usual) - _GAP * faint
    while gaps.max() >= margin:
        group, other = np.unravel_index(gaps.argmax(), gaps.shape)
        gone = strong[other] & (found[group] == 0)
        alike = (found[:, gone] == 0).mean(axis=1) >= _SAME_JOIN
        rest = shares[members[~alike].any(axis=0)]
        # Only in RNA can a marker be wholly silent in the other types.
        if assay != "rna" or _found_in_every_kind(rest, genes[gone]) >= margin:
            gaps[group] = gaps[alike & (absent[:, group] < margin)] = 0
            yield members[alike].any(axis=0)
        gaps[alike, other] = 0


def _missed(ours: sparse.csr_matrix, theirs: sparse.csr_matrix) -> np.ndarray:
    """Mark the genes that none of `ours` has, although the cells of `theirs` like them do."""
    rates = np.array([cells.getnnz(axis=0) / cells.shape[0] for cells in (ours, theirs)])
    shared = np.argsort(-(rates * rates.clip(max=0.5)).prod(axis=0), kind="stable")[:_GENES]
    shared = shared[rates[0, shared] > 0]
    first, second = (np.sqrt(cells[:, shared].toarray()) for cells in (ours, theirs))
    first, second = (unit_rows(x - second.mean(axis=0)) for x in (first, second))
    nearest = np.argpartition(-first @ second.T, _NEIGHBOURS)[:, :_NEIGHBOURS]
    like = np.bincount(nearest.ravel(), minlength=len(second)) / _NEIGHBOURS
    of_others = like @ theirs / len(first) < _MARKER * np.asarray(theirs.mean(axis=0)).ravel()
    return (rates[0] == 0) & (like @ theirs.sign() >= _EXPECTED) & ~of_others


def find_padding(
    values: sparse.csr_matrix, groupings: Iterable[np.ndarray], assay: str
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the cells that lack some features by a join, and those features.

    `groupings` are ways to divide the cells that may follow the join, the likeliest first.
    """
    sizes = abs(values) @ np.ones(values.shape[1])
    shares = scale_rows(abs(values), 1 / np.where(sizes > 0, sizes, 1))
    seen = shares.sign()
    padded, features = np.zeros(values.shape[0], bool), np.zeros(values.shape[1], bool)
    for groups in groupings:
        studies = list(_padded(shares, seen, np.where(sizes > 0, groups, -1), assay))
        others = [*studies, (sizes > 0) & ~np.any(studies, axis=0)]
        for cells in (cells for cells in studies if padded[cells].mean() < 0.5):
            for other in (other & ~cells for other in others):
                if other.sum() >= _MIN_CELLS:
                    features |= _missed(shares[cells], shares[other])
            padded |= cells
    return padded, features
