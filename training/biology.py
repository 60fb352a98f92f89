"""Simulated biology: cell types on a tree, and their genes as two studies would see them.

Every range here is deliberately wider than real data needs. The namer should learn what holds in
all of these worlds, and nothing that holds only in some.
"""

from dataclasses import dataclass

import numpy as np


class Dice(np.random.Generator):
    """A seeded generator with the few draws that the simulator needs everywhere."""

    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def size(self, low: float, high: float, n: int | None = None):
        """Draw evenly on a logarithmic scale."""
        return np.exp(self.uniform(np.log(low), np.log(high), n))

    def chance(self, probability: float) -> bool:
        """Toss a coin."""
        return bool(self.random() < probability)

    def noise(self, *shape: int) -> np.ndarray:
        """Draw standard normal values."""
        return self.standard_normal(shape, dtype=np.float32)


@dataclass(frozen=True)
class Tree:
    """Types that descend from each other. Each type has one or more states."""

    #: States × branches: which branches lie above each state; and each branch's length.
    paths: np.ndarray
    lengths: np.ndarray
    #: The type of each state, and types × types heights at which two types part.
    types: np.ndarray
    heights: np.ndarray
    #: Which branches lead to exactly one type, and which types arose from another.
    is_type: np.ndarray
    derived: np.ndarray

    @classmethod
    def draw(cls, n_types: int, dice: Dice) -> "Tree":
        """Join types in pairs, from close subtypes to distant lineages."""
        joins = np.sort(dice.size(dice.size(0.015, 0.3), 1, n_types - 1))
        joins /= joins[-1] ** dice.uniform(0.3, 1)
        clades = [([k], 0.0) for k in range(n_types)]
        members, lengths, heights = [], [], np.zeros((n_types, n_types))
        for height in joins:
            pair = [clades.pop(dice.integers(len(clades))) for _ in range(2)]
            for types, below in pair:
                members.append(np.isin(np.arange(n_types), types))
                lengths.append((height - below + 0.01) * np.exp(dice.normal(0, 0.5)))
            (first, _), (second, _) = pair
            heights[np.ix_(first, second)] = heights[np.ix_(second, first)] = height
            clades.append((first + second, height))
        # How much a name lumps together depends on who gave it, and on how near the next type is.
        nearest = np.sort(heights, axis=1)[:, 1]
        types = np.repeat(range(n_types), 1 + dice.poisson(dice.uniform(0, 3), n_types))
        lumping = dice.size(0.03, 0.7) * dice.size(0.25, 1.6, n_types)
        own = (nearest * lumping)[types] * dice.size(0.5, 1.6, len(types))
        paths = np.hstack([np.array(members).T[types], np.eye(len(types))])
        is_type = np.r_[np.sum(members, axis=1) == 1, np.zeros(len(types), bool)]
        lengths, paths = np.r_[lengths, own].astype("f4"), paths.astype("f4")
        branches = (paths * is_type).argmax(axis=1)[np.searchsorted(types, range(n_types))]
        derived = np.zeros(n_types, bool)
        # As a tumour does, a type may keep much of what marks its parent, and add far more.
        for k in dice.permutation(n_types)[: dice.binomial(n_types // 2, dice.uniform(0, 0.45))]:
            if not derived[parent := np.argsort(heights[k])[1]]:
                derived[k] = True
                paths[types == k, branches[parent]] = dice.uniform(0.4, 1)
                lengths[branches[k]] = max(lengths[branches[k]], dice.size(0.2, 1.2))
        return cls(paths, lengths, types, heights, is_type, derived)


class Genome:
    """Genes, and how readily each of them comes to mark a type."""

    def __init__(self, n_genes: int, dice: Dice, *, antibodies: bool) -> None:
        self.dice, self.n_genes = dice, n_genes
        self.base = dice.noise(n_genes) * dice.uniform(*(0.4, 1) if antibodies else (0.7, 1.6))
        self.prone = np.exp(dice.noise(n_genes) * dice.uniform(0.4, 1) - 0.3 - 0.15 * self.base)
        self.density = dice.size(0.04, 0.4) * max(1, 150 / n_genes) ** 0.5
        self.strength = dice.size(0.9, 2.5)
        self.drift = dice.size(0.1, 0.4)

    def changes(self, lengths: np.ndarray) -> np.ndarray:
        """Give branches × genes log fold changes: a few genes switch, and all of them drift."""
        dice, root = self.dice, np.sqrt(lengths, dtype="f4")[:, None]
        shape = len(lengths), self.n_genes
        change = dice.noise(*shape) * root * np.sqrt(self.prone) * np.float32(self.drift)
        rows, genes = np.nonzero(dice.random(shape, "f4") < self.density * self.prone * root)
        signs = np.where(dice.random(len(rows)) < 0.85, 1, -1)
        change[rows, genes] += signs * dice.gamma(2, 0.9, len(rows)) * root[rows, 0] ** 0.4
        return change * np.float32(self.strength)


@dataclass(frozen=True)
class Tissue:
    """The cells that one study could capture."""

    #: States × genes log rates, and programs × genes by which single cells vary.
    rates: np.ndarray
    programs: np.ndarray


class World:
    """One tissue, which each study sees through its own assay, species and condition.

    Its `features` are "genes", "antibodies" or "peaks".
    """

    def __init__(self, n_types: int, n_genes: int, features: str, dice: Dice) -> None:
        self.dice, self.tree, self.features = dice, (tree := Tree.draw(n_types, dice)), features
        self.genome = genome = Genome(n_genes, dice, antibodies=features == "antibodies")
        # Beside the branches of the tree, there are programs that unrelated types share. Others,
        # such as memory or the cell cycle, are used by only some states of each type.
        shape = len(tree.types), dice.integers(0, 9)
        users = dice.random(shape) * (dice.random(shape) < 0.35)
        users = np.where(dice.random(shape[1]) < 0.7, users[tree.types], users)
        self.paths = np.hstack([tree.paths, users], dtype="f4")
        self.lengths = np.r_[tree.lengths, dice.size(0.01, 0.4, shape[1])]
        self.changes = genome.changes(self.lengths)
        # Most types were named for a few genes that they alone switch on.
        usual = dice.chance(0.7) * dice.size(0.5, 10) * min(1, n_genes / n_types / 20)
        for branch in np.flatnonzero(tree.is_type):
            genes = dice.integers(n_genes, size=dice.poisson(usual * dice.size(0.2, 2)))
            self.changes[branch, genes] += dice.uniform(2.5, 7, len(genes))
        effects = _bounded(self.paths @ self.changes, 7)
        self.base = genome.base - dice.uniform(0.55, 1) * effects.max(axis=0)
        self.products = np.zeros_like(effects)
        if features == "peaks":
            self.base, self.changes = self.base / 2, self.changes * dice.uniform(0.3, 0.8)
        elif dice.chance(0.3):  # as hormones and globins do, a few genes fill their cells
            for k in np.flatnonzero(dice.random(n_types) < 0.4):
                gene = dice.integers(n_genes)
                self.base[gene], self.changes[:, gene] = dice.normal(-1, 1), 0
                self.products[tree.types == k, gene] = np.log(n_genes) + dice.normal(0, 1)
        #: How common each type is. Most studies capture the types in about these shares.
        self.abundance = np.exp(dice.noise(n_types) * dice.uniform(0.6, 1.8))
        self.programs = genome.changes(dice.size(0.002, 0.08, 4)) / np.float32(genome.strength)

    def shares(self) -> np.ndarray:
        """Draw the mix of types that one study captures."""
        dice = self.dice
        shares = self.abundance ** (dice.uniform(0.5, 1) * dice.chance(0.8))
        shares = shares * np.exp(dice.noise(len(shares)) * dice.uniform(0.3, 1.3))
        return shares / shares.sum()

    def _effects(self, distance: float) -> np.ndarray:
        """Give states × genes log fold changes in a study at some `distance` from the ideal one.

        A branch keeps its strongest markers best, and gains others. A disease or a treatment then
        changes some types, and some of their states, far more than the rest.
        """
        dice, tree, n = self.dice, self.tree, len(self.lengths)
        losses = distance * dice.uniform(0.2, 1.3) * dice.size(0.4, 1.6, n)[:, None]
        kept = dice.random(self.changes.shape, "f4") > losses * np.exp(-np.abs(self.changes) / 6)
        gains = np.exp(dice.noise(n, 1) * 0.3 * distance) * (1 - distance * dice.random() / 3)
        new = self.genome.changes(self.lengths * dice.size(0.2, 3, n)) * dice.uniform(0.2, 1)
        effects = self.paths @ (gains * kept * self.changes + distance * new).astype("f4")
        affected = dice.size(0.002, 1.5, len(tree.heights))
        each = self.genome.changes(affected)[tree.types]
        each += self.genome.changes(affected[tree.types] * dice.size(0.02, 1)) * 0.7
        return _bounded(effects + distance**0.5 * dice.uniform(0, 0.8) * each, 7)

    def _bias(self, strength: float, least: float = 0.04) -> np.ndarray:
        """Give an assay's preference for each gene. It favours the markers of some types."""
        dice = self.dice
        favour = dice.noise(len(self.lengths)) @ self.changes * dice.size(least, 0.4)
        return strength * (dice.noise(self.genome.n_genes) + favour)

    def seen_by(self, assay: str, distance: float) -> Tissue:
        """See the tissue in a study as near as a replicate (0) or as far as a species (1)."""
        is_indirect = assay == "atac" and self.features == "genes"
        return self._gene_activity() if is_indirect else self._features(distance)

    def _features(self, distance: float) -> Tissue:
        dice, n = self.dice, self.genome.n_genes
        conserved = dice.random(n) > distance * dice.uniform(0, 0.35)
        gains = conserved * np.exp(dice.noise(n) * 0.3 * distance)
        effects = self._effects(distance)
        lost = (1 - gains) * effects.max(axis=0) * dice.random(n) * 0.7
        bias = self._bias(dice.size(0.25, 1.4) * distance**0.5)
        bias -= 4 * (dice.random(n) < distance * dice.uniform(0, 0.1))
        base = self.base * (1 + distance * dice.uniform(-0.4, 0.2)) + lost + bias
        rates = base + _bounded(gains * effects, 12) + self.products
        return Tissue(rates.astype("f4"), self._programs(dice.size(0.2, 1.3)))

    def _gene_activity(self) -> Tissue:
        """See gene activity, which follows expression faintly, and only in some genes."""
        dice, tree, n = self.dice, self.tree, self.genome.n_genes
        follows = (dice.random(n) > dice.uniform(0.1, 0.6)) * np.exp(dice.noise(n) * 0.4)
        # Chromatin stays open in a type's relatives, and opens no further for a strong gene.
        effects, primed = self._effects(dice.uniform(0.05, 0.5)), dice.uniform(0, 0.6)
        kin = np.exp(-tree.heights / dice.size(0.05, 0.4))[np.ix_(tree.types, tree.types)]
        seen = (1 - primed) * effects + primed * (kin / kin.sum(axis=1)[:, None]) @ effects
        own = self.paths @ self.genome.changes(self.lengths) * dice.size(0.15, 0.7)
        seen = (follows * _bounded(seen, 4) + _bounded(own, 3)) * dice.size(0.2, 1.1)
        # A gene's level mostly follows its length and its peaks. A marker may be no more open in
        # its own type than any other gene is, and closed in the rest.
        level = dice.size(0.02, 0.7) * (self.base + effects.mean(axis=0))
        closed = dice.uniform(0, 0.8)
        usual = closed * seen.max(axis=0) + (1 - closed) * 0.7 * seen.mean(axis=0)
        bias = self._bias(dice.uniform(0.2, 0.9), 0.005) + dice.noise(n) * dice.uniform(0, 1.6)
        rates = level + _bounded(bias, 4) + seen - usual
        return Tissue(rates.astype("f4"), self._programs(dice.size(0.1, 0.5)))

    def _programs(self, strength: float) -> np.ndarray:
        own = self.genome.changes(self.dice.size(0.005, 0.1, 2)) / self.genome.strength
        return (strength * np.vstack([self.programs, own])).astype("f4")


def _bounded(x: np.ndarray, limit: float) -> np.ndarray:
    return limit * np.tanh(x / limit)
