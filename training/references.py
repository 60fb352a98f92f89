"""Simulated references: labelled cells, bulk profiles, or lists of markers."""

import numpy as np
from biology import Dice, World
from sampling import Capture, count, draw_depth, draw_states, normalized

from scbridge._moments import Moments
from scbridge._naming.namer import Types
from scbridge._naming.settings import NamingSettings
from scbridge._naming.structure import principal_loadings

_N_AXES = NamingSettings().n_axes


class Atlas:
    """Labelled cells of every type, from which references of any kind are cut."""

    def __init__(self, world: World, assay: str, total: float, dice: Dice) -> None:
        self.assay, self.total, self.dice = assay, total, dice
        self.tissue, n_types = world.seen_by(assay, dice.size(0.01, 0.9)), len(world.tree.heights)
        usual = dice.size(12, 120) * min(1, 15 / n_types) ** 0.5
        sizes = 2 + (usual * n_types * world.shares()).clip(0, 400).astype(int)
        self.states = np.concatenate(
            [draw_states(world.tree, *x, dice) for x in zip(np.eye(n_types), sizes, strict=True)]
        )
        capture = Capture.draw(world.tree, self.states, dice, raw=False)
        self.counts = count(
            self.tissue, capture, draw_depth(assay, world.genome.n_genes, dice), dice
        )
        self.values, self.labels = normalized(self.counts, assay, total), capture.labels
        self.labels[np.cumsum(sizes) - 1] = range(n_types)  # so that no type is left without cells

    def _types(self, values: np.ndarray, codes: np.ndarray) -> Types:
        moments, axes = Moments.of(values, codes), np.zeros((_N_AXES, values.shape[1]), "f4")
        if n := min(_N_AXES, len(codes) // 15):
            residuals = values - moments.means[codes]
            scores = residuals / moments.scale
            scores = scores @ principal_loadings(scores, n, 0, n_steps=2)
            axes[:n] = (scores / (scores.std(axis=0) + 1e-6)).T @ residuals / len(codes)
        return Types(moments, axes, self.assay == "atac")

    def reference(self, kept: np.ndarray) -> Types:
        """Give a reference of some kind that has the `kept` types."""
        rows, kind = np.isin(self.labels, kept), self.dice.random()
        make = self._cells if kind < 0.72 else self._profiles if kind < 0.9 else self._markers
        return make(rows, np.searchsorted(kept, self.labels[rows]))

    def _cells(self, rows: np.ndarray, codes: np.ndarray) -> Types:
        """Give a reference of cells, some of which may be mislabelled."""
        if self.dice.chance(0.2):
            wrong = np.flatnonzero(self.dice.random(len(codes)) < self.dice.size(0.02, 0.3))
            codes[wrong] = codes[self.dice.permutation(wrong)]
        return self._types(self.values[rows], codes)

    def _profiles(self, rows: np.ndarray, codes: np.ndarray) -> Types:
        """Give a reference of bulk samples: one for each type, or one for each of its states."""
        dice, states = self.dice, self.states[rows]
        keys = codes * (states.max() + 1) + states * dice.chance(0.4)
        _, first, samples = np.unique(keys, return_index=True, return_inverse=True)
        pooled = Moments.of(self.counts[rows], samples)
        sums = pooled.means * pooled.sizes[:, None].astype("f4")
        if dice.chance(0.5):  # from so many cells that no gene is missed
            parts = sums, np.exp(self.tissue.rates[states[first]])
            ours, clean = (x / (x.sum(axis=1, keepdims=True) + 1e-6) for x in parts)
            sums = (ours + 3 * clean) * 1e3 * sums.shape[1]
        total = self.total * (dice.size(1, 100) if dice.chance(0.3) else 1)
        return self._types(normalized(sums, self.assay, total), codes[first])

    def _markers(self, rows: np.ndarray, codes: np.ndarray) -> Types:
        """Give lists of markers, with the faults that published lists have."""
        dice, moments = self.dice, Moments.of(self.values[rows], codes)
        (n_types, n_genes), specific = moments.means.shape, dice.uniform(0, 0.7)
        rivals = specific * np.sort(moments.means, axis=0)[-2]
        rivals += (1 - specific) * moments.means.mean(axis=0)
        effects = (moments.means - rivals) / moments.scale
        effects = effects * np.exp(dice.noise(n_types, n_genes) * dice.uniform(0, 0.6))
        lengths = np.ceil(dice.size(2, 40) * dice.size(0.6, 1.6, n_types))[:, None]
        ranks = np.argsort(np.argsort(-effects, axis=1), axis=1)
        listed = ranks < np.minimum(lengths, n_genes / n_types + 1)
        listed |= dice.random(ranks.shape) < dice.uniform(0, 0.25) * lengths / n_genes
        # Some genes are credited to the wrong type, and a panel measures only part of a list.
        listed |= listed[dice.permutation(n_types)] & (
            dice.random(ranks.shape) < dice.size(0.01, 0.3)
        )
        listed &= (dice.random(n_genes) < min(dice.size(0.2, 3), 1)) | (ranks == dice.integers(3))
        lacking = dice.chance(0.15) & (ranks >= n_genes - lengths / 3) & ~listed
        return self._types(listed.astype("f4") - lacking, np.arange(n_types))
