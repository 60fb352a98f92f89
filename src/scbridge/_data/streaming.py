"""Computing something for every cell, however many there are."""

from collections.abc import Callable
from contextlib import closing
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from scbridge._checks import at_least
from scbridge._data.counts import Arrays, Counts
from scbridge._data.reader import Reader
from scbridge._data.workers import each
from scbridge._matrices.rows import CHUNK_CELLS, chunks

#: A result of more bytes than this stays in a temporary file, and is read as it is used.
_IN_MEMORY = 2**29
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
    compute: Callable[[Counts], Arrays],
    reader: Reader,
    rows: np.ndarray | None = None,
    batch_size: int | None = None,
    *,
    quiet: bool = False,
) -> Arrays:
    """Compute named arrays for some `rows`, or for all."""
    rows = np.arange(len(reader)) if rows is None else rows
    size = CHUNK_CELLS if batch_size is None else at_least(batch_size, 1, "batch_size")
    parts = [rows[part] for part in chunks(len(rows), size)]
    found = each(lambda part: compute(reader.read(part)), parts, from_file=reader.is_backed)
    whole: dict[str, _Rows] = {}
    shown = {"desc": reader.source.modality, "unit": "cell", "unit_scale": True, "leave": False}
    bar = tqdm(total=len(rows), delay=_SECONDS_BEFORE_BAR, disable=quiet or None, **shown)
    with bar, closing(found):
        for arrays, part in zip(found, parts, strict=True):
            whole = whole or {name: _Rows(values, len(rows)) for name, values in arrays.items()}
            for name, values in arrays.items():
                whole[name].add(values)
            bar.update(len(part))
    return {name: array.finish() for name, array in whole.items()}
