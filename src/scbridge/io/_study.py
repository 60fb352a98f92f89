"""Several Cell Ranger folders as one data set."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from scbridge import pp
from scbridge._checks import InputError, show
from scbridge._formats.annotation import Annotation, read_annotation
from scbridge._formats.bundle import bundle, shared_names
from scbridge._formats.read import read
from scbridge._formats.samples import name_samples, stack
from scbridge._formats.tenx import MODALITIES, find_fragments, multi_samples
from scbridge._formats.text import FilePath, existing
from scbridge.io._jobs import Jobs
from scbridge.pp._intervals import (
    are_intervals,
    interval_names,
    merge_intervals,
    overlap_matrix,
    parse_intervals,
)

logger = logging.getLogger(__name__)

Folders = Iterable[FilePath] | Mapping[str, FilePath]


def _name_samples(folders: Folders) -> dict[str, Path]:
    if isinstance(folders, Mapping):
        named = [(str(name), existing(folder)) for name, folder in folders.items()]
    else:
        given = [folders] if isinstance(folders, str | PathLike) else folders
        paths = [existing(folder) for folder in given]
        named = list(zip(name_samples(paths), paths, strict=True))
    runs, named = named, []
    for run, folder in runs:
        inner = multi_samples(folder)
        prefix = f"{run}-" * (len(runs) > 1)
        if len(inner) == 1 and (prefix or isinstance(folders, Mapping)):
            named += [(run, path) for path in inner.values()]
        else:
            named += [(prefix + name, path) for name, path in inner.items()] or [(run, folder)]
    samples = dict(named)
    if not named or len({path.resolve() for path in samples.values()}) < len(named):
        raise InputError(
            "A study needs folders that are distinct and have distinct names, not "
            f"{show(path for _, path in named)}. Rename them, or map sample names to folders."
        )
    return samples


def _modalities(folder: Path) -> dict[str, AnnData]:
    data = read(folder)
    parts = data.mod if isinstance(data, MuData) else {"rna": data}
    if isinstance(data, AnnData) and "feature_types" in data.var:
        parts = {MODALITIES.get(data.var["feature_types"].iloc[0], "rna"): data}
    return {"peaks" if are_intervals(p.var_names) else name: p for name, p in parts.items()}


class _Sample(NamedTuple):
    """What is kept of a folder's matrix: of its peaks, only the intervals and the barcodes."""

    modalities: list[str]
    matrices: dict[str, AnnData]
    peaks: pd.DataFrame | None
    barcodes: pd.Index | None


def _survey(folder: Path, wanted: Sequence[str] | None) -> _Sample:
    parts = _modalities(folder)
    kept = {name: part for name, part in parts.items() if not wanted or name in wanted}
    peaks = barcodes = None
    if (matrix := kept.pop("peaks", None)) is not None:
        peaks = parse_intervals(matrix.var_names).astype({"chrom": "category"})
        barcodes = matrix.obs_names
    for name in parts.keys() - kept:
        parts[name].X = None  # a MuData refers to itself, so it is freed only much later
    return _Sample(list(parts), kept, peaks, barcodes)


def _share_features(parts: dict[str, AnnData], known: dict[str, pd.DataFrame]) -> None:
    """Let all samples use one table of features, which for peaks takes tens of megabytes."""
    for name, part in parts.items():
        if known.setdefault(name, part.var).equals(part.var):
            part.var = known[name]


def _shared_peaks(samples: dict[str, _Sample], merged: pd.DataFrame) -> pd.DataFrame:
    """Give the intervals that every sample has; elsewhere zero would mean not counted."""
    shared = np.ones(len(merged), bool)
    for sample in samples.values():
        shared &= overlap_matrix(sample.peaks, merged).getnnz(axis=0) > 0
    if not shared.any():
        raise InputError(
            f"The samples {show(samples)} have no peak in common. Check that they are of one "
            "genome, and put each sample's fragments.tsv.gz in its folder."
        )
    logger.info("Kept the %d of %d peaks that every sample has.", shared.sum(), len(shared))
    return merged[shared]


def _sum_peaks(folder: Path, intervals: pd.DataFrame) -> dict[str, AnnData]:
    parts = _modalities(folder)
    peaks, var = parts["peaks"], pd.DataFrame(index=interval_names(intervals))
    sums = sparse.csr_matrix(peaks.X) @ overlap_matrix(parse_intervals(peaks.var_names), intervals)
    for part in parts.values():
        part.X = None  # as in `_survey`
    return {"peaks": AnnData(sums, obs=peaks.obs, var=var)}


def _count(
    file: Path, genes: pd.DataFrame | None, peaks: pd.Index, barcodes: pd.Index, progress: bool
) -> dict[str, AnnData]:
    return pp.count_fragments(file, genes, peaks=peaks, barcodes=barcodes, progress=progress)


def _gather(
    results: Iterable[tuple[str, dict[str, AnnData]]], order: Iterable[str]
) -> dict[str, AnnData]:
    """Stack the samples in the order that they were given, whichever finished first."""
    counted: dict[str, dict[str, AnnData]] = {}
    features: dict[str, pd.DataFrame] = {}
    for sample, parts in results:
        _share_features(parts, features)
        counted[sample] = parts
    return {name: stack({s: counted[s].pop(name) for s in order}) for name in features}


def _count_atac(
    samples: dict[str, _Sample], folders: dict[str, Path], genes: pd.DataFrame | None, jobs: Jobs
) -> dict[str, AnnData]:
    merged = None
    for sample in samples.values():  # one by one, as hundreds have 10^8 peaks between them
        merged = merge_intervals(pd.concat([merged, sample.peaks]))
    files = {s: file for s, folder in folders.items() if (file := find_fragments(folder))}
    if len(files) == len(folders):
        names, own_bar = interval_names(merged), jobs.progress and len(files) == 1
        counts = {s: (f, genes, names, samples[s].barcodes, own_bar) for s, f in files.items()}
        return _gather(jobs.run("Counting fragments", _count, counts), folders)
    if files:
        lacking = show(sample for sample in folders if sample not in files)
        logger.warning("%s lack fragments, so all samples use their peak matrix.", lacking)
    shared = _shared_peaks(samples, merged)
    sums = {sample: (folder, shared) for sample, folder in folders.items()}
    study = _gather(jobs.run("Summing peaks", _sum_peaks, sums), folders)
    return study if genes is None else {"atac": pp.gene_activity(study["peaks"], genes), **study}


def _read_samples(
    folders: dict[str, Path], wanted: Sequence[str] | None, jobs: Jobs
) -> dict[str, _Sample]:
    samples: dict[str, _Sample] = {}
    features: dict[str, pd.DataFrame] = {}
    arguments = {name: (folder, wanted) for name, folder in folders.items()}
    for name, sample in jobs.run("Reading matrices", _survey, arguments):
        _share_features(sample.matrices, features)
        samples[name] = sample
    return {name: samples[name] for name in folders}


def _choose(samples: dict[str, _Sample], wanted: Sequence[str] | None) -> Sequence[str]:
    """Give the modalities to read, which every sample must have."""
    lists = [sample.modalities for sample in samples.values()]
    shared = [name for name in lists[0] if all(name in names for names in lists)]
    held = show(f"{name}: {' and '.join(s.modalities)}" for name, s in samples.items())
    if not shared:
        raise InputError(f"The samples are of different assays ({held}). Read them apart.")
    if lacking := [name for name in wanted or () if name not in shared]:
        raise InputError(
            f"Not every folder has {show(lacking)} ({held}). Leave out the folders that do not, "
            f"or choose from {show(shared)}."
        )
    return list(dict.fromkeys(wanted or shared))


def read_study(
    folders: Folders,
    annotation: Annotation | None = None,
    *,
    modalities: str | Sequence[str] | None = None,
    paired: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> MuData:
    """Read several Cell Ranger folders as one data set.

    Each sample has its own peaks. Overlapping peaks are merged, and the cells that Cell Ranger
    called are counted on them from the fragments. Unless every folder has fragments, the peak
    matrices are summed instead, on the merged peaks that every sample has.

    Parameters
    ----------
    folders
        Output folders of Cell Ranger, ATAC or ARC, or a mapping from sample name to folder.
        The samples within a run of `cellranger multi` or `aggr` are kept apart.
    annotation
        Gene coordinates, as for :func:`read_annotation`, to get gene activity as well.
    modalities
        Which of `"peaks"`, `"rna"` and `"protein"` to give; by default all that every folder has.
        Without `"peaks"`, no fragments are read.
    paired
        Also give `"rna"` for the ARC folders among ATAC-only ones. Its cells have the names that
        they have in the peaks, as `paired` of ``setup_mudata`` needs.
    n_jobs
        How many samples to work on at once, or -1 for one on each core. By default it is up to
        four, on threads, unless `joblib.parallel_config` sets a number. With its Dask backend,
        each thread of the cluster takes a sample. The result is the same in every case.
    progress
        Show a progress bar on a terminal.

    Returns
    -------
    Those modalities, and with peaks and an annotation `"atac"`, the gene activity. Each has
    `obs["sample"]` and `obs["barcode"]`. With several samples, a cell is named `sample_barcode`.
    """
    jobs = Jobs(n_jobs, progress)
    # A worker may have another working directory.
    paths = {name: folder.absolute() for name, folder in _name_samples(folders).items()}
    genes = None if annotation is None else read_annotation(annotation)
    wanted = [modalities] if isinstance(modalities, str) else modalities
    study: dict[str, AnnData] = {}
    with shared_names():
        samples = _read_samples(paths, [*wanted, "rna"] if wanted and paired else wanted, jobs)
        for name in _choose(samples, wanted):
            if name == "peaks":
                study |= _count_atac(samples, paths, genes, jobs)
            else:
                study[name] = stack({s: kept.matrices.pop(name) for s, kept in samples.items()})
        rna = {s: kept.matrices["rna"] for s, kept in samples.items() if "rna" in kept.matrices}
        if paired and rna:
            study["rna"] = stack(rna, among_others=len(samples) > 1)
    return bundle(study)
