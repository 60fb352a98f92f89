"""Counting fragments on intervals, with the fragments on disk and only the result in memory."""

from typing import BinaryIO

import numba
import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError
from scbridge._formats.fragments import BARCODE, CHROM, END, START

MAX_GENOME = 10**11

_GROUPS = 32  # the cells of one group are counted together
_BIN_BITS = 12  # intervals are looked up by bins of 4,096 bases


@numba.njit(cache=True, nogil=True)
def _group(rows: np.ndarray, totals: np.ndarray, extents: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sort rows stably by their barcode's group, and update the tallies."""
    edges = np.zeros(_GROUPS + 1, np.int64)
    for i in range(len(rows)):
        edges[rows[i, BARCODE] % _GROUPS + 1] += 1
        totals[rows[i, BARCODE]] += 1
        extents[rows[i, CHROM]] = max(extents[rows[i, CHROM]], rows[i, END])
    edges = np.cumsum(edges)
    free, grouped = edges.copy(), np.empty_like(rows)
    for i in range(len(rows)):
        group = rows[i, BARCODE] % _GROUPS
        for column in range(4):
            grouped[free[group], column] = rows[i, column]
        free[group] += 1
    return grouped, edges


@numba.njit(cache=True, nogil=True)
def _overlaps(
    rows: np.ndarray,
    cell_of: np.ndarray,
    index: tuple[np.ndarray, ...],
    n_features: int,
    pairs: np.ndarray,
) -> int:
    """Count the (cell, feature) pairs of overlaps, and write those that fit into `pairs`."""
    first_bin, bin_edges, entries = index
    counted = np.full(n_features, -1, np.int32)  # the fragment that each feature last counted
    count = 0
    for i in range(len(rows)):
        cell, start, end = cell_of[rows[i, BARCODE] // _GROUPS], rows[i, START], rows[i, END]
        if cell < 0:
            continue
        offset = first_bin[rows[i, CHROM]]
        low, high = offset + (start >> _BIN_BITS), offset + (end >> _BIN_BITS)
        for j in range(bin_edges[low], bin_edges[high + 1]):
            feature = entries[j, 2]
            if entries[j, 0] < end and start < entries[j, 1] and counted[feature] != i:
                counted[feature] = i
                if count < pairs.shape[1]:
                    pairs[0, count], pairs[1, count] = cell, feature
                count += 1
    return count


def _index(intervals: pd.DataFrame, extents: np.ndarray) -> tuple[np.ndarray, ...]:
    """List the start, end and feature of the intervals that touch each bin of the genome."""
    chrom, start, end, feature = intervals[["chrom", "start", "end", "feature"]].to_numpy().T
    reached = start <= extents[chrom]
    chrom, start, end, feature = chrom[reached], start[reached], end[reached], feature[reached]
    end = np.minimum(end, extents[chrom])
    first_bin = np.concatenate([[0], np.cumsum((extents >> _BIN_BITS) + 1)])
    spans = (end >> _BIN_BITS) - (start >> _BIN_BITS) + 1
    interval = np.repeat(np.arange(len(start)), spans)
    low = first_bin[chrom] + (start >> _BIN_BITS)
    bins = np.arange(len(interval)) + (low - (np.cumsum(spans) - spans))[interval]
    edges = np.concatenate([[0], np.cumsum(np.bincount(bins, minlength=first_bin[-1]))])
    entries = np.column_stack([start, end, feature]).astype(np.int32)
    return first_bin, edges.astype(np.int32), entries[interval[np.argsort(bins, kind="stable")]]


class FragmentStore:
    """Fragments in a scratch file, 16 bytes each, grouped by barcode.

    Which barcodes are cells, and how long the chromosomes are, is known only once a fragment
    file is read to its end. Keeping the fragments saves decompressing it twice.
    """

    def __init__(self, scratch: BinaryIO) -> None:
        self.totals = np.zeros(0, np.int64)  # fragments of each barcode
        self.extents = np.zeros(0, np.int64)  # the last end on each chromosome
        self._file = scratch
        self._edges: list[np.ndarray] = []  # for each chunk, where its groups lie in the file

    def add(self, rows: np.ndarray, *, n_chromosomes: int, n_barcodes: int) -> None:
        """Keep a chunk of a `FragmentReader`."""
        self.totals = np.pad(self.totals, (0, n_barcodes - len(self.totals)))
        self.extents = np.pad(self.extents, (0, n_chromosomes - len(self.extents)))
        grouped, edges = _group(rows, self.totals, self.extents)
        if self.extents.sum() > MAX_GENOME:
            raise InputError(
                f"The fragments span over {MAX_GENOME:,} bases, the limit for a genome. Check "
                "that the columns are chromosome, start, end and cell barcode."
            )
        self._edges.append(self._file.tell() + edges * grouped.strides[0])
        self._file.write(grouped.data)

    def _read(self, spans: list[tuple[int, int]]) -> np.ndarray:
        data = np.empty(sum(stop - start for start, stop in spans), np.uint8)
        at = 0
        for start, stop in spans:
            self._file.seek(start)
            at += self._file.readinto(data[at : at + stop - start])  # type: ignore[attr-defined]
        return data.view(np.int32)

    def count(
        self, barcodes: np.ndarray, intervals: pd.DataFrame, n_features: int
    ) -> sparse.csr_matrix:
        """Count the fragments of each of `barcodes` (-1: none) that overlap each feature.

        `intervals` has `start`, `end`, and numbers for `chrom` and `feature`. A fragment counts
        once for a feature, however many of its intervals it overlaps.
        """
        index = _index(intervals, self.extents)
        sizes = np.zeros(len(barcodes), np.int64)
        pairs = np.empty((2, 0), np.int32)
        blocks = []
        for group in np.unique(barcodes[barcodes >= 0] % _GROUPS):
            cells = np.flatnonzero((barcodes >= 0) & (barcodes % _GROUPS == group))
            cell_of = np.full(len(self.totals) // _GROUPS + 1, -1, np.int32)
            cell_of[barcodes[cells] // _GROUPS] = np.arange(len(cells))
            rows = self._read([(at[group], at[group + 1]) for at in self._edges]).reshape(-1, 4)
            while (n := _overlaps(rows, cell_of, index, n_features, pairs)) > pairs.shape[1]:
                pairs = np.empty((2, 2 * n), np.int32)
            block = sparse.csr_matrix(
                (np.ones(n, np.float32), tuple(pairs[:, :n])), shape=(len(cells), n_features)
            )
            sizes[cells] = np.diff(block.indptr)
            # Back to disk: stacking the blocks in memory would hold the matrix twice.
            start = self._file.seek(0, 2)
            self._file.write(block.indices.astype(np.int32, copy=False).data)
            self._file.write(block.data.data)
            blocks.append((cells, (start, self._file.tell())))

        indptr = np.concatenate([[0], np.cumsum(sizes)])
        indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
        for cells, span in blocks:
            columns, values = self._read([span]).reshape(2, -1)
            for cell, stop in zip(cells, np.cumsum(sizes[cells]), strict=True):
                source, target = slice(stop - sizes[cell], stop), slice(*indptr[cell : cell + 2])
                indices[target], data[target] = columns[source], values[source].view(np.float32)
        return sparse.csr_matrix((data, indices, indptr), shape=(len(barcodes), n_features))
