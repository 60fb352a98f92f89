"""Embed RNA and peaks with GLUE, following its tutorial for unpaired scRNA-seq and scATAC-seq.

`peers.glue` runs this in the environment of glue-requirements.txt. It reads rna.h5ad and
peaks.h5ad from a folder, and writes their embeddings there as rna.npy and peaks.npy.
"""

import argparse
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
import scglue


def prepare_rna(rna: ad.AnnData, genes: pd.DataFrame) -> ad.AnnData:
    """Add gene coordinates, variable genes and 100 PCs to the counts."""
    genes = genes.drop_duplicates("name").set_index("name")
    rna = rna[:, rna.var_names.isin(genes.index)].copy()
    genes = genes.loc[rna.var_names]
    rna.var = genes[["chrom", "strand"]].assign(
        chromStart=genes["start"] - 1, chromEnd=genes["end"]
    )
    rna.layers["counts"] = rna.X.copy()
    sc.pp.highly_variable_genes(rna, n_top_genes=min(2_000, rna.n_vars), flavor="seurat_v3")
    sc.pp.normalize_total(rna)
    sc.pp.log1p(rna)
    sc.pp.scale(rna)
    sc.pp.pca(rna, n_comps=100, svd_solver="auto")
    scglue.models.configure_dataset(
        rna, "NB", use_highly_variable=True, use_layer="counts", use_rep="X_pca"
    )
    return rna


def prepare_peaks(peaks: ad.AnnData) -> ad.AnnData:
    """Add coordinates and 100 LSI components to the counts."""
    scglue.data.lsi(peaks, n_components=100, n_iter=15)
    parts = peaks.var_names.str.extract(r"(?P<chrom>.+):(?P<chromStart>\d+)-(?P<chromEnd>\d+)")
    peaks.var = parts.astype({"chromStart": int, "chromEnd": int}).set_index(peaks.var_names)
    return peaks


def main() -> None:
    """Train GLUE and write the embeddings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("genes", type=Path, help="table of name, chrom, start, end and strand")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-epochs", type=int, help="for a quick trial; GLUE picks by default")
    args = parser.parse_args()

    rna = prepare_rna(ad.read_h5ad(args.folder / "rna.h5ad"), pd.read_table(args.genes))
    peaks = prepare_peaks(ad.read_h5ad(args.folder / "peaks.h5ad"))
    guidance = scglue.genomics.rna_anchored_guidance_graph(rna, peaks)
    scglue.models.configure_dataset(peaks, "NB", use_highly_variable=True, use_rep="X_lsi")
    modalities = {"rna": rna, "peaks": peaks}
    variable = [
        name
        for adata in modalities.values()
        for name in adata.var_names[adata.var["highly_variable"]]
    ]
    fit_options = {"directory": str(args.folder / "checkpoints")}
    if args.max_epochs:
        fit_options["max_epochs"] = args.max_epochs
    model = scglue.models.fit_SCGLUE(
        modalities,
        guidance.subgraph(variable).copy(),
        # After a short trial no clusters match yet, and the balancing weights would be NaN.
        skip_balance=bool(args.max_epochs),
        init_kws={"random_seed": args.seed},
        fit_kws=fit_options,
    )
    for name, adata in modalities.items():
        np.save(args.folder / f"{name}.npy", model.encode_data(name, adata))


if __name__ == "__main__":
    main()
