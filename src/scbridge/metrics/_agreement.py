"""Where two models' labels differ."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge.metrics._input import as_labels

if TYPE_CHECKING:
    from anndata import AnnData


def agreement(adata: "AnnData", keys: Sequence[str] = ("scbridge", "gcnsc")) -> pd.DataFrame:
    """Tabulate, type by type, where two models' labels differ.

    Parameters
    ----------
    adata
        A query that both models have labelled, such as `mdata["atac"]`.
    keys
        The two prefixes under which they wrote `obs[f"{key}_label"]`.

    Returns
    -------
    A row for each label that either model gave, the most disputed first:

    - `n_<key>`: the cells to which that model gave the label;
    - `n_both`: the cells to which both did;
    - `agreement`: `n_both` as a share of the cells to which either did;
    - `confused_with`: the other label that the disputed cells most often got, if there are any;
    - `n_confused`: the number of those cells.
    """
    if len(keys) != 2 or isinstance(keys, str) or keys[0] == keys[1]:
        raise InputError(f"`keys` must name two different models, but is {keys!r}.")
    columns = [f"{key}_label" for key in keys]
    if missing := [column for column in columns if column not in adata.obs]:
        raise InputError(
            f"`adata.obs` lacks {show(missing)}. Train both models, and pass the query modality, "
            'such as `mdata["atac"]`.'
        )
    first, second = (as_labels(adata.obs[column], column) for column in columns)
    labels = np.union1d(first, second)
    pairs = pd.crosstab(first, second).reindex(index=labels, columns=labels, fill_value=0)
    counts = pairs.to_numpy()
    n_first, n_second, n_both = counts.sum(axis=1), counts.sum(axis=0), counts.diagonal()
    disputed = counts + counts.T
    np.fill_diagonal(disputed, 0)
    table = pd.DataFrame(
        {
            f"n_{keys[0]}": n_first,
            f"n_{keys[1]}": n_second,
            "n_both": n_both,
            "agreement": n_both / (n_first + n_second - n_both),
            "confused_with": labels[disputed.argmax(axis=1)],
            "n_confused": disputed.max(axis=1),
        },
        index=pd.Index(labels, name="label"),
    )
    table["confused_with"] = table["confused_with"].where(table["n_confused"] > 0)
    return table.sort_values("agreement", kind="stable")
