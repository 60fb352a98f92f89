"""The statistics of a reference's types, on every gene."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from scbridge import _linalg as linalg
from scbridge._checks import InputError, show
from scbridge._data.counts import Counts
from scbridge._data.genes import Genes, are_donor_genes
from scbridge._data.joint import JointReader
from scbridge._data.layout import Layout
from scbridge._data.reader import Reader
from scbridge._matrices.rows import stratified_sample
from scbridge._moments import Moments
from scbridge.reference._normalize import Normalizer
from scbridge.reference._placer import Placer
from scbridge.reference._space import Space
from scbridge.reference._studies import merge, read_studies
from scbridge.reference._veil import veiled

#: The most cells of a modality that are fitted to, unless the user says otherwise, and the fewest
#: that they may ask for.
MAX_CELLS, MIN_MAX_CELLS = 30_000, 100
_KEPT_CELLS = 10_000


@dataclass
class Profiles:
    """A cell of type k is about ``means[k] + offsets @ axes``, plus noise."""

    assay: str
    scale: str
    #: The number of cells of each type, and the types × genes moments of their normalised values.
    sizes: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    #: Dimensions × genes: how the genes follow a cell's place within its type.
    axes: np.ndarray
    #: The place and the type of a sample of the cells, in no order.
    latent: np.ndarray
    labels: np.ndarray

    @property
    def moments(self) -> Moments:
        """The types' sizes, means and variances."""
        return Moments(self.sizes, self.means, self.variances)

    @property
    def offsets(self) -> np.ndarray:
        """Each kept cell's place, less the mean place of its type."""
        return linalg.less_means(self.latent, self.labels)

    @property
    def within(self) -> np.ndarray:
        """The covariance of the places within types."""
        offsets = self.offsets
        return offsets.T @ offsets / len(offsets)


@dataclass
class ReferenceCells:
    """The cells that `Profiles` were fitted to. They are at hand only beside the counts."""

    counts: Counts
    #: Their rows in the modality, and their places.
    rows: np.ndarray
    latent: np.ndarray
    #: Places any cell of the reference.
    placer: Placer


def read_labelled(
    layout: Layout, reader: Reader, max_cells: int, rng: np.random.Generator
) -> tuple[Counts, np.ndarray]:
    """Read a sample of the labelled cells, and give their rows."""
    names, rows = layout.classes.finest, np.flatnonzero(reader.labels >= 0)
    if len(rows):
        groups = reader.labels[rows]
        if isinstance(reader, JointReader):  # a large study must not crowd out a small one
            groups = groups + len(names) * reader.studies[rows]
        counts, rows = reader.read_non_empty(rows[stratified_sample(groups, max_cells, rng)])
    if len(missing := np.setdiff1d(np.arange(len(names)), reader.labels[rows])):
        raise InputError(
            f"No cell of the types {show(names[k] for k in missing)} in modality "
            f"{reader.source.modality!r} has any counts. Drop those cells, and set up again."
        )
    if isinstance(reader, JointReader):
        for i in np.setdiff1d(range(len(reader.parts)), reader.studies[rows]):
            raise InputError(
                f"No labelled cell of modality {reader.parts[i].source.modality!r} has any "
                "counts. Check `layer`, or leave it out of `reference`."
            )
    return counts, rows


@dataclass
class _Values:
    """Normalised cells, and the moments of their types."""

    values: sparse.csr_matrix
    means: np.ndarray
    variances: np.ndarray
    scale: str
    #: Each study's normaliser and gain, and what is added to its values of each type and of none.
    normalizers: list[Normalizer]
    gains: np.ndarray
    additions: np.ndarray
    #: Each cell's group, and groups × genes that count as part of its values.
    added: tuple[np.ndarray, np.ndarray] | None = None


def _of_one(reader: Reader, counts: Counts, n_types: int) -> _Values:
    normalizer = Normalizer.of_reference(reader, counts)
    values, nothing = normalizer(counts), np.zeros((1, 1, counts.genes.shape[1]))
    found, scale = Moments.of(values, counts.labels, n_types), reader.source.scale
    return _Values(values, found.means, found.variances, scale, [normalizer], np.ones(1), nothing)


def _of_several(reader: JointReader, counts: Counts, n_types: int) -> _Values:
    studies, normalizations, values = read_studies(reader, counts, n_types)
    merged = merge(studies, logged=reader.source.assay != "protein")
    members = np.repeat(range(len(values)), [part.shape[0] for part in values])
    return _Values(
        linalg.scale_rows(sparse.vstack(values, format="csr"), merged.gains[members]),
        merged.whole.means,
        merged.whole.variances,
        reader.parts[merged.anchor].source.scale,
        normalizations,
        merged.gains,
        merged.additions,
        (members * (n_types + 1) + counts.labels, np.vstack(list(merged.additions))),
    )


def with_gene_sums(profiles: Profiles, genes: Genes) -> Profiles:
    """Give the genes that follow a reference's peaks the profiles of the sums of those peaks."""
    n, (peaks, sums) = genes.n_peaks, genes.peak_genes
    if not len(sums):
        return profiles
    links = sparse.csr_matrix(
        (np.ones(len(sums), np.float32), (peaks, sums)), (n, len(genes.names) - n)
    )
    means, variances, axes = (
        x[:, :n] for x in (profiles.means, profiles.variances, profiles.axes)
    )
    # A gene's value is the logarithm of a sum, and so moves less the larger that sum is.
    totals = means @ links
    slopes = 1 / (1 + totals)
    return replace(
        profiles,
        means=np.hstack([means, np.log1p(totals)]),
        variances=np.hstack([variances, variances @ links * slopes**2]),
        axes=np.hstack([axes, axes @ links * slopes.mean(axis=0)]),
    )


def fit_profiles(
    layout: Layout, reader: Reader, max_cells: int, seed: int
) -> tuple[Profiles, ReferenceCells]:
    """Fit to at most `max_cells` labelled cells, keeping the small types whole."""
    rng, n_types = np.random.default_rng(seed), len(layout.classes.finest)
    counts, rows = read_labelled(layout, reader, max_cells, rng)
    if isinstance(reader, JointReader):
        logged = np.array([part.source.scale == "normalized" for part in reader.parts])
        found = _of_several(reader, veiled(counts, logged[reader.studies[rows]]), n_types)
    else:
        logged = np.full(len(rows), reader.source.scale == "normalized")
        found = _of_one(reader, veiled(counts, logged), n_types)
    profiles, space = _describe(layout, found, counts.labels, counts.batches, rng, seed)
    placer = Placer(found.normalizers).fit(space, found.gains, found.additions)
    cells = ReferenceCells(counts, rows, space.latent, placer)
    return with_gene_sums(profiles, layout.genes), cells


def profiles_of_rows(layout: Layout, rows: np.ndarray, labels: np.ndarray) -> Profiles:
    """Fit to normalised rows that each stand for a whole type, and not for a cell."""
    found, nothing = Moments.of(rows, labels), np.zeros(0)
    values, scale = sparse.csr_matrix(rows), layout.reference.scale
    rest = _Values(values, found.means, found.variances, scale, [], nothing, nothing)
    return _describe(layout, rest, labels, None, np.random.default_rng(0), 0)[0]


def _describe(
    layout: Layout,
    found: _Values,
    labels: np.ndarray,
    batches: np.ndarray | None,
    rng: np.random.Generator,
    seed: int,
) -> tuple[Profiles, Space]:
    values, means, variances = found.values, found.means, found.variances
    sizes = np.bincount(labels).astype(np.float64)
    types = Moments(sizes, means, variances)
    weights = types.marking * ~are_donor_genes(layout.genes.names)
    space = Space.fit(values, labels, batches, types, weights, seed, found.added)
    within = linalg.less_means(space.latent, labels)
    axes = linalg.ridge(within, values, 1e-3)
    if found.added is not None:
        groups, added = found.added
        axes += linalg.ridge(within, linalg.one_hot(groups, len(added)), 1e-3) @ added
    kept = rng.permutation(stratified_sample(labels, _KEPT_CELLS, rng))
    profiles = Profiles(
        layout.reference.assay,
        found.scale,
        sizes,
        means.astype(np.float32),
        variances.astype(np.float32),
        axes=axes,
        latent=space.latent[kept],
        labels=labels[kept],
    )
    return profiles, space
