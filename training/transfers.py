"""Simulated transfers: a query, and several references that a user might bring for it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from biology import Dice, Tree, World
from references import Atlas
from sampling import EMPTY, Capture, count, draw_depth, draw_states, normalized, peak_structure
from scipy.special import softmax

from scbridge._linalg import one_hot, unit_rows
from scbridge._naming.namer import Types
from scbridge._naming.settings import NamingSettings
from scbridge._naming.structure import principal_loadings
from scbridge._naming.view import Normalized

SETTINGS = NamingSettings()
#: Cases of one shape are trained on together, so the numbers of types come from a short list.
TYPE_COUNTS = np.array([2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 48, 96, 200])
#: The reference's assay, the query's, what they both measure, and the share of such transfers.
KINDS = {
    ("rna", "rna", "genes"): 0.56,
    ("rna", "atac", "genes"): 0.31,
    ("protein", "protein", "antibodies"): 0.06,
    ("atac", "atac", "peaks"): 0.05,
    ("atac", "rna", "genes"): 0.02,
}


@dataclass(frozen=True)
class Query:
    """Cells whose structure is given as their embedding, and the type of each."""

    cells: Normalized
    chromatin: bool
    labels: np.ndarray


@dataclass(frozen=True)
class Transfer:
    """A query and a reference on the same genes, and each cell's type; the last is "none"."""

    query: Query
    types: Types
    truth: np.ndarray
    #: For each of the reference's types, its closest relative there.
    relatives: np.ndarray


def _composition(shares: np.ndarray, assay: str, dice: Dice) -> np.ndarray:
    """Turn a tissue's mix into that of a sorted sample, of a few types, or of most of them."""
    kind, n_types = dice.random(), len(shares)
    order = np.argsort(dice.gumbel(size=n_types) + np.log(shares) / 2)[::-1]
    if kind < 0.14 or (assay == "atac" and kind > 0.88):
        shares[order[1:]] *= dice.size(0.003, 0.1) * dice.chance(0.3) * shares[order[0]]
    elif kind < 0.26:
        shares[order[dice.integers(2, 4) :]] = 0
    else:
        shares[order[0]] += dice.size(1, 8) * (kind < 0.38)
        shares[order[2:]] *= dice.random(n_types - 2) > dice.uniform(0, 0.6)
    return shares / shares.sum()


def _query(world: World, assay: str, total: float, dice: Dice) -> Query:
    tree, n_genes = world.tree, world.genome.n_genes
    n = dice.size(20, 200) if dice.chance(0.12) else dice.size(150, 2000)
    n = int(n * dice.size(1, 3) if assay == "atac" or len(tree.heights) > 30 else n)
    states = draw_states(tree, _composition(world.shares(), assay, dice), n, dice)
    capture, reads = Capture.draw(tree, states, dice, raw=True), draw_depth(assay, n_genes, dice)
    counts = count(world.seen_by(assay, dice.uniform(0.15, 1) ** 1.5), capture, reads, dice)
    values = normalized(counts, assay, total * (dice.size(0.2, 50) if dice.chance(0.2) else 1))
    if assay == "atac" and dice.chance(0.85):
        noise = dice.size(0.25, 1.8) * (reads * n_genes / 200) ** -0.25
        features = peak_structure(world, capture, noise, dice)
    else:
        spread = values.var(axis=0)
        features = values / np.sqrt(spread + SETTINGS.variance_floor * spread.mean() + 1e-9)
    features = unit_rows(features)
    structure = features @ principal_loadings(features, SETTINGS.n_components, 0, n_steps=3)
    depth = np.log1p(np.count_nonzero(counts, axis=1), dtype="f4")
    cells = Normalized(values, depth, np.zeros(n, int), None, structure)
    wrong = dice.random(n) < dice.size(0.001, 0.03)  # no study's labels are all right
    labels = np.where(wrong, dice.permutation(capture.labels), capture.labels)
    return Query(cells, assay == "atac", labels)


def _kept_types(tree: Tree, labels: np.ndarray, dice: Dice) -> np.ndarray:
    """Choose the types that a reference has."""
    n_types, kind = len(tree.heights), dice.random()
    sizes = np.bincount(labels[labels != EMPTY], minlength=n_types) + 1e-9
    lacks = np.zeros(n_types, bool)
    if kind < 0.16:  # one type, and more likely a common one
        lacks[dice.choice(n_types, p=np.sqrt(sizes) / np.sqrt(sizes).sum())] = True
    elif kind < 0.24:  # a lineage
        lacks = tree.heights[dice.choice(n_types, p=sizes / sizes.sum())] < dice.size(0.05, 1)
    elif kind < 0.34:
        lacks = dice.random(n_types) < dice.uniform(0.1, 0.6)
    elif kind < 0.4:  # another tissue
        lacks = sizes >= 1
    elif kind < 0.55:  # a healthy tissue
        lacks = tree.derived
    # The types that the query does not hold are the first to go, to reach one of the counts.
    order = np.lexsort([dice.random(n_types), sizes < 1, lacks])
    return np.sort(order[: TYPE_COUNTS[max(2, (~lacks).sum()) >= TYPE_COUNTS][-1]])


def transfers(dice: Dice, n_references: int) -> Iterator[Transfer]:
    """Draw a world with two queries, and give each beside so many references."""
    ours, theirs, features = list(KINDS)[dice.choice(len(KINDS), p=list(KINDS.values()))]
    n_types = int(dice.size(24, 260) if dice.chance(0.05) else dice.size(3.5, 26))
    is_panel = theirs == "rna" and dice.chance(0.3)
    limits = (12, 250) if features == "antibodies" else (40, 2000) if is_panel else (500, 3000)
    n_genes = int(max(dice.size(*limits), 3 * n_types))
    world = World(n_types, n_genes, features, dice)
    total = n_genes * (dice.size(0.5, 10) if n_genes > 400 else dice.size(2, 100))
    atlas = Atlas(world, ours, total, dice)
    for query in [_query(world, theirs, total, dice) for _ in range(2)]:
        for _ in range(n_references):
            kept = _kept_types(world.tree, query.labels, dice)
            types, known = atlas.reference(kept), np.isin(query.labels, kept)
            if dice.chance(0.015):  # the genes' names are mixed up
                types, known = types.on(dice.permutation(n_genes)), known & False
            truth = np.where(known, np.searchsorted(kept, query.labels), len(kept))
            relatives = np.argsort(world.tree.heights[np.ix_(kept, kept)], axis=1)[:, 1]
            yield Transfer(query, types, truth, relatives)


def draw_hints(transfer: Transfer, calls: np.ndarray, dice: Dice) -> np.ndarray:
    """Give what is known of some cells from their RNA or from the user, who has seen `calls`."""
    truth, n_types, kind = transfer.truth, len(transfer.relatives), dice.random()
    hints, n = one_hot(truth, n_types + 1), len(truth)
    if kind < 0.6:
        return 0 * hints
    if kind < 0.72:  # a user labels a few cells: any, some that were wrong, or some of one type
        chances = [np.ones(n), calls != truth, truth == dice.choice(truth)][dice.integers(3)]
        chances = chances * (truth < n_types) + 1e-9
        return hints * (dice.random(n) < dice.size(2, 100) * chances / chances.sum())[:, None]
    # A multiome may hold only some of the types. Its RNA is unsure, errs, and may be mispaired.
    rates = np.where(dice.random(n_types + 1) < dice.choice([1, 1, 0.7, 0.3]), 1, 0.01)
    paired = dice.random(n) < (dice.size(0.03, 0.95) * rates)[truth]
    seen = np.where(dice.random(n) < dice.size(0.002, 0.15), dice.permutation(truth), truth)
    signal, kin = dice.size(1, 5), np.r_[transfer.relatives, n_types]
    shown = one_hot(seen, n_types + 1) + dice.random(n_types + 1)[seen, None] ** 2 * one_hot(
        kin[seen], n_types + 1
    )
    logits = signal * (signal * shown + dice.noise(*shown.shape) + dice.noise(n_types + 1) * 0.3)
    return (softmax(logits, axis=1) * paired[:, None]).astype("f4")
