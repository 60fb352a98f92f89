"""Gene, peak and tile matrices from one pass over a fragment file."""

import logging
from collections.abc import Collection, Iterable
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
from anndata import AnnData
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from scipy import sparse

from scbridge._checks import InputError
from scbridge._formats.annotation import Annotation
from scbridge._formats.fragments import CHROM, END, START, FragmentReader
from scbridge._formats.peaks import read_peaks
from scbridge._formats.text import FilePath
from scbridge.pp._fragment_cells import (
    Barcodes,
    cells_by_depth,
    check_not_background,
    find_cells,
    listed_cells,
)
from scbridge.pp._fragment_store import FragmentStore
from scbridge.pp._gene_windows import BIOTYPES, MAX_LENGTH, UPSTREAM, activity, gene_windows
from scbridge.pp._intervals import (
    check_chromosomes,
    chromosome_key,
    interval_names,
    parse_intervals,
)
from scbridge.pp._peak_checks import check_genome_build

logger = logging.getLogger(__name__)

MIN_FRAGMENTS = 1_000
MAX_TILES = 50_000_000
_EARLY = 3_000_000  # fragments after which the barcodes are checked, rather than at the end
_MAX_SAMPLE = 3_000_000  # fragments
_SAMPLE_SPACING = 500  # bases a fragment; deeper coverage leaves no chance hits to compare with


def _load(
    reader: FragmentReader, store: FragmentStore, cells: pd.Series | None, progress: Progress
) -> pd.DataFrame:
    """Read all fragments into `store`, and give a random sample from the whole file."""
    task = progress.add_task(escape(f"Reading {reader.path}"), total=reader.path.stat().st_size)
    # An index proves that the file is sorted by position, so that most cells show up early.
    early = cells is not None and len(cells) > 100 and Path(f"{reader.path}.tbi").exists()
    rng, share, sample = np.random.default_rng(0), 1.0, []
    for rows in reader:
        store.add(rows, n_chromosomes=len(reader.chromosomes), n_barcodes=len(reader.barcodes))
        progress.update(task, completed=reader.bytes_read)
        sample.append(rows[rng.random(len(rows), np.float32) < share])
        if sum(map(len, sample)) > _MAX_SAMPLE:
            share, sample = share / 2, [part[rng.random(len(part)) < 0.5] for part in sample]
        if early and store.totals.sum() >= _EARLY:
            find_cells(cells, reader)
            early = False
    progress.update(task, description="Counting", total=None)
    rows = np.concatenate(sample)
    wanted = max(1000, store.extents.sum() // _SAMPLE_SPACING)
    rows = rows[rng.random(len(rows)) * len(rows) < wanted]
    chrom = pd.Categorical.from_codes(rows[:, CHROM], reader.chromosomes)
    return pd.DataFrame({"chrom": chrom, "start": rows[:, START], "end": rows[:, END]})


def _numbered(intervals: pd.DataFrame, reader: FragmentReader, what: str) -> pd.DataFrame:
    """Replace each chromosome with the reader's number for it, leaving out those it lacks."""
    numbers = pd.DataFrame({"key": map(chromosome_key, reader.chromosomes)})
    keyed = intervals.assign(key=intervals["chrom"].map(chromosome_key)).drop(columns="chrom")
    if (absent := ~keyed["key"].isin(numbers["key"])).mean() > 0.5:
        logger.warning(
            "%s has no fragments on the chromosomes of %d of the %d %s, which count zero.",
            *(reader.path, absent.sum(), len(absent), what),
        )
    return keyed.merge(numbers.reset_index(names="chrom"), on="key")


def _count_tiles(
    store: FragmentStore, reader: FragmentReader, cells: np.ndarray, size: int
) -> tuple[sparse.csr_matrix, pd.Index]:
    """Count on the tiles that hold a fragment of a cell, ordered by chromosome name."""
    order = np.argsort(reader.chromosomes)
    lengths = store.extents[order] // size + 1
    if lengths.sum() > MAX_TILES:
        raise InputError(f"There would be over {MAX_TILES:,} tiles. Raise `tile_size`.")
    start = np.concatenate([np.arange(length) for length in lengths]) * size
    tiles = pd.DataFrame({"chrom": np.repeat(order, lengths), "start": start, "end": start + size})
    counts = store.count(cells, tiles.assign(feature=tiles.index), len(tiles))
    used = np.zeros(len(tiles), bool)
    parts = np.array_split(counts.indices, 1 + counts.nnz // 2**20)  # views, to save memory
    for part in parts:
        used[part] = True
    column = np.cumsum(used, dtype=np.int32) - 1
    for part in parts:
        part[:] = column[part]
    tiles = tiles[used].assign(chrom=lambda t: np.array(reader.chromosomes, object)[t["chrom"]])
    counts = sparse.csr_matrix(
        (counts.data, counts.indices, counts.indptr), (len(cells), len(tiles))
    )
    return counts, interval_names(tiles)


def count_fragments(
    fragments: FilePath,
    annotation: Annotation | None = None,
    *,
    peaks: FilePath | Iterable[str] | None = None,
    tile_size: int | None = 5_000,
    barcodes: Barcodes | None = None,
    min_fragments: int = MIN_FRAGMENTS,
    upstream: int = UPSTREAM,
    max_length: int | None = MAX_LENGTH,
    biotypes: Collection[str] | None = BIOTYPES,
    check_build: bool = True,
    progress: bool = True,
) -> dict[str, AnnData]:
    """Count gene activity and peaks, or tiles, in one pass over a fragment file.

    A fragment counts once for each gene, peak or tile that it overlaps, whatever its number of
    reads. Fragments wait in the system's temporary folder, so memory holds only the result.

    Parameters
    ----------
    fragments
        Tab-separated chromosome, start, end and barcode; plain or compressed, in any order.
    annotation
        Gene coordinates, as for :func:`scbridge.io.read_annotation`.
    peaks
        A BED or narrowPeak file, or names such as `chr1:100-200`.
    tile_size
        Without `peaks`, count on tiles of this many bases, or with `None` on genes alone.
    barcodes
        The cells: their barcodes, a file of them, or a mapping from each cell's name to its
        barcode in the file. A prefix or suffix that all barcodes of one side share is ignored.
    min_fragments
        Without `barcodes`, the cells are the barcodes that have this many fragments.
    upstream, max_length, biotypes, check_build
        As in :func:`gene_activity`.
    progress
        Show a progress bar on a terminal.

    Returns
    -------
    Modalities for a `MuData`, with the same cells and `obs["n_fragments"]`: `"atac"`, the gene
    activity, if there is an annotation, and `"peaks"`, the counts on peaks or non-empty tiles.
    """
    if tile_size is not None and tile_size < 1:
        raise InputError(f"`tile_size` must be at least 1, not {tile_size}.")
    if annotation is None and peaks is None and tile_size is None:
        raise InputError(
            "There is nothing to count on. Give `annotation`, `peaks` or `tile_size`."
        )
    reader = FragmentReader(fragments)
    genes = None
    if annotation is not None:
        genes = gene_windows(
            annotation, upstream=upstream, max_length=max_length, biotypes=biotypes
        )
    if peaks is not None:
        names = read_peaks(peaks).unique() if isinstance(peaks, str | PathLike) else list(peaks)
        intervals = parse_intervals(names).reset_index(names="feature")
    listed = None if barcodes is None else listed_cells(barcodes)

    bar = Progress(console=Console(stderr=True), transient=True, disable=not progress)
    with TemporaryFile() as scratch, bar:
        store = FragmentStore(scratch)
        sample, name = _load(reader, store, listed, bar), str(reader.path)
        if peaks is not None:
            check_chromosomes(sample["chrom"], intervals["chrom"], of=name, to="the peaks")
        if genes is not None:
            check_chromosomes(sample["chrom"], genes.starts["chrom"], of=name, to="the annotation")
            if check_build:
                check_genome_build(sample, genes.starts, what=name)
        del sample
        if listed is None:
            cells = cells_by_depth(store.totals, reader, min_fragments)
            obs = pd.DataFrame(index=[reader.barcodes[cell] for cell in cells])
        else:
            cells, obs = find_cells(listed, reader), pd.DataFrame(index=listed.index)
            if absent := (cells < 0).sum():
                logger.warning("%d of %d cells are not in %s.", absent, len(cells), reader.path)
        obs["n_fragments"] = np.where(cells >= 0, store.totals[cells], 0)
        check_not_background(obs["n_fragments"].to_numpy(), store.totals, reader)

        result = {}
        if genes is not None:
            windows = genes.windows.rename(columns={"gene": "feature"})
            counts = store.count(cells, _numbered(windows, reader, "genes"), len(genes.var))
            result["atac"] = activity(counts, obs, genes.var, source="fragments")
        if peaks is not None:
            counts = store.count(cells, _numbered(intervals, reader, "peaks"), len(names))
            result["peaks"] = AnnData(counts, obs=obs, var=pd.DataFrame(index=names))
        elif tile_size is not None:
            counts, names = _count_tiles(store, reader, cells, tile_size)
            result["peaks"] = AnnData(counts, obs=obs, var=pd.DataFrame(index=names))
    for name, adata in result.items():
        if not adata.X.nnz:
            raise InputError(
                f"No fragment of the cells in {reader.path} overlaps any of the "
                f"{'genes' if name == 'atac' else 'peaks'}. Check that they are of one genome."
            )
    return result
