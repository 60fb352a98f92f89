"""Reading back the results that a model wrote into a MuData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError
from scbridge._input.columns import find_column
from scbridge._keys import UNKNOWN, ResultKeys


def run_record(mdata: MuData, key: str) -> dict[str, Any]:
    """Give ``mdata.uns[key]``, the record of a finished run."""
    if key not in mdata.uns:
        raise InputError(
            f"There are no results under mdata.uns[{key!r}]. Train a model on this MuData "
            "first, or pass the `key` that it wrote to."
        )
    return mdata.uns[key]


def joint_anndata(mdata: MuData, *, key: str = "scbridge") -> AnnData:
    """Stack the reference and the queries, for scanpy's neighbours, UMAP and Leiden.

    Parameters
    ----------
    mdata
        A MuData that holds results.
    key
        The prefix of those results.

    Returns
    -------
    An AnnData without genes, reference cells first. ``obsm[f"X_{key}"]`` is the embedding.
    ``obs`` has ``modality``, ``barcode``, ``cell_type`` (the reference's own labels and the
    queries' calls) and the result columns, which are missing for reference cells.
    """
    record, keys = run_record(mdata, key), ResultKeys(key)
    names = [str(name) for name in (record["reference"], *record["queries"]) if name]
    tables = []
    for name in names:
        obs = mdata[name].obs
        if name == record["reference"]:
            given = find_column(mdata, name, record["levels"][-1])
            table = pd.DataFrame(
                {"cell_type": np.where(np.isin(given, record["classes"]), given, UNKNOWN)}
            )
        else:
            table = obs[[c for c in record["columns"] if c in obs]].reset_index(drop=True)
            table["cell_type"] = table[keys.column("label")].astype(str)
        tables.append(table.assign(modality=name, barcode=obs.index.to_numpy(dtype=object)))
    stacked = pd.concat(tables, ignore_index=True)
    stacked["modality"] = pd.Categorical(stacked["modality"], categories=names)
    stacked["cell_type"] = stacked["cell_type"].astype("category")
    stacked.index = stacked.index.astype(str)
    embedding = np.vstack([mdata[name].obsm[keys.embedding] for name in names])
    return AnnData(obs=stacked, obsm={keys.embedding: embedding})
