import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from scbridge import InputError
from scbridge.pp import gene_activity
from scbridge.pp._peak_checks import check_genome_build, check_not_outer_join


def intervals(start, width):
    start = np.asarray(start)
    return pd.DataFrame({"chrom": start // 10**7, "start": start, "end": start + width})


STARTS = np.random.default_rng(0).integers(10**5, 10**8, 2000)
DISTAL = np.random.default_rng(1).integers(10**8, size=10_000)
PEAKS = np.concatenate([STARTS[::2] - 250, DISTAL])


def refused(opened, starts):
    try:
        check_genome_build(opened, intervals(starts, 1), what="the peaks")
    except InputError as error:
        return "another genome build than the peaks" in str(error)
    return False


def test_another_build_is_refused_even_if_some_chromosomes_agree():
    assert refused(intervals(PEAKS, 500), STARTS + 61_000)
    assert refused(intervals(np.unique(PEAKS[:2500] // 5000 * 5000), 5000), STARTS + 61_000)
    assert refused(intervals(PEAKS, 500), STARTS + 61_000 * (STARTS > 3 * 10**7))


@pytest.mark.parametrize(
    "opened",
    [
        intervals(PEAKS, 500),
        intervals(PEAKS[::4], 500),
        intervals(DISTAL[:100], 500),
        intervals([at for at in DISTAL if abs(STARTS - at).min() > 2000], 500),
        intervals(np.arange(0, 10**8, 500), 500),
        intervals(np.unique(PEAKS[:2500] // 5000 * 5000), 5000),
    ],
    ids=["all", "subset", "few", "distal", "every tile", "some bins"],
)
def test_the_right_build_passes(opened):
    assert not refused(opened, STARTS)


def tiles(width, opened, removed=()):
    starts = np.setdiff1d(np.arange(0, 10**8 // 2, width), np.array(removed) // width * width)
    rates = np.where(np.isin(starts, opened // width * width), 0.5, 0.02)
    seen = sparse.csr_matrix(np.random.default_rng(0).random((40, len(starts))) < rates)
    names = [f"chr1:{start}-{start + width}" for start in starts]
    return AnnData(seen.astype("f4"), var=pd.DataFrame(index=names))


def genes(at):
    table = intervals(at[at < 10**8 // 2], 3000).assign(chrom="chr1", strand="+")
    return table.assign(name=[f"Gene{i}" for i in table.index])


@pytest.mark.parametrize(
    ("width", "removed"), [(500, ()), (5000, ()), (5000, STARTS[::2])], ids=["500", "5000", "cut"]
)
def test_tiles_are_judged_by_those_that_are_open_or_were_removed(width, removed):
    cells = tiles(width, PEAKS[: 2000 if width > 500 else 6000], removed)
    assert gene_activity(cells, genes(STARTS)).n_vars > (700 if len(removed) else 900)
    with pytest.raises(InputError, match=r"another genome build.*check_build=False"):
        gene_activity(cells, genes(STARTS + 61_000))


def test_tiles_of_which_none_is_open_cannot_be_judged():
    assert gene_activity(tiles(5000, PEAKS[:0]), genes(STARTS)).n_vars > 900


def counts(seed, peaks=300):
    return sparse.random(100, peaks, density=0.1, format="csr", random_state=seed)


def names(shift):
    return [f"chr1:{i * 2000 + shift}-{i * 2000 + shift + 500}" for i in range(300)]


@pytest.mark.parametrize(("shift", "common"), [(1000, 0), (40, 0), (40, 5)])
def test_outer_join_is_refused(shift, common):
    own = sparse.block_diag([counts(0), counts(1)])
    joined = sparse.hstack([own, np.ones((200, common))], format="csr")
    peaks = names(0) + names(shift) + [f"chr2:{i}000-{i}500" for i in range(common)]
    with pytest.raises(InputError, match=r"peaks of 'atac' look like an outer join.*read_study"):
        check_not_outer_join(joined, peaks, "'atac'")


@pytest.mark.parametrize("shift", [40, 1000])
def test_common_peaks_pass_with_overlaps_and_empty_cells(shift):
    matrix = sparse.vstack([counts(0, 600), sparse.csr_matrix((30, 600))], format="csr")
    assert check_not_outer_join(matrix, names(0) + names(shift), "'atac'") is None
