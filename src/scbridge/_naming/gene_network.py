"""Comparing clusters with types, gene by gene.

No measure depends on which gene or type is which. Each gene of each group is described by a few
numbers, such as its level and how specific it is. A small network turns these into new values, and
sums over the genes then compare every cluster with every type.

Every tensor has a leading dimension for several cases at once, which only the training uses.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from scbridge._linalg import TINY

#: The share of a usual value that is added to a divisor, or to a probability before its logarithm.
FLOOR = 0.01


class Groups(NamedTuple):
    """Clusters or types: their sizes, and the groups × genes moments of their values."""

    sizes: Tensor
    means: Tensor
    variances: Tensor


class Features(NamedTuple):
    """What describes one side: each gene of each group, each gene, and each group."""

    values: Tensor
    genes: Tensor
    groups: Tensor


class Products(NamedTuple):
    """For each view of the genes, the mean products of clusters and types with each other."""

    crossed: Tensor
    clusters: Tensor
    types: Tensor


def squashed(x: Tensor) -> Tensor:
    """Leave small values nearly as they are, and put large ones on a logarithmic scale."""
    return x.abs().log1p().copysign(x)


def diagonal(x: Tensor) -> Tensor:
    """Give the diagonal of each matrix in a stack."""
    return x.diagonal(0, -2, -1)


def _centred(x: Tensor) -> Tensor:
    return x - x.mean(-1, keepdim=True)


def _length(x: Tensor, dim: int | tuple[int, int] = -1) -> Tensor:
    return x.square().mean(dim, keepdim=True).sqrt() + TINY


class Side:
    """The statistics of the clusters, or of the types, free of their units."""

    def __init__(self, groups: Groups) -> None:
        self.means = means = groups.means - groups.means.amin((1, 2), keepdim=True).clamp(max=0)
        self.variances, self.sizes = groups.variances, groups.sizes
        self.balance = normalize(groups.sizes.sqrt(), p=1, dim=-1)[:, None]
        centre, self.within = self.balance @ means, self.balance @ groups.variances
        self.between = self.balance @ (means - centre).square()
        spread = (self.within + self.between).sqrt()
        self.scale = spread + spread.mean(-1, keepdim=True) + TINY
        self.contrasts = (means - centre) / self.scale
        self.levels = torch.log1p(means / (means.mean(-1, keepdim=True) + TINY))
        self.usual_levels = self.balance @ self.levels

    def whitener(self, axes: Tensor) -> Tensor:
        """Give W, so that x − xWᵀW discounts the `axes` in which the cells of one group vary.

        With A the scaled axes and σ² a gene's own variance, WᵀW = Aᵀ(AAᵀ + σ²I)⁻¹A.
        """
        axes = (axes / self.scale).double()
        noise = (self.within / self.scale.square()).mean(-1, keepdim=True) + TINY
        root = torch.linalg.cholesky(axes @ axes.mT + noise * torch.eye(axes.shape[1]))
        return torch.linalg.solve_triangular(root, axes, upper=False).float()

    def features(self, baseline: Tensor, whitener: Tensor) -> Features:
        """Describe the side, given the genes' `baseline` in the reference and its `whitener`."""
        means, contrasts, spread = self.means, self.contrasts, _length(self.contrasts, (1, 2))
        unit, top = self.scale * spread, means.topk(2, dim=1).values
        errors = ((self.variances + self.within) / (2 * self.sizes[..., None])).sqrt() / unit
        detected = means.square() / (means.square() + self.variances + TINY)
        levels, trend = _centred(self.levels), _centred(baseline) / _length(_centred(baseline))
        slopes = (levels * trend).mean(-1, keepdim=True)
        # A profile less the genes' usual levels needs no other group, so it suits a sorted sample.
        alone, steady = levels - slopes * trend, contrasts - contrasts @ whitener.mT @ whitener
        values = [
            contrasts / spread,
            alone / _length(alone),
            steady / _length(steady, (1, 2)),
            levels / _length(levels),
            self.levels - self.usual_levels,
            (means - means.median(1, keepdim=True).values) / unit,
            (means - torch.where(means == top[:, :1], top[:, 1:], top[:, :1])) / unit,
            means / (top[:, :1] + means.mean((1, 2), keepdim=True) + TINY),
            detected,
            errors,
        ]
        genes = [
            _centred(self.usual_levels) / _length(_centred(self.usual_levels)),
            self.levels.amax(1, keepdim=True),
            self.levels.amin(1, keepdim=True),
            self.between.sqrt() / unit,
            self.within.sqrt() / self.scale,
        ]
        signal, noise = values[0].square().mean(-1), errors.square().mean(-1)
        n_groups, n_genes = torch.tensor(means.shape[1:])
        groups = torch.broadcast_tensors(
            self.sizes.log10().log1p(),
            torch.log1p(self.balance[:, 0] * n_groups),
            signal.log1p(),
            noise / (signal + noise + TINY),
            torch.log1p(means.mean(-1) / (means.mean((1, 2))[:, None] + TINY)),
            (slopes / _length(levels))[..., 0],
            (spread[..., 0] + FLOOR).log10(),
            detected.mean((1, 2))[:, None],
            n_groups.log10(),
            n_genes.log10().log(),
        )
        return Features(
            squashed(torch.stack(values, 1)), torch.cat(genes, 1), torch.stack(groups, -1)
        )


def with_calls(query: Features, reference: Features, calls: Tensor, weights: Tensor) -> Features:
    """Add what earlier `calls` of the clusters, which have these `weights`, say of each gene.

    They tell the query's mix of types, and so each gene's offset between the assays. They also
    tell which genes follow the reference, and what each cluster has beyond its type.
    """
    weights, expected = weights[:, None], calls @ reference.values[:, 0]
    origin = weights @ expected
    seen, foreseen = query.values[:, 0] - weights @ query.values[:, 0], expected - origin
    products, squares = weights @ (seen * foreseen), weights @ foreseen.square()
    usual = squares.mean(-1, keepdim=True) + FLOOR
    gain = (products.mean(-1, keepdim=True) / usual).clamp(min=0)
    missed = seen - gain * foreseen
    values = torch.stack([expected, seen + gain * origin, missed], 1)
    genes = [query.genes, products / (squares + usual), (weights @ missed.square()).sqrt()]
    return Features(torch.cat([query.values, values], 1), torch.cat(genes, 1), query.groups)


class _Mixer(nn.LazyLinear):
    """A linear layer over the second dimension, which spares a large tensor its transposition."""

    cls_to_become = None  # type: ignore[assignment]

    def initialize_parameters(self, x: Tensor) -> None:
        super().initialize_parameters(x.mT)

    def forward(self, x: Tensor) -> Tensor:
        return torch.bmm(self.weight.expand(len(x), -1, -1), x)


class Encoder(nn.Module):
    """Turns the features of each gene of each group into a few new values."""

    def __init__(self, width: int, n_outputs: int) -> None:
        super().__init__()
        self.values, self.genes = _Mixer(width, bias=False), _Mixer(width, bias=False)
        self.groups, self.out = nn.LazyLinear(width), _Mixer(n_outputs, bias=False)

    def forward(self, values: Tensor, genes: Tensor, groups: Tensor) -> Tensor:
        """Give cases × outputs × groups × genes."""
        shape = values.shape[2:]
        hidden = self.values(values.flatten(2)).unflatten(2, shape)
        hidden += self.genes(genes)[:, :, None]
        hidden += self.groups(groups).mT[..., None]
        return self.out(hidden.relu_().flatten(2)).unflatten(2, shape)


class Comparison(nn.Module):
    """Measures how each cluster resembles each type, in whole profiles and in lists of markers.

    A view is a value for each gene of each group, and its measure is the cosine over the genes.
    The first three features are views as they stand. A list is a softmax over a group's genes, and
    its measure is the mean of the other side's values on it.
    """

    def __init__(self, width: int, n_views: int, n_lists: int) -> None:
        super().__init__()
        self.outputs = n_views, n_lists, n_lists
        self.sharpness = nn.Parameter(torch.arange(1.0, n_lists + 1).square()[:, None, None])
        self.encoders = nn.ModuleList(Encoder(width, sum(self.outputs)) for _ in range(2))

    def forward(self, query: Features, reference: Features) -> tuple[Tensor, Products]:
        """Give cases × clusters × types × measures, and the products that they came from."""
        genes, found = torch.cat([query.genes, reference.genes], 1), []
        for encoder, side in zip(self.encoders, (query, reference), strict=True):
            views, lists, values = encoder(side.values, genes, side.groups).split(self.outputs, 1)
            views = _centred(torch.cat([side.values[:, :3], views], 1))
            found.append((views, (lists * self.sharpness).softmax(-1), values))
        (ours, our_lists, our_values), (theirs, their_lists, their_values) = found
        pairs = (ours, theirs), (ours, ours), (theirs, theirs)
        products = Products(*(x @ y.mT / genes.shape[-1] for x, y in pairs))
        our_lengths = (diagonal(products.clusters)[..., None] + TINY).sqrt()
        their_lengths = (diagonal(products.types)[..., None, :] + TINY).sqrt()
        cosines = products.crossed / our_lengths / their_lengths
        measures = [
            cosines,
            (cosines - cosines.amax(-1, keepdim=True)) / (_length(cosines, (2, 3)) + FLOOR),
            our_lengths,
            their_lengths,
            our_values @ their_lists.mT,
            our_lists @ their_values.mT,
            (our_lists * our_values).sum(-1)[..., None],
            (their_lists * their_values).sum(-1)[..., None, :],
        ]
        shape = len(cosines), -1, *cosines.shape[2:]
        return torch.cat([x.expand(shape) for x in measures], 1).permute(0, 2, 3, 1), products
