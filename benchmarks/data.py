"""The benchmarks' data: real sets from the folder `$SCBRIDGE_DATA`, and wide simulated data."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from mudata import MuData

from scbridge._formats.bundle import bundle
from scbridge.datasets import simulate

LABELS_KEY = "cell_type"
SAMPLE_COLUMNS = ("batch", "donor")  # The only columns that a method may see of the query.


@dataclass(frozen=True)
class Task:
    """A labelled reference, a query stripped of its labels, and the truth that scores a run."""

    reference: ad.AnnData
    query: ad.AnnData
    peaks: ad.AnnData | None
    truth: np.ndarray
    #: "rna", "atac" or "protein", for the query and for the reference.
    assay: str = "rna"
    reference_assay: str = "rna"
    orthologs: pd.DataFrame | None = None
    #: Whether the reference and the query hold the same cells in the same order.
    paired: bool = False
    #: The assembly of the peaks.
    genome: str | None = None
    #: Further modalities, and further keywords of `setup_mudata`, which only the models can use.
    others: dict[str, ad.AnnData] = field(default_factory=dict)
    setup: dict[str, Any] = field(default_factory=dict)
    #: The cells that are scored, if not all are.
    scored: np.ndarray | None = None
    #: What the reference's rows are: "cells", or for each type "markers" or "profiles".
    kind: str = "cells"

    @property
    def labels(self) -> np.ndarray:
        """The reference's labels."""
        return self.reference.obs[LABELS_KEY].to_numpy(str)

    @property
    def known(self) -> np.ndarray:
        """Which query cells are of a type that a reference has."""
        parts = [self.reference, *self.others.values()]
        types = {name for part in parts for name in part.obs.get(LABELS_KEY, ())}
        return np.isin(self.truth, list(types))

    def mudata(self) -> MuData:
        """Return the modalities as a model takes them. They share only counts with the task."""
        parts = {"reference": self.reference, "query": self.query, "peaks": self.peaks}
        return bundle(
            {
                name: ad.AnnData(part.X, obs=part.obs.copy(), var=part.var.copy())
                for name, part in (parts | self.others).items()
                if part is not None
            }
        )


def data_folder() -> Path:
    """Return the folder of real data sets."""
    if not os.environ.get("SCBRIDGE_DATA"):
        raise SystemExit("Set SCBRIDGE_DATA to the folder that holds the real data sets.")
    return Path(os.environ["SCBRIDGE_DATA"])


def simulated(**settings: int) -> Task:
    """Simulate an RNA reference and an ATAC query."""
    mdata = simulate(**settings)
    truth = mdata["atac"].obs[LABELS_KEY].to_numpy(str)
    return Task(mdata["rna"], unlabelled(mdata["atac"]), unlabelled(mdata["peaks"]), truth, "atac")


def wide(n_cells: int, seed: int = 0) -> Task:
    """Simulate data of the width that users bring, with half of `n_cells` on each side."""
    return simulated(**wide_settings(n_cells, seed))


def unlabelled(adata: ad.AnnData) -> ad.AnnData:
    """Keep only what a method may see of a query."""
    return ad.AnnData(adata.X, obs=adata.obs.filter(SAMPLE_COLUMNS), var=adata.var)


def wide_settings(n_cells: int, seed: int) -> dict[str, int]:
    """Give the keywords that simulate wide data."""
    return {
        "n_reference": n_cells // 2,
        "n_query": n_cells - n_cells // 2,
        "n_genes": 17_000,
        "n_peaks": 100_000,
        "n_types": 20,
        "genes_per_cell": 1_000,
        "peaks_per_cell": 3_000,
        "n_novel_types": 0,
        "seed": seed,
    }
