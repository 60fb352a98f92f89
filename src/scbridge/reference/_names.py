"""Finding, among several references, one type under two names and two types under one."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from scbridge import _linalg as linalg
from scbridge._checks import InputError, show
from scbridge._data.joint import JointReader
from scbridge._data.layout import Layout, Source
from scbridge._data.log import logger
from scbridge._data.reader import Reader
from scbridge._linalg import TINY
from scbridge.reference._profiles import MAX_CELLS, read_labelled
from scbridge.reference._studies import Study, read_studies

_CELLS_OF_EACH_TYPE = 150
#: Two names are one type if they agree this well, as a share of how the studies' other types do.
_AS_ALIKE = 0.85
#: A second name joins them if it is this close to the first, as two subtypes are to their parent.
_AS_CLOSE = 0.95
#: Unrelated tissues agree less than the first. The second is usual for the same tissue.
_RELATED, _USUAL = 0.3, 0.8
#: A name is of other cells if another name fits its cells better by so much, or if each study's
#: cells have under this share of the other's markers. That takes some cells.
_BETTER, _FAINT, _MIN_CELLS = 0.4, 0.25, 10
_COMPARED_TYPES = 30

Pair = tuple[int, int]


class _Comparison:
    """The types of two studies, on the genes that mark them in either."""

    def __init__(self, first: Study, second: Study) -> None:
        genes, self.types = first.genes & second.genes, (first.types, second.types)
        self.studies, self.genes = (first, second), genes
        both = linalg.unit_rows(np.array([study.weights(genes) for study in (first, second)]))
        weights = np.linalg.norm(both, axis=0)
        self.means = [study.means[:, genes] * weights for study in (first, second)]
        self.crossed, self.lengths = self.means[0] @ self.means[1].T, []
        for study, means in zip((first, second), self.means, strict=True):
            products = means @ means.T
            squares = np.diag(products)[:, None] + np.diag(products) - 2 * products
            noise = study.variances[:, genes] @ weights**2 / np.maximum(study.sizes - 1, 1)
            true = np.maximum(squares - noise[:, None] - noise, squares / 2)
            self.lengths.append(np.sqrt(np.abs(true)) + TINY)

    def cosines(self, anchors: list[Pair]) -> np.ndarray:
        """Compare all types, each study centred on its `anchors`, or else on all of its types."""
        rows = np.array(anchors).T if len(anchors) > 1 else self.types
        ours, theirs = (
            linalg.unit_rows(means - means[own].mean(axis=0))
            for means, own in zip(self.means, rows, strict=True)
        )
        return np.where(np.outer(*self.types), ours @ theirs.T, -np.inf)

    def agreement(self, pairs: np.ndarray, others: np.ndarray) -> float:
        """Give the mean cosine of types' differences, in which the studies' offsets cancel."""
        (a, b), (c, d), x = pairs.T, others.T, self.crossed
        products = x[a, b] - x[a, d] - x[c, b] + x[c, d]
        return np.minimum(products / (self.lengths[0][a, c] * self.lengths[1][b, d]), 1).mean()

    def share_markers(self, pair: Pair, others: np.ndarray) -> bool:
        """Tell whether two types have the same genes of their own, which the `others` lack."""
        raised = [
            np.maximum(means[k] - means[rows].max(axis=0), 0) ** 2 / (abs(means[k]) + TINY)
            for means, k, rows in zip(self.means, pair, others.T, strict=True)
        ]
        ours, theirs = linalg.unit_rows(np.array(raised))
        return bool(ours @ theirs >= _RELATED)

    def twins(self) -> Iterator[Pair]:
        """List the pairs of types, each of one study alone, that agree as one type does."""
        first, second = self.types
        anchors = shared = [(k, k) for k in np.flatnonzero(first & second).tolist()]
        for _ in range(3):  # the centres and the matches each need the other
            cosines = self.cosines(anchors)
            ours, theirs = cosines.argmax(axis=1).tolist(), cosines.argmax(axis=0).tolist()
            matched = {*enumerate(ours), *((a, b) for b, a in enumerate(theirs))}
            own = [
                (a, b) for a, b in sorted(matched) if first[a] > second[a] and second[b] > first[b]
            ]
            mutual = [(a, b) for a, b in own if ours[a] == b and theirs[b] == a]
            anchors = shared + mutual
        some = anchors[:: 1 + len(anchors) // _COMPARED_TYPES]
        for a, b in own:
            best = (theirs[b], b) if ours[a] == b else (a, ours[a])
            others = np.array(
                [(c, d) for c, d in some if c not in (a, best[0]) and d not in (b, best[1])]
            )
            if best in mutual and len(others):
                found, closest = (self.agreement(np.array(two), others) for two in ((a, b), best))
                i, j = np.triu_indices(len(others), 1)
                usual = self.agreement(others[i], others[j]) if len(i) else _USUAL
                needed = max(_AS_ALIKE * usual, _AS_CLOSE * closest, _RELATED)
                if found >= needed and self.share_markers((a, b), others):
                    yield a, b

    def _lack_markers(self, shared: np.ndarray) -> np.ndarray:
        """Tell for the `shared` types whether each study's cells lack the other's markers."""
        means = [study.means[:, self.genes] for study in self.studies]
        levels = [
            np.linalg.norm(m[t].mean(axis=0)) for m, t in zip(means, self.types, strict=True)
        ]
        lacking = np.full(len(shared), min(m.min() for m in means) >= 0)  # not centred antibodies
        for i, study in enumerate(self.studies):
            ours, theirs, sizes = means[i][shared], means[1 - i][shared], study.sizes[shared]
            errors = np.sqrt(study.variances[shared][:, self.genes] / sizes[:, None])
            raised = np.maximum(ours - np.median(means[i][study.types], axis=0) - 2 * errors, 0)
            markers = raised**3 / (ours**2 + TINY)
            found = (markers * theirs).sum(axis=1) * levels[i]
            lacking &= found < _FAINT * (markers * ours).sum(axis=1) * levels[1 - i]
            lacking &= sizes >= _MIN_CELLS
        return lacking

    def clashes(self) -> list[int]:
        """List the types that both studies name, but for different cells."""
        shared = np.flatnonzero(self.types[0] & self.types[1])
        cosines = self.cosines([(k, k) for k in shared.tolist()])
        own = cosines[shared, shared]
        best = np.maximum(cosines.max(axis=0), cosines.max(axis=1))[shared]
        # Fewer than three types give no centre, but two that were exchanged point opposite ways.
        centred = (len(shared) > 2) | ((len(shared) == 2) & (own < -_RELATED))
        return shared[(centred & (best - own > _BETTER)) | self._lack_markers(shared)].tolist()


def _proposal(pairs: list[Pair], names: list[str]) -> dict[str, str]:
    """Give each group of linked names the one with most links, as a parent has, or the first."""
    links = sparse.coo_matrix((np.ones(len(pairs)), tuple(np.array(pairs).T)), (len(names),) * 2)
    groups = connected_components(links, directed=False)[1]
    counts = np.bincount(np.ravel(pairs), minlength=len(names))
    chosen = [int(np.argmax(np.where(groups == group, counts, -1))) for group in groups]
    for k, parent in product(np.flatnonzero(counts), repeat=2):
        if names[k].startswith(f"{names[parent]} "):  # naive CD8 T cells look like CD4 T cells
            chosen[k] = chosen[parent]
    return {names[k]: names[new] for k, new in enumerate(chosen) if new != k}


def _refuse_clashes(clashing: list[str], first: Source, second: Source, kept: set[str]) -> None:
    if names := [name for name in clashing if name not in kept]:
        table = {second.modality: {name: f"{name} ({second.modality})" for name in names[:2]}}
        raise InputError(
            f"The references {first.modality!r} and {second.modality!r} use the names "
            f"{show(names, 30)} for different cells, as the clusters of two studies do. Give the "
            f"same types the same names, and different ones their own, with `rename_labels`: "
            f"{table}. If such a name is right in both, rename it to itself: "
            f"{ {names[0]: names[0]} }."
        )


def check_names(layout: Layout, reader: Reader) -> None:
    """Refuse references whose names and types disagree, and propose a table that mends them."""
    if not isinstance(reader, JointReader):
        return
    names, parts = layout.classes.finest, layout.references
    size = _CELLS_OF_EACH_TYPE * sum(len(np.unique(part.labels)) for part in reader.parts)
    counts, _ = read_labelled(layout, reader, min(size, MAX_CELLS), np.random.default_rng(0))
    studies = read_studies(reader, counts, len(names))[0]
    has, pairs = np.array([study.types for study in studies]), set[Pair]()
    kept = {old for part in parts for old, new in part.renames.items() if old == new}
    for (i, first), (j, second) in combinations(enumerate(studies), 2):
        if min(first.types.sum(), second.types.sum()) > 1 and (first.genes & second.genes).any():
            compared = _Comparison(first, second)
            _refuse_clashes([names[k] for k in compared.clashes()], parts[i], parts[j], kept)
            pairs.update(compared.twins())
    # A study that has both names tells them apart, and so does a user who has kept both.
    found = [(a, b) for a, b in sorted(pairs) if not (has[:, a] & has[:, b]).any()]
    twins = [(a, b) for a, b in found if not {names[a], names[b]} <= kept]
    if twins:
        table, example = _proposal(twins, names), {names[k]: names[k] for k in twins[0]}
        for part in parts:  # the table is to replace the user's own
            for old, new in part.renames.items():
                if (final := table.get(new, new)) != old:
                    table.setdefault(old, final)
        raise InputError(
            "The references seem to name one type in several ways, as the cells of "
            f"{', '.join(f'{names[a]!r} and {names[b]!r}' for a, b in twins)} cannot be told "
            f"apart. Check this table of old and new names, and pass it as `rename_labels`: "
            f"{table}. If two of them are different types, rename each to itself: {example}."
        )
    for a, b in found:
        logger.warning(f"{names[a]!r} and {names[b]!r} are kept apart, though they look alike.")
    alone = [
        p.modality for p, own in zip(parts, has, strict=True) if has[:, own].sum() == own.sum()
    ]
    if alone:
        logger.warning(
            f"The references {show(alone)} share no type with another, so their labs' offsets "
            "are told only from the genes that all types have. If they do, see `rename_labels`."
        )
