"""A study's samples, and the two conditions that they fall into."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data import logger
from scbridge._data.columns import as_text, find_column
from scbridge._results import in_order


@dataclass(frozen=True)
class Design:
    """Each cell's sample, or -1; and which `samples` have the second of the `conditions`."""

    codes: np.ndarray
    samples: list[str]
    second: np.ndarray
    conditions: list[str]

    @classmethod
    def of(
        cls,
        mdata: MuData,
        query: str,
        sample_key: str,
        condition_key: str,
        conditions: Sequence[object] | None = None,
    ) -> "Design":
        """Read the two columns. Without `conditions`, there must be two."""
        samples = find_column(mdata, query, sample_key, "sample_key")
        given = find_column(mdata, query, condition_key, "condition_key")
        found, column = in_order(set(given) - {""}), mdata[query].obs.get(condition_key)
        if column is not None and isinstance(column.dtype, pd.CategoricalDtype):
            ordered = dict.fromkeys(as_text(column.cat.categories.to_series()))
            found = [name for name in ordered if name in found]
        chosen = found if conditions is None else list(as_text(pd.Series(conditions)))
        if len(chosen) != 2 or len(set(chosen) & set(found)) != 2:
            raise InputError(
                f"Two conditions are compared, and {condition_key!r} has {show(found)}. Give a "
                "column of two, or in Python name two of them in `conditions`, the baseline first."
            )
        cells = pd.DataFrame({"sample": samples, "condition": given})
        used = (cells["sample"] != "") & cells["condition"].isin(chosen)
        of_samples = cells[used].drop_duplicates().set_index("sample")["condition"]
        if len(both := of_samples.index[of_samples.index.duplicated()]):
            raise InputError(
                f"The samples {show(both)} have cells of both conditions. Set `sample_key` to a "
                "column with one value for each donor in each condition."
            )
        for name in chosen:
            if (n := (of_samples == name).sum()) < 2:
                raise InputError(
                    f"The condition {name!r} has {n} sample in {sample_key!r}, and a test needs "
                    "at least two a side. The cells of one sample are not replicates, so with "
                    "fewer, a change cannot be told from a difference between donors."
                )
        if conditions is None:
            logger.info(f"Comparing {chosen[1]!r} against the baseline {chosen[0]!r}.")
        names = in_order(of_samples.index)
        codes = np.where(used, pd.Index(names, dtype=object).get_indexer(samples), -1)
        return cls(codes, names, (of_samples[names] == chosen[1]).to_numpy(), chosen)
