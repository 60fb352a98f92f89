"""Computing something for every cell, however many there are."""

from collections.abc import Callable
from contextlib import nullcontext
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from torch import get_num_threads
from tqdm.auto import tqdm

from scbridge._checks import at_least
from scbridge._data.counts import Counts
from scbridge._data.reader import Reader
from scbridge._data.rows import CHUNK_CELLS

#: A result of more bytes than this stays in a temporary file, and is read as it is used.
_IN_MEMORY = 2**29
#: HDF5 reads on one thread at a time, so more threads than this would only wait.
_THREADS = 3
_SECONDS_BEFORE_BAR = 3


class _Rows:
    """An array of `n` rows like these `first` ones, which is filled from the top."""

    def __init__(self, first: np.ndarray, n: int) -> None:
        self.shape, self.dtype, self.filled = (n, *first.shape[1:]), first.dtype, 0
        self.is_large = n * first[:1].nbytes > _IN_MEMORY
        self.store: Any = TemporaryFile() if self.is_large else np.empty(self.shape, self.dtype)  # noqa: SIM115

    def add(self, rows: np.ndarray) -> None:
        if self.is_large:
            self.store.write(np.ascontiguousarray(rows, self.dtype))
        else:
            self.store[self.filled : self.filled + len(rows)] = rows
        self.filled += len(rows)

    def finish(self) -> np.ndarray:
        if not self.is_large:
            return self.store
        with self.store as file:  # the mapping keeps the file for as long as it is used
            return np.asarray(np.memmap(file, self.dtype, "c", shape=self.shape))


def for_cells(
    compute: Callable[[Counts], dict[str, np.ndarray]],
    reader: Reader,
    rows: np.ndarray | None = None,
    batch_size: int | None = None,
    *,
    quiet: bool = False,
) -> dict[str, np.ndarray]:
    """Compute named arrays for some `rows`, or all. One thread reads while others compute."""
    rows = np.arange(len(reader)) if rows is None else rows
    size = CHUNK_CELLS if batch_size is None else at_least(batch_size, 1, "batch_size")
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    n_jobs = min(get_num_threads(), _THREADS, len(parts))
    pool = Parallel(n_jobs, backend="threading", return_as="generator")
    whole: dict[str, _Rows] = {}
    shown = {"desc": reader.source.modality, "unit": "cell", "unit_scale": True, "leave": False}
    with (
        tqdm(total=len(rows), delay=_SECONDS_BEFORE_BAR, disable=quiet or None, **shown) as bar,
        threadpool_limits(1) if n_jobs > 1 else nullcontext(),
    ):
        found = pool(delayed(lambda part: compute(reader.read(part)))(part) for part in parts)
        for arrays, part in zip(found, parts, strict=True):
            whole = whole or {name: _Rows(values, len(rows)) for name, values in arrays.items()}
            for name, values in arrays.items():
                whole[name].add(values)
            bar.update(len(part))
    return {name: array.finish() for name, array in whole.items()}
