"""A query's adapter: the frozen map from its counts to the reference's space."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._align import linalg
from scbridge._align.composition import Composition, compare_profiles, estimate_composition
from scbridge._align.linalg import TINY
from scbridge._align.normalize import Normalizer
from scbridge._align.projection import Projection
from scbridge._align.structure import Structure
from scbridge._checks import InputError, show
from scbridge._input.layout import Source
from scbridge._input.reader import NEW_SAMPLE, Counts

#: The share of an ATAC cell's own gene scores that is kept beside what its structure predicts.
OWN_SCORE_SHARE = 0.2
_BATCH_PASSES = 4
_MIN_SIGNAL_PRESENT = 0.2


@dataclass
class Cells:
    """Cells as the models see them."""

    #: Places in the reference's space.
    aligned: np.ndarray
    #: The query's own view: its structure, then its gene scores before denoising. Not for the reference.
    own: np.ndarray
    #: Depth relative to the median cell of the modality.
    depth: np.ndarray
    #: The index of each cell's given type, or -1.
    labels: np.ndarray
    #: The counts behind them, which a saved sample of the reference no longer has.
    counts: Counts | None = None

    def __len__(self) -> int:
        return len(self.aligned)


@dataclass
class Adapter:
    """Everything about one query that depends on the sample."""

    normalizer: Normalizer
    median_depth: float
    gene_means: np.ndarray
    gene_spread: np.ndarray
    #: Genes × dimensions: from normalised values to scores in the reference's space.
    loadings: np.ndarray
    n_contrasts: int
    structure: Structure | None
    on_peaks: bool
    #: The intercept and slope on log depth of each raw score, and each batch's shift.
    trend: np.ndarray
    batch_names: list[str]
    batch_offsets: np.ndarray
    #: For ATAC: from the structure to the gene scores that it predicts.
    denoiser: np.ndarray | None
    structure_mean: np.ndarray
    own_scale: np.ndarray
    composition: Composition
    origin: np.ndarray
    #: How well the query's mean profile matches its estimated mix, and the reference's abundances.
    profile_z: float
    profile_correlation: float
    abundance_correlation: float

    @property
    def n_structure(self) -> int:
        """The number of leading columns of `Cells.own` that hold the structure."""
        return len(self.structure_mean)

    def raw_scores(
        self, counts: Counts, values: sparse.csr_matrix, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Give gene scores, then structure. With `rng`, each feature enters with a random sign."""

        def product(features: sparse.csr_matrix, loadings: np.ndarray) -> np.ndarray:
            if rng is not None:
                loadings = loadings * rng.choice(np.float32([-1, 1]), (len(loadings), 1))
            return features @ loadings

        genes = product(values, self.loadings)
        if self.structure is None:
            return np.hstack([genes, counts.latent if rng is None else 0 * counts.latent])  # type: ignore[operator,list-item]
        features = self.structure.weigh(_structure_input(counts, values, self.structure.lsi))
        return np.hstack([genes, product(features, self.structure.components)])

    def relative_depth(self, counts: Counts) -> np.ndarray:
        """Give each cell's depth relative to the median cell that the adapter was fitted on."""
        return self.normalizer.depth(counts) / self.median_depth

    def _batch_codes(self, counts: Counts) -> np.ndarray:
        if counts.batches is None:
            return np.zeros(len(counts), dtype=int)
        codes = pd.Index(self.batch_names, dtype=object).get_indexer(
            pd.Index(counts.batches, dtype=object)
        )
        if (codes < 0).any():
            raise InputError(
                f"The model was not fitted to the batches {show(pd.unique(counts.batches[codes < 0]))}. {NEW_SAMPLE}"
            )
        return codes

    def corrected(self, raw: np.ndarray, counts: Counts) -> np.ndarray:
        """Remove the mean, the effect of depth and each batch's shift from raw scores."""
        trend = _depth_design(self.relative_depth(counts)) @ self.trend
        return raw - trend - self.batch_offsets[self._batch_codes(counts)]

    def split(self, corrected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the gene scores and the uncentred structure."""
        genes, structure = np.hsplit(corrected, [self.loadings.shape[1]])
        is_lsi = self.structure is not None and self.structure.lsi
        return genes, linalg.unit_rows(structure) if is_lsi else structure

    def denoised(self, genes: np.ndarray, structure: np.ndarray) -> np.ndarray:
        """Pull an ATAC cell's gene scores toward those of cells with the same structure."""
        if self.denoiser is None:
            return genes
        predicted = (structure - self.structure_mean) @ self.denoiser
        return predicted + OWN_SCORE_SHARE * (genes - predicted)

    def finish(self, raw: np.ndarray, counts: Counts) -> Cells:
        """Turn raw scores into cells."""
        genes, structure = self.split(self.corrected(raw, counts))
        aligned = self.denoised(genes, structure) / self.composition.gain + self.origin
        own = (
            np.hstack([structure - self.structure_mean, genes[:, : self.n_contrasts]])
            / self.own_scale
        )
        depth = self.relative_depth(counts)
        return Cells(
            aligned.astype(np.float32), own.astype(np.float32), depth, counts.labels, counts
        )

    def transform(self, counts: Counts, present: np.ndarray) -> Cells:
        """Place cells. A gene that is not `present` in their data is taken to be at its mean."""
        raw = self.raw_scores(counts, self.normalizer(counts))
        absent = self.gene_means * ~present
        raw[:, : self.loadings.shape[1]] += absent @ self.loadings
        if self.structure is not None and not self.structure.lsi:
            raw[:, self.loadings.shape[1] :] += (
                absent * self.structure.weights
            ) @ self.structure.components
        return self.finish(raw, counts)

    def halves(self, counts: Counts, rng: np.random.Generator) -> tuple[Cells, Cells]:
        """Place cells twice, from complementary random halves of their features."""
        values = self.normalizer(counts)
        raw, difference = self.raw_scores(counts, values), self.raw_scores(counts, values, rng)
        difference -= difference.mean(axis=0)
        return self.finish(raw + difference, counts), self.finish(raw - difference, counts)


def _structure_input(counts: Counts, values: sparse.csr_matrix, lsi: bool) -> sparse.csr_matrix:
    if counts.peaks is not None:
        return counts.peaks
    return counts.genes if lsi else values


def _depth_design(depth: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(depth)), np.log(np.maximum(depth, 1e-2))]).astype(
        np.float32
    )


def _gene_weights(projection: Projection, spread: np.ndarray, source: Source) -> np.ndarray:
    """Weight the query's genes to match the reference's weighted genes."""
    usable = (spread > 0) & (projection.weights > 0)
    signal = ((projection.contrasts * projection.weights) ** 2).sum(axis=0)
    if signal[usable].sum() < _MIN_SIGNAL_PRESENT * signal.sum():
        raise InputError(
            f"The {usable.sum():,} genes that vary in modality {source.modality!r} carry only "
            f"{signal[usable].sum() / signal.sum():.0%} of what tells the reference's types apart, "
            "too little to trust. Keep more genes in the query, or train a model on just these."
        )
    if projection.even:
        return usable / (spread + spread[usable].mean())
    weights = usable * projection.weights
    if source.assay == "protein" and "normalized" in (source.scale, projection.scale):
        weights *= (weights @ projection.spread) / (weights @ spread)  # CLR and dsb differ in unit
    return weights


def _loadings(projection: Projection, weights: np.ndarray) -> np.ndarray:
    """Solve for the reference's dimensions by least squares, on the genes that the query has."""
    basis = projection.basis * (weights > 0)[:, None]
    inverse = linalg.matrix_power(basis.T @ basis, -1, floor=0.1)
    return (basis * weights[:, None] @ inverse).astype(np.float32)


def fit_adapter(
    projection: Projection, counts: Counts, source: Source, present: np.ndarray, seed: int
) -> tuple[Adapter, Cells]:
    """Fit an adapter to a sample of a query's non-empty cells, and place them."""
    normalizer = Normalizer.fit(counts, source, present)
    values = normalizer(counts)
    means, spread = linalg.moments(values)
    weights = _gene_weights(projection, spread, source)
    is_atac, on_peaks = source.assay == "atac", counts.peaks is not None
    structure = None
    if counts.latent is None:
        features = _structure_input(counts, values, is_atac)
        usable = np.ones(features.shape[1], dtype=bool) if on_peaks else weights > 0
        structure = Structure.fit(features, usable, lsi=is_atac or on_peaks, seed=seed)
    batches, batch_names = pd.factorize(
        np.full(len(counts), "") if counts.batches is None else counts.batches
    )
    n_contrasts, nothing = projection.n_contrasts, np.empty(0)
    used = weights > 0
    adapter = Adapter(
        normalizer,
        median_depth=float(max(np.median(normalizer.depth(counts)), TINY)),
        gene_means=means.astype(np.float32),
        gene_spread=(spread * used).astype(np.float32),
        loadings=_loadings(projection, weights),
        n_contrasts=n_contrasts,
        structure=structure,
        on_peaks=on_peaks,
        trend=nothing,
        batch_names=[str(name) for name in batch_names],
        batch_offsets=nothing,
        denoiser=None,
        structure_mean=nothing,
        own_scale=nothing,
        composition=Composition(projection.balance, 1.0, 1.0),
        origin=nothing,
        profile_z=0.0,
        profile_correlation=0.0,
        abundance_correlation=float(
            np.nan_to_num(
                pd.Series(means[used]).corr(
                    pd.Series(projection.balance @ projection.means[:, used]), "spearman"
                )
            )
        ),
    )
    raw = adapter.raw_scores(counts, values)
    if is_atac:
        adapter.trend = linalg.ridge(_depth_design(adapter.relative_depth(counts)), raw)
    else:  # in RNA and protein, depth goes with the type
        adapter.trend = np.vstack([raw.mean(axis=0), np.zeros_like(raw[0])])
    adapter.batch_offsets = np.zeros((len(batch_names), raw.shape[1]), dtype=np.float32)

    profile = compare_profiles(projection, means, weights, source.assay)
    centroids = projection.centroids[:, :n_contrasts]
    centred = adapter.corrected(raw, counts)
    for passes_left in reversed(range(_BATCH_PASSES if len(batch_names) > 1 else 1)):
        genes, own = adapter.split(centred - adapter.batch_offsets[batches])
        adapter.structure_mean = own.mean(axis=0)
        if is_atac:
            adapter.denoiser = linalg.ridge(own - adapter.structure_mean, genes, 1e-3)
        scores = adapter.denoised(genes, own)[:, :n_contrasts]
        adapter.composition = estimate_composition(scores, centroids, projection.balance, profile)
        if passes_left:
            types = adapter.composition.posterior(scores, centroids)
            adapter.batch_offsets = linalg.batch_offsets(centred, types, batches, len(batch_names))
    blocks = (own - adapter.structure_mean, genes[:, :n_contrasts])
    adapter.own_scale = np.concatenate(
        [np.full(b.shape[1], b.std() + TINY, dtype=np.float32) for b in blocks]
    )
    adapter.origin = (adapter.composition.shares @ projection.centroids).astype(np.float32)
    adapter.profile_z = profile.significance(adapter.composition.shares)
    adapter.profile_correlation = profile.correlation(adapter.composition.shares)
    return adapter, adapter.finish(raw, counts)
