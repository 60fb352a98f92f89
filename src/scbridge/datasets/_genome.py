"""A simulated genome: gene bodies, and peaks inside and between them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

N_CHROMOSOMES = 20
GENIC_SHARE = 0.6
SLOT = 1_000  # Bases set aside for one peak.
PEAK_WIDTH = 500
MARGIN = 5  # Slots without a peak on either side of a gene, so promoters hold no distal peak.


@dataclass(frozen=True)
class Genome:
    """Genes and peaks in genomic order, with zero-based, half-open coordinates."""

    genes: pd.DataFrame
    peaks: pd.DataFrame
    gene_of_peak: np.ndarray
    """Position in `genes` of the gene whose body holds each peak, or -1 for a distal peak."""


def draw_genome(n_genes: int, n_peaks: int, rng: np.random.Generator) -> Genome:
    """Lay out genes of varying length, of which the longer hold more peaks."""
    length = rng.lognormal(2.5, 0.9, n_genes)
    n_genic = round(GENIC_SHARE * n_peaks)
    genic = (rng.permutation(n_genes) < n_genic).astype(int)
    genic += rng.multinomial(n_genic - genic.sum(), length / length.sum())
    distal = rng.multinomial(n_peaks - n_genic, np.full(n_genes, 1 / n_genes))

    # Each gene's locus is a margin, its body, a margin and the distal peaks that follow it.
    body = np.maximum(np.ceil(length).astype(int), genic)
    locus = body + 2 * MARGIN + distal
    chromosome = np.arange(n_genes) * N_CHROMOSOMES // n_genes
    offset = np.cumsum(locus) - locus
    start = offset - offset[np.searchsorted(chromosome, chromosome)] + MARGIN
    genes = pd.DataFrame(
        {
            "chrom": [f"chr{number + 1}" for number in chromosome],
            "start": start * SLOT,
            "end": (start + body) * SLOT,
            "strand": rng.choice(["+", "-"], n_genes),
        },
        index=[f"Gene{number + 1}" for number in range(n_genes)],
    )

    gene = np.repeat(np.arange(n_genes), genic + distal)
    rank = np.arange(n_peaks) - np.searchsorted(gene, gene)
    inside = rank < genic[gene]
    slot = start[gene] + np.where(inside, rank, rank - genic[gene] + body[gene] + MARGIN)
    left = slot * SLOT + (SLOT - PEAK_WIDTH) // 2
    names = [
        f"chr{number + 1}:{position}-{position + PEAK_WIDTH}"
        for number, position in zip(chromosome[gene], left, strict=True)
    ]
    return Genome(genes, pd.DataFrame(index=names), np.where(inside, gene, -1))
