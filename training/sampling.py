"""Simulated experiments: cells are captured from a tissue, and their molecules are counted."""

from dataclasses import dataclass

import numpy as np
from biology import Dice, Tissue, Tree, World

#: The label of a barcode that holds no cell.
EMPTY = -1


@dataclass(frozen=True)
class Capture:
    """Some barcodes. Each holds one state, blended with a second in a continuum or a doublet."""

    first: np.ndarray
    second: np.ndarray
    blend: np.ndarray
    #: The share of each barcode's molecules that are ambient, and its relative depth.
    ambient: np.ndarray
    depth: np.ndarray
    batches: np.ndarray
    #: The type that a careful study would give each barcode.
    labels: np.ndarray

    @classmethod
    def draw(cls, tree: Tree, states: np.ndarray, dice: Dice, *, raw: bool) -> "Capture":
        """Capture cells of these `states`. A `raw` sample may hold doublets and empty droplets."""
        n, types, present = len(states), tree.types, np.unique(states)
        gaps = tree.heights[np.ix_(types, types[present])]
        gaps = (
            gaps + 0.05 * dice.random(gaps.shape) + 9 * (present == np.arange(len(types))[:, None])
        )
        second = present[gaps.argmin(axis=1)][states]
        # Close relatives run into each other more often than distant ones do.
        reach = dice.uniform(0, 1, len(types)) * np.exp(-gaps.min(axis=1) / dice.size(0.02, 0.6))
        blend = dice.beta(dice.uniform(0.4, 1), 1.5, n) * reach[states]
        ambient = np.minimum(dice.size(0.002, 0.15) * np.exp(dice.noise(n) * 0.6), 0.7)
        depth = np.exp(dice.noise(len(types)) * dice.uniform(0.1, 0.5))[states]
        depth = depth * np.exp(dice.noise(n) * dice.uniform(0.25, 0.7))
        batches = np.zeros(n, int)
        if dice.chance(0.4):
            mixes = dice.dirichlet(np.full(dice.integers(2, 6), dice.size(0.3, 10)), len(types))
            batches = (dice.random((n, 1)) > mixes.cumsum(axis=1)[states, :-1]).sum(axis=1)
            depth = depth * np.exp(dice.noise(mixes.shape[1]) * dice.uniform(0, 0.6))[batches]
        if dice.chance(0.25):  # damaged cells
            damaged = dice.random(n) < dice.size(0.02, 0.2)
            depth[damaged] *= dice.size(0.1, 0.5)
            ambient[damaged] = np.minimum(3 * ambient[damaged], 0.7)
        if raw and dice.chance(0.3):
            doublets = dice.random(n) < dice.size(0.01, 0.1)
            second = np.where(doublets, dice.permutation(states), second)
            blend, depth = np.where(doublets, 0.5, blend), depth * (1 + 0.8 * doublets)
        labels = types[np.where(blend + 0.1 * dice.noise(n) > 0.5, second, states)]
        if raw and dice.chance(0.06):
            empty = dice.random(n) < dice.size(0.05, 0.6)
            ambient[empty], labels[empty] = 1, EMPTY
            depth[empty] *= dice.size(0.03, 0.5)
        return cls(
            states, second, blend.astype("f4"), ambient.astype("f4"), depth, batches, labels
        )

    def mixed(self, values: np.ndarray) -> np.ndarray:
        """Give each barcode its blend of states × columns `values`."""
        ours = values[self.first]
        return ours + self.blend[:, None] * (values[self.second] - ours)


def count(tissue: Tissue, capture: Capture, depth: float, dice: Dice) -> np.ndarray:
    """Give barcodes × genes counts, at a usual `depth` of so many for each gene."""
    n, n_genes = len(capture.first), tissue.rates.shape[1]
    shares = np.exp(tissue.rates)
    shares /= shares.sum(axis=1, keepdims=True)
    activity = dice.noise(n, len(tissue.programs))
    activity += dice.noise(len(shares), activity.shape[1])[capture.first] * np.float32(0.5)
    shifts = dice.noise(capture.batches.max() + 1, n_genes) * np.float32(dice.size(0.05, 0.6))
    design = np.hstack([activity, np.eye(len(shifts), dtype="f4")[capture.batches]])
    rates = capture.mixed(shares) * np.exp(design @ np.vstack([tissue.programs, shifts]))
    rates *= (1 - capture.ambient[:, None]) / rates.sum(axis=1, keepdims=True)
    pool = np.bincount(capture.first, minlength=len(shares)) / n + dice.size(1e-4, 0.05)
    rates += capture.ambient[:, None] * (pool / pool.sum() @ shares).astype("f4")
    rates *= (depth * n_genes * capture.depth).astype("f4")[:, None]
    # Genes are expressed in bursts, so a gene is missed more often than its mean would suggest.
    burst = np.float32(dice.size(0.05, 2))
    arrivals = np.log1p(rates * burst) / burst
    waits = dice.standard_exponential(rates.shape, "f4")
    found = np.flatnonzero(waits < arrivals)
    mean = rates.ravel()[found] / -np.expm1(-arrivals.ravel()[found])
    spread = np.sqrt(np.log1p(burst))
    more = np.maximum(mean - 1, 0) * np.exp(dice.noise(len(found)) * spread - spread**2 / 2)
    counts = np.zeros(rates.size, "f4")
    counts[found] = 1 + dice.poisson(more)
    return counts.reshape(rates.shape)


def peak_structure(world: World, capture: Capture, noise: float, dice: Dice) -> np.ndarray:
    """Give what the LSI of a query's peaks would show: its states, its batches, and noise."""
    n = 48
    lengths = np.sqrt(world.lengths * dice.size(0.4, 2.5, len(world.lengths)))
    centres = world.paths @ (dice.noise(len(lengths), n) * lengths[:, None])
    points = capture.mixed(centres)
    points += capture.ambient[:, None] * (points.mean(axis=0) - points)
    points += dice.noise(capture.batches.max() + 1, n)[capture.batches] * dice.size(0.02, 0.3)
    points += dice.noise(len(points), 3) @ dice.noise(3, n) * dice.size(0.01, 0.15)
    points += dice.noise(*points.shape) * noise * capture.depth[:, None] ** -0.5
    return (points - points.mean(axis=0)).astype("f4")


def draw_states(tree: Tree, shares: np.ndarray, n: int, dice: Dice) -> np.ndarray:
    """Draw cells of types with these `shares`. Each study has its own mix of a type's states."""
    weights = dice.gamma(dice.size(0.15, 5), size=len(tree.types)) + 1e-6
    weights *= shares[tree.types] / np.bincount(tree.types, weights)[tree.types]
    return dice.choice(len(weights), n, p=weights / weights.sum())


def draw_depth(assay: str, n_genes: int, dice: Dice) -> float:
    """Draw the usual count of one gene in one cell."""
    low, high = {"rna": (0.04, 20), "atac": (0.01, 1), "protein": (3, 60)}[assay]
    depth = dice.size(low, high)
    if assay == "rna" and dice.chance(0.3):  # droplets are more common than plates
        depth = np.sqrt(depth * dice.size(low, 1))
    return max(depth, 12 / n_genes)


def normalized(counts: np.ndarray, assay: str, total: float) -> np.ndarray:
    """Normalise dense counts as the package does sparse ones."""
    if assay == "protein":
        logged = np.log1p(counts)
        return logged - logged.mean(axis=1, keepdims=True)
    totals = counts.sum(axis=1, keepdims=True) + 1e-6
    return np.log1p(
        counts * (np.median(totals) if assay == "atac" else np.float32(total)) / totals
    )
