"""The structure loss and the alignment loss of the default recipe, as pure functions."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from scbridge._linalg import TINY


def distances(first: Tensor, second: Tensor) -> Tensor:
    """Give all Euclidean distances, kept off zero, where they have no gradient."""
    squares = (first**2).sum(dim=1, keepdim=True) + (second**2).sum(dim=1)
    return torch.addmm(squares, first, second.T, alpha=-2).clamp(min=1e-3).sqrt()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + TINY)


def structure_loss(z: Tensor, points: Tensor, scales: Tensor, groups: Tensor) -> Tensor:
    """Penalise distances in the embedding `z` that differ from those among a side's own `points`.

    The second half of the cells are graph neighbours of the first half. Each such edge counts, and
    so does each pair of the first half within one of the `groups`. A negative group is novel, and
    may lie further from the other groups than it did, but not closer.
    """
    n = len(z) // 2
    edges = (z[:n] - z[n:]).norm(dim=1) - scales[:n] * (points[:n] - points[n:]).norm(dim=1)
    wanted = distances(points[:n], points[:n]) * (scales[:n, None] + scales[:n]) / 2
    errors = distances(z[:n], z[:n]) - wanted
    same = groups[:n, None] == groups[:n]
    novel = ~same & (groups[:n, None] < 0)
    pairs = _mean(torch.where(same, errors, errors.clamp(max=0)) ** 2, same | novel)
    return (edges**2).mean() + pairs


def pair_loss(z: Tensor, partners: Tensor, weights: Tensor) -> Tensor:
    """Penalise the distance from each paired nucleus to where its RNA lies."""
    return (((z - partners) ** 2).sum(dim=1).clamp(min=1e-3).sqrt() * weights).mean()


def alignment_loss(
    z: Tensor, anchors: Tensor, types: Tensor, weights: Tensor, spread: float, reach: float
) -> Tensor:
    """Penalise any difference between each type's query cells `z` and its reference `anchors`.

    Each cell has an anchor of its type. Their energy distance, |z − a| − |z − z'| / 2, brings the
    two clouds together, but in many dimensions it hardly sees their shapes. So each point also
    picks a neighbour, in proportion to exp(−distance / `reach`), and pays a type's `spread` if
    that is of its own side. An anchor counts once, however often it was drawn, or the query would
    crowd onto the few rows of a small reference.
    """
    n, both = len(z), torch.cat([z, anchors])
    others = (types[:, None] == types) * weights * (1 - torch.eye(n, device=z.device))
    weights, others = weights * others.any(dim=1), normalize(others, p=1)
    gaps, copies = distances(both, both), (anchors[:, :1] == anchors[:, 0]).sum(dim=1)
    energy = ((gaps[:n, n:] - gaps[:n, :n] / 2) * others).sum(dim=1)
    picked = (others.clamp(min=torch.finfo().tiny).log().repeat(2, 2) - gaps / reach).softmax(1)
    own_side = picked[:n, :n].sum(dim=1) + picked[n:, n:].sum(dim=1)
    return _mean(energy + spread * own_side / copies, weights)
