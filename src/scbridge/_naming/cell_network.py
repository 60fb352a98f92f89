"""The network that refines each cell, starting from the names of its clusters.

In each round, simple classifiers are fitted to the current probabilities of all cells, and the
network weighs their opinions on each cell. It has learnt from simulation how far to trust each.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from scbridge._linalg import TINY
from scbridge._naming.cluster_network import with_none
from scbridge._naming.gene_network import FLOOR, squashed

#: The number of classifiers in `opinions`.
_N_LOGITS = 14


class Cells(NamedTuple):
    """A query's cells beside a reference's types."""

    structure: Tensor
    #: Under each of two weightings of the genes, the cells' scores and the types'.
    scores: list[Tensor]
    centroids: list[Tensor]
    #: Each cell's nearest cells in the structure, and its cluster.
    neighbours: Tensor
    clusters: Tensor
    #: The logarithm of each cell's number of genes.
    depth: Tensor
    #: Cells × (types + 1) probabilities, from the clusters. And those from the cell's own RNA or
    #: from a label that it was given, or else zeros.
    start: Tensor
    hints: Tensor
    #: The reference's cells of each type; whether the query, and the reference, is chromatin.
    sizes: Tensor
    chromatin: Tensor


def discriminant(points: Tensor, weights: Tensor, centres: Tensor | None = None) -> Tensor:
    """Give −½ (x − μₖ)ᵀ Σ⁻¹ (x − μₖ), with one covariance Σ for cells × types `weights`.

    Without `centres`, μₖ is the mean of type k, as it would be without the cell itself.
    """
    sizes, (n, width) = weights.sum(0), points.shape
    means = weights.T @ points / (sizes[:, None] + TINY)
    fixed = means if centres is None else centres
    cross, own = (means.T * sizes) @ fixed, (points.T * weights.sum(1)) @ points
    covariance = (own - cross - cross.T + (fixed.T * sizes) @ fixed).double() / (
        sizes.sum() + TINY
    )
    shrinkage = (FLOOR + width / n) * (covariance.trace() / width + FLOOR**2)
    inverse = torch.linalg.inv(covariance + shrinkage * torch.eye(width)).float()
    white = points @ inverse
    lengths = (white * points).sum(1, keepdim=True) + (fixed @ inverse * fixed).sum(1)
    distances = torch.addmm(lengths, white, fixed.T, alpha=-2).clamp(min=0)
    if centres is None:
        others = (sizes - weights).clamp(min=0) + 1
        distances = distances * (sizes + 1).square() / (others * (others + 1))
    return -distances / 2


def _placed(scores: Tensor, centroids: Tensor, known: Tensor, z: Tensor) -> list[Tensor]:
    """Give opinions from where the reference puts the types, and then how fully each is shown.

    A cell's scores are about gain × (its type's centroid − the mean centroid of the query's mix).
    The last opinion sees only the part of the scores that the structure `z` predicts.
    """
    scores = scores - normalize(known.sum(1), p=1, dim=0) @ scores
    centroids = centroids - normalize(known.sum(0), p=1, dim=0) @ centroids
    along, squares = scores @ centroids.T, centroids.square().sum(1)
    # A sorted sample shows no difference between types, so one cell's worth of a gain is added.
    usual = squares.mean() + TINY
    gain = (((known * along).sum() + usual) / (known.sum(0) @ squares + usual)).clamp(min=FLOOR)
    noise = (scores - gain * normalize(known, p=1, dim=1) @ centroids).square().mean() + FLOOR**2
    smooth = z @ torch.linalg.solve(z.T @ z + FLOOR * len(z) * torch.eye(z.shape[1]), z.T @ along)
    return [
        discriminant(scores, known, gain * centroids),
        *((gain * x - gain**2 * squares / 2) / noise for x in (along, smooth)),
        along / (gain * (squares + usual)),
    ]


class Opinions(NamedTuple):
    """What the network sees in one round."""

    #: Cells × types each: logits, and other measures.
    logits: list[Tensor]
    measures: list[Tensor]
    of_cell: Tensor
    of_type: Tensor


@torch.no_grad()
def opinions(cells: Cells, chances: Tensor) -> Opinions:
    """Fit the classifiers to cells × (types + 1) `chances`. No cell sees its own hint."""
    hints, z = cells.hints, cells.structure
    hinted = hints.sum(1, keepdim=True)
    fitted = normalize((chances + FLOOR * hinted) * (hints + 1 - hinted), p=1, dim=1)
    placed = [
        _placed(*x, fitted[:, :-1], z) for x in zip(cells.scores, cells.centroids, strict=True)
    ]
    both = torch.cat([z, *cells.scores], 1)
    own = [discriminant(z, fitted), discriminant(both, fitted)]
    own.append(discriminant(both, hints + FLOOR * fitted) if hinted.any() else own[-1])
    votes = torch.zeros_like(hints).index_add_(0, cells.clusters, hints)[cells.clusters] - hints
    n_votes, sizes = votes.sum(1, keepdim=True), fitted.sum(0)
    shares: list[Any] = [
        cells.start,
        chances,
        sum(fitted[column] for column in cells.neighbours.T) / cells.neighbours.shape[1],
        (votes + cells.start) / (n_votes + 1),
        (sizes / len(z)).expand_as(chances),
    ]
    with_nones = [(x + FLOOR**2).log() for x in shares] + own
    logits = [x[:, :-1] for x in with_nones] + [x for found in placed for x in found[:-1]]
    nones = [x[:, -1] - x[:, :-1].logsumexp(1) for x in with_nones]
    fits = [x.amax(1) for x in (*own[:2], *(found[0] for found in placed))]
    of_cell = torch.broadcast_tensors(
        *map(squashed, nones + [(x - x.median()) / (x.std() + FLOOR) for x in fits]),
        cells.depth - cells.depth.median(),
        cells.depth.log1p(),
        n_votes[:, 0].log1p(),
        n_votes[:, 0] / cells.clusters.bincount()[cells.clusters],
        *cells.chromatin,
        (sizes / len(z)).square().sum(),
        chances.amax(1).mean(),
        *torch.tensor(chances.shape).log10().log1p(),
    )
    of_type = [
        (sizes + 1).rsqrt(),
        (hints.sum(0) + 1).rsqrt(),
        hints.sum(0) / (sizes + 1),
        fitted.square().sum(0) / (sizes + TINY),
    ]
    return Opinions(
        [x - x.amax(1, keepdim=True) for x in logits],
        [found[-1] for found in placed],
        torch.stack(of_cell, 1),
        torch.stack([*(x[:-1] for x in of_type), cells.sizes.rsqrt()], 1),
    )


class CellNetwork(nn.Module):
    """Adds up the opinions, and corrects the sum for each cell's `shortlist` likeliest types."""

    def __init__(self, width: int, n_rounds: int, shortlist: int) -> None:
        super().__init__()
        self.n_rounds, self.shortlist = n_rounds, shortlist
        self.weights = nn.Parameter(torch.full((_N_LOGITS,), _N_LOGITS**-0.5))
        self.of_pair, self.of_cell = nn.LazyLinear(width), nn.LazyLinear(width, bias=False)
        self.second, self.of_rivals = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.logit = nn.Linear(width, 1)
        self.none = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))

    def _refined(self, found: Opinions, none: Tensor) -> Tensor:
        every = torch.stack(found.logits, -1)
        logits = squashed(every) @ self.weights
        top = logits.topk(min(self.shortlist, logits.shape[1])).indices
        rows = torch.arange(len(top))[:, None]
        listed, measures = (
            every[rows, top],
            torch.stack([x[rows, top] for x in found.measures], -1),
        )
        x = [squashed(listed), listed.softmax(1), squashed(measures), found.of_type[top]]

        def pooled(hidden: Tensor) -> Tensor:
            return (logits[rows, top].detach().softmax(1)[..., None] * hidden).sum(1)

        hidden = (self.of_pair(torch.cat(x, -1)) + self.of_cell(found.of_cell)[:, None]).relu()
        hidden = (self.second(hidden) + self.of_rivals(pooled(hidden))[:, None]).relu()
        changes = self.logit(hidden)[..., 0]
        logits = logits.scatter_add(1, top, changes - changes[:, -1:])
        return with_none(logits, none + self.none(pooled(hidden)))

    def forward(self, cells: Cells) -> list[Tensor]:
        """Give cells × (types + 1) log-probabilities after each round. The last is the answer."""
        chances, none, answers = cells.start, cells.start[:, -1:].logit(FLOOR**2), []
        for _ in range(self.n_rounds):
            answers.append(self._refined(opinions(cells, chances), none))
            chances = answers[-1].detach().exp()
        return answers
