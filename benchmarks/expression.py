"""Compare imputed expression with the true RNA of the paired snare_cortex nuclei.

Half of the nuclei are the reference and the other half the query, so no query cell's own RNA is
among its neighbours. The score is each gene's Pearson correlation over the query's cells.
"""

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from models import train
from tables import write_table
from tasks import SNARE, task_named
from variations import query_cells, reference_cells

from scbridge import SCBRIDGE


def _logged(adata: AnnData) -> pd.DataFrame:
    adata = AnnData(adata.X.astype(np.float32), var=adata.var[[]])
    sc.pp.normalize_total(adata, target_sum=1e4)
    return np.log1p(adata.to_df()).reset_index(drop=True)


def main() -> None:
    """Write the mean and the median correlation of both estimates."""
    whole = task_named(SNARE)
    held_out = np.arange(whole.query.n_obs) % 2 == 1
    task = reference_cells(query_cells(whole, held_out), ~held_out)
    imputed = train(SCBRIDGE, task, 0).impute_expression().reset_index(drop=True).dropna()
    truth = _logged(whole.reference[held_out]).loc[imputed.index]
    estimates = {"impute_expression": imputed, "Gene activity": _logged(task.query)}
    scores = pd.DataFrame({name: truth.corrwith(e) for name, e in estimates.items()}).dropna()
    table = scores.agg(["mean", "median"]).T.round(3).rename(columns="{} correlation".format)
    write_table("expression", table.rename(columns=str.capitalize).rename_axis("Estimate"))


if __name__ == "__main__":
    main()
