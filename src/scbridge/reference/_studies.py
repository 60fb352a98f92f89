"""Bringing the types of several studies onto one scale, and onto all of their genes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from scbridge._data.counts import Counts
from scbridge._data.joint import JointReader
from scbridge._linalg import TINY
from scbridge._moments import Moments
from scbridge.reference._normalize import Normalizer

#: This share of the mean gene is added before a ratio is taken, lest rare genes' noise set it.
_LIFT = 0.3
#: A type has a gene from this share of that. One that is this many times higher in all types of
#: one study is their marker, of which the other study has only ambient reads.
_FOUND, _MARKER_FOLD = 0.2, 30
#: A value that was filled in weighs this many cells, so that any measured one replaces it.
_FILLED = 1e-3


@dataclass
class Study:
    """The types × genes moments of one study, or of several that were merged."""

    #: The cells behind each mean; zero for a type or a gene that the study lacks.
    cells: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """The cells of each type."""
        return self.cells.max(axis=1)

    @property
    def types(self) -> np.ndarray:
        """Which types it has."""
        return self.sizes > 0

    @property
    def genes(self) -> np.ndarray:
        """Which genes it has."""
        return self.cells.max(axis=0) > 0

    def weights(self, genes: np.ndarray) -> np.ndarray:
        """Weight some `genes` by how well they mark its types."""
        block = np.ix_(self.types, genes)
        return Moments(self.sizes[self.types], self.means[block], self.variances[block]).marking


def read_studies(
    reader: JointReader, counts: Counts, n_types: int
) -> tuple[list[Study], list[Normalizer], list[sparse.csr_matrix]]:
    """Give each study's moments, its normalisation, and its normalised cells among `counts`."""
    studies, normalizations, values = [], [], []
    assert counts.latent is not None
    for part, member in zip(reader.parts, counts.latent.T, strict=True):
        own = counts[np.flatnonzero(member)]
        normalizations.append(Normalizer.of_reference(part, own))
        values.append(normalizations[-1](own))
        cells = np.outer(np.bincount(own.labels, minlength=n_types), part.present).astype(float)
        found = Moments.of(values[-1], own.labels, n_types)
        studies.append(Study(cells, found.means, found.variances))
    return studies, normalizations, values


def _rescaled(study: Study, target: Study, *, logged: bool) -> tuple[Study, float]:
    """Put a study on the `target`'s scale, and give the gain of its values.

    Each gene's offset is told from the types that both have, so that a difference in composition
    is not taken for one. Without such types, it is told from each study's lowest type, for the
    genes that every type of both has. The others may be markers, and stay as they are.
    """
    genes, shared = study.genes & target.genes, study.types & target.types
    both = study.sizes * target.sizes / (study.sizes + target.sizes + TINY)
    ours, theirs = (
        np.average(s.means[:, genes], 0, np.sqrt(both if shared.any() else s.sizes))
        for s in (study, target)
    )
    gain = float(np.linalg.norm(theirs) / (np.linalg.norm(ours) + TINY)) if logged else 1.0
    means, variances = gain * study.means, gain**2 * study.variances
    if logged:  # a factor on the counts: it leaves a silent gene silent
        if not shared.any():
            ours, theirs = (s.means[s.types][:, genes].min(axis=0) for s in (study, target))
        lift = _LIFT * np.abs(theirs).mean() + TINY
        factors = (np.expm1(theirs) + lift) / (np.expm1(gain * ours) + lift)
        is_common = np.minimum(gain * ours, theirs) > _FOUND * lift
        is_told = shared.any() | (is_common & (np.abs(np.log(factors)) < np.log(_MARKER_FOLD)))
        before = means[:, genes]
        means[:, genes] = np.log1p(np.expm1(before) * np.where(is_told, factors, 1))
        variances[:, genes] *= (means[:, genes] + lift) / (before + lift)
    elif shared.any():
        means[:, genes] += theirs - ours
    return Study(study.cells, means, variances), gain


def _filled(study: Study, other: Study) -> Study:
    """Give the types that only `study` has the genes that only the `other` has.

    Each gets those of the mix of the other's types that it resembles most on the shared genes.
    """
    shared, lacking = study.genes & other.genes, other.genes & ~study.genes
    cells, means, variances = study.cells.copy(), study.means.copy(), study.variances.copy()
    weights = other.weights(shared) + TINY
    known = other.means[np.ix_(other.types, shared)] * weights
    for k in np.flatnonzero(study.types & ~other.types):
        mix = nnls(known.T, study.means[k, shared] * weights)[0] + TINY
        for ours, theirs in ((means, other.means), (variances, other.variances)):
            ours[k, lacking] = mix / mix.sum() @ theirs[np.ix_(other.types, lacking)]
        cells[k, lacking] = _FILLED
    return Study(cells, means, variances)


def _pooled(first: Study, second: Study) -> Study:
    cells = first.cells + second.cells
    share = np.divide(first.cells, cells, out=np.zeros_like(cells), where=cells > 0)
    between = share * (1 - share) * (first.means - second.means) ** 2
    return Study(
        cells,
        share * first.means + (1 - share) * second.means,
        share * first.variances + (1 - share) * second.variances + between,
    )


@dataclass
class Merged:
    """The types' moments over all studies, and how each study's cells come to lie around them."""

    whole: Study
    #: The study whose scale all are put on, and each study's gain.
    anchor: int
    gains: np.ndarray
    #: Studies × (types + 1) × genes: what is added to a cell after that gain. It removes the
    #: study's offsets and fills the genes that it lacks. The last row is for unlabelled cells.
    additions: np.ndarray


def merge(studies: list[Study], *, logged: bool) -> Merged:
    """Start from the study with the most genes, and add next the one that shares most types."""
    left = sorted(range(len(studies)), key=lambda i: -studies[i].genes.sum())
    anchor = left.pop(0)
    whole, gains, moved = studies[anchor], np.ones(len(studies)), list(studies)
    while left:
        left.remove(i := max(left, key=lambda i: (studies[i].types & whole.types).sum()))
        moved[i], gains[i] = _rescaled(studies[i], whole, logged=logged)
        whole = _pooled(_filled(whole, moved[i]), _filled(moved[i], whole))
    additions = []
    for study, gain, placed in zip(studies, gains, moved, strict=True):
        added = np.where(study.genes, placed.means - gain * study.means, whole.means)
        additions.append(np.vstack([added, np.average(added, 0, study.sizes)]))
    whole = replace(whole, cells=whole.cells.round())
    return Merged(whole, anchor, gains, np.array(additions, dtype=np.float32))
