"""The network that names clusters: a probability for each type, and for "none of these"."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, logsigmoid, normalize

from scbridge._linalg import TINY
from scbridge._naming.gene_network import (
    FLOOR,
    Comparison,
    Groups,
    Products,
    Side,
    diagonal,
    with_calls,
)


class Case(NamedTuple):
    """A query's clusters beside a reference's types, on the same genes."""

    clusters: Groups
    types: Groups
    #: Axes × genes: how the genes vary together within the reference's types.
    axes: Tensor
    #: Clusters × clusters weights from 0 to 1, by their distance in the query's structure.
    nearness: Tensor
    #: Each cluster's spread and its depth, relative to the others'; and whether the query, and
    #: whether the reference, measures chromatin.
    traits: Tensor


def with_none(logits: Tensor, none: Tensor) -> Tensor:
    """Join the types' logits and the log odds of "none of these" into log-probabilities."""
    return torch.cat([logits.log_softmax(-1) + logsigmoid(-none), logsigmoid(none)], -1)


def _two_layers(width: int, n_outputs: int) -> nn.Module:
    return nn.Sequential(nn.LazyLinear(width), nn.GELU(), nn.Linear(width, n_outputs))


def _recentred(products: Products, others: Tensor, calls: Tensor, weights: Tensor) -> Tensor:
    """Compare how a cluster differs from the `others` with how a type differs from their `calls`.

    An assay's bias is the same in all clusters, and so cancels out of these differences. With
    q the clusters, r the types, a the `others` and b = a·calls, they are q − aq and r − br.
    """

    def lengths(squares: Tensor, of: Tensor) -> Tensor:
        return (
            squares.clamp(min=0) + FLOOR * diagonal(of).mean(-1)[..., None, None] + TINY
        ).sqrt()

    a, b = others[:, None], (others @ calls)[:, None]
    crossed = products.crossed - a @ products.crossed
    crossed = crossed - (crossed * b).sum(-1, keepdim=True)
    aq, br = a @ products.clusters, b @ products.types
    seen = diagonal(products.clusters) - 2 * diagonal(aq) + (aq * a).sum(-1)
    expected = diagonal(products.types)[:, :, None] - 2 * br + (br * b).sum(-1, keepdim=True)
    seen, expected = lengths(seen[..., None], products.clusters), lengths(expected, products.types)
    called = (weights[..., None] * calls)[:, None]
    usual_seen, usual_expected = ((called * x).sum((2, 3), keepdim=True) for x in (seen, expected))
    along = crossed / expected
    measures = [along / seen, along / usual_seen, (expected / usual_expected).log()]
    return torch.cat(measures, 1).permute(0, 2, 3, 1)


class Exchange(nn.Module):
    """Tells each pair of a cluster and a type what the network so far makes of the other pairs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(2 * width, width)
        self.of_pair = nn.LazyLinear(2 * width)
        self.of_cluster, self.of_type = (nn.LazyLinear(2 * width, bias=False) for _ in range(2))

    def forward(
        self, state: Tensor, answer: Tensor, products: Products, nearness: Tensor, weights: Tensor
    ) -> Tensor:
        """Give the next state, from this one and from the `answer` that was read off it."""
        x, calls = self.norm(state), answer[..., :-1].softmax(-1)
        claims = weights[..., None] * answer[..., :-1].exp()
        shares = claims.sum(1, keepdim=True)
        # A cluster is compared with those that are likely known, and likely of another type.
        others = normalize(claims.sum(-1)[:, None] * (1 + FLOOR - calls @ calls.mT), p=1, dim=-1)
        near = normalize(nearness * weights[:, None], p=1, dim=-1)
        rivals = (1 - nearness) @ claims / (shares + FLOOR)
        pair = [
            x,
            (near @ x.flatten(2)).view_as(x),
            _recentred(products, others, calls, weights),
            torch.stack(torch.broadcast_tensors(calls, shares.sqrt(), rivals), -1),
        ]
        own = (calls[..., None] * x).sum(2)
        cluster = [own, (weights[:, None] @ own).expand_as(own), others @ own]
        kind = [(claims[..., None] * x).sum(1) / (shares.mT + FLOOR), x.amax(1)]
        hidden = (
            self.of_pair(torch.cat(pair, -1))
            + self.of_cluster(torch.cat(cluster, -1))[:, :, None]
            + self.of_type(torch.cat(kind, -1))[:, None]
        )
        return state + self.out(gelu(hidden))


class ClusterNetwork(nn.Module):
    """Looks at the genes twice, the second time knowing its first calls.

    Its state has a vector for each pair of a cluster and a type. After each look, the pairs
    exchange what they know `depth` times. `training/build.py` chooses the sizes.
    """

    def __init__(
        self, width: int, gene_width: int, n_views: int, n_lists: int, depth: int
    ) -> None:
        super().__init__()
        looks = range(2)
        self.comparisons = nn.ModuleList(Comparison(gene_width, n_views, n_lists) for _ in looks)
        self.inputs = nn.ModuleList(_two_layers(2 * width, width) for _ in looks)
        self.exchanges = nn.ModuleList(Exchange(width) for _ in looks for _ in range(depth))
        self.logit, self.none, self.depth = nn.Linear(width, 1), _two_layers(width, 1), depth

    def _answer(self, state: Tensor) -> Tensor:
        logits = self.logit(state)
        return with_none(logits[..., 0], self.none((logits.softmax(2) * state).sum(2)))

    def forward(self, case: Case) -> list[Tensor]:
        """Give clusters × (types + 1) log-probabilities after each step; the last counts."""
        ours, theirs = Side(case.clusters), Side(case.types)
        weights, whitener = ours.balance[:, 0], theirs.whitener(case.axes)
        query, reference = (x.features(theirs.usual_levels, whitener) for x in (ours, theirs))
        query = query._replace(groups=torch.cat([query.groups, case.traits], -1))
        asked = (weights[:, None] @ query.groups).expand(-1, reference.groups.shape[1], -1)
        reference = reference._replace(groups=torch.cat([reference.groups, asked], -1))
        answers: list[Tensor] = []
        state = torch.zeros(())
        for look, (compare, take) in enumerate(zip(self.comparisons, self.inputs, strict=True)):
            if answers:
                last = answers[-1].detach()[..., :-1]
                known = normalize(weights * last.exp().sum(-1), p=1, dim=-1)
                query = with_calls(query, reference, last.softmax(-1), known)
            measures, products = compare(query, reference)
            shape, sides = (
                (*measures.shape[:3], -1),
                (query.groups[:, :, None], reference.groups[:, None]),
            )
            state = state + take(torch.cat([measures, *(x.expand(shape) for x in sides)], -1))
            answers.append(self._answer(state))
            for exchange in self.exchanges[look * self.depth : (look + 1) * self.depth]:
                state = exchange(state, answers[-1].detach(), products, case.nearness, weights)
                answers.append(self._answer(state))
        return answers
