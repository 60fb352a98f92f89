"""A simulated tissue: cell types, and what each expresses and holds open."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import softmax

from scbridge.datasets._genome import Genome

TYPES_PER_LINEAGE = 3
LARGEST_TO_SMALLEST = 8
CARRY_OVER = 0.5  # Chance that a marker gene is also more accessible.
CARRY_OVER_STRENGTH = 0.6  # Its log fold change in accessibility, relative to expression.
BASELINE_CORRELATION = 0.4


@dataclass(frozen=True)
class Assay:
    """The distribution of one assay's reads over its features."""

    profiles: np.ndarray
    """Types × the two ends of a type's gradient × features; each profile sums to 1."""
    background: np.ndarray
    """The profile of reads that say nothing about the cell."""
    background_share: float
    depth: float
    """Reads in the median cell."""


@dataclass(frozen=True)
class Tissue:
    """Cell types with the profiles of their expression and accessibility."""

    types: pd.DataFrame
    """One row for each type: `cell_type`, `lineage`, `weight` and `novel`."""
    expression: Assay
    accessibility: Assay


def draw_tissue(
    genome: Genome,
    rng: np.random.Generator,
    *,
    n_types: int,
    n_novel_types: int,
    genes_per_cell: int,
    peaks_per_cell: int,
) -> Tissue:
    """Draw related cell types whose accessibility follows their expression only in part."""
    types = _draw_types(n_types, n_novel_types, rng)
    lineage = pd.factorize(types["lineage"])[0]
    n_genes, n_peaks = len(genome.genes), len(genome.peaks)
    genic = genome.gene_of_peak >= 0
    gene = genome.gene_of_peak[genic]

    gene_baseline = rng.standard_normal(n_genes)
    gene_effects = _draw_effects(lineage, n_genes, rng, share=0.04, size=1.6)

    openness = BASELINE_CORRELATION * gene_baseline
    openness += np.sqrt(1 - BASELINE_CORRELATION**2) * rng.standard_normal(n_genes)
    peak_baseline = rng.standard_normal(n_peaks)
    peak_baseline[genic] = 0.6 * peak_baseline[genic] + 0.8 * openness[gene]
    carried = CARRY_OVER_STRENGTH * (rng.random(n_genes) < CARRY_OVER)
    peak_effects = _draw_effects(lineage, n_peaks, rng, share=0.04, size=1.8)
    peak_effects[..., genic] *= 0.5
    peak_effects[..., genic] += (carried * gene_effects)[..., gene]

    return Tissue(
        types,
        _assay(1.4 * gene_baseline, gene_effects, genes_per_cell, background_share=0.05),
        _assay(0.9 * peak_baseline, peak_effects, peaks_per_cell, background_share=0.25),
    )


def _draw_types(n_types: int, n_novel_types: int, rng: np.random.Generator) -> pd.DataFrame:
    """Name the types, group them in lineages and give them unequal sizes."""
    lineages = [f"Lineage {number // TYPES_PER_LINEAGE + 1}" for number in range(n_types)]
    weight = rng.permutation(np.geomspace(1, LARGEST_TO_SMALLEST, n_types))
    return pd.DataFrame(
        {
            "cell_type": [f"Type {number + 1}" for number in range(n_types)]
            + [f"Novel {number + 1}" for number in range(n_novel_types)],
            "lineage": lineages + ["Novel"] * n_novel_types,
            "weight": np.append(weight, np.full(n_novel_types, weight.mean())),
            "novel": np.arange(n_types + n_novel_types) >= n_types,
        }
    )


def _draw_effects(
    lineage: np.ndarray, n_features: int, rng: np.random.Generator, *, share: float, size: float
) -> np.ndarray:
    """Draw log fold changes (types × gradient ends × features) from sparse sets of markers."""

    def markers(n_groups: int, share: float) -> np.ndarray:
        shape = (n_groups, n_features)
        return (rng.random(shape) < share) * rng.uniform(0.5 * size, 1.5 * size, shape)

    n_types = len(lineage)
    identity = np.maximum(
        markers(lineage.max() + 1, 1.5 * share)[lineage], markers(n_types, share)
    )
    ends = [np.maximum(identity, markers(n_types, share / 3)) for _ in range(2)]
    return np.stack(ends, axis=1)


def _assay(
    baseline: np.ndarray, effects: np.ndarray, n_detected: int, *, background_share: float
) -> Assay:
    """Turn log rates into profiles, and find the depth that detects `n_detected` features."""
    profiles = softmax(baseline + effects, axis=-1)
    background = profiles.mean(axis=(0, 1))
    typical = (1 - background_share) * profiles[0].mean(axis=0) + background_share * background
    depth = brentq(lambda reads: -np.expm1(-reads * typical).sum() - n_detected, 0, 1e12)
    return Assay(profiles, background, background_share, depth)
