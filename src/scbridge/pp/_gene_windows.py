"""The stretch of the genome that counts towards each gene."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scbridge._checks import InputError, show
from scbridge._formats.annotation import Annotation, read_annotation
from scbridge._formats.text import plain_heading

UPSTREAM = 2_000
MAX_LENGTH = 500_000
BIOTYPES = ("protein_coding",)


class GeneWindows(NamedTuple):
    """Genes by symbol. A symbol at several loci has several windows."""

    var: pd.DataFrame
    windows: pd.DataFrame  # intervals, and the row of `var` that each belongs to as `gene`
    starts: pd.DataFrame  # the first transcribed base of each locus


def activity(
    counts: sparse.csr_matrix, obs: pd.DataFrame, var: pd.DataFrame, *, source: str
) -> AnnData:
    """Wrap counts on genes, with the mark by which setup tells them from expression."""
    return AnnData(counts, obs=obs.copy(), var=var, uns={"gene_activity": {"source": source}})


def gene_windows(
    annotation: Annotation,
    *,
    upstream: int = UPSTREAM,
    max_length: int | None = MAX_LENGTH,
    biotypes: Collection[str] | None = BIOTYPES,
) -> GeneWindows:
    """Take the first `max_length` bases of each gene, and `upstream` bases before them."""
    if upstream < 0 or (max_length is not None and max_length < 1):
        raise InputError("`upstream` must be at least 0, and `max_length` at least 1 or None.")
    genes = read_annotation(annotation)
    if biotypes is not None and (genes["biotype"] != "").any():
        wanted = [biotypes] if isinstance(biotypes, str) else list(biotypes)
        kept = genes["biotype"].map(plain_heading).isin([plain_heading(kind) for kind in wanted])
        if not kept.any():
            raise InputError(
                f"The annotation has no genes of type {show(wanted)}, only "
                f"{show(genes['biotype'].unique())}. Use a whole annotation, or call "
                "scbridge.pp.gene_activity(..., biotypes=None)."
            )
        genes = genes[kept]

    chrom, start, end = (genes[key].to_numpy() for key in ("chrom", "chromStart", "chromEnd"))
    minus = (genes["strand"] == "-").to_numpy()
    length = end - start if max_length is None else np.minimum(end - start, max_length)
    windows = pd.DataFrame(
        {
            "chrom": chrom,
            "start": np.where(minus, end - length, np.maximum(start - upstream, 0)),
            "end": np.where(minus, end + upstream, start + length),
            "gene": pd.factorize(genes["name"])[0],
        }
    )
    first = np.where(minus, end - 1, start)
    unique = genes.drop_duplicates("name")
    var = pd.DataFrame(index=pd.Index(unique["name"].to_numpy()))
    if (unique["gene_id"] != "").any():
        var["gene_ids"] = unique["gene_id"].where(unique["gene_id"] != "", unique["name"]).values
    starts = pd.DataFrame({"chrom": chrom, "start": first, "end": first + 1})
    return GeneWindows(var, windows, starts)
