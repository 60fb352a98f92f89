import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scbridge import InputError
from scbridge.pp._intervals import are_intervals, merge_intervals, overlap_matrix, parse_intervals

CONTIGS = ["chr1", "1", "chrUn_GL000195v1", "chr1_1_random", "HLA-A*01:01", "scaffold_12", "A-2"]


@given(
    st.sampled_from(CONTIGS),
    st.integers(0, 10**9),
    st.integers(1, 10**6),
    st.sampled_from([":-", "--", "__"]),
)
def test_names_are_parsed(chrom, start, width, marks):
    name = f"{chrom}{marks[0]}{start}{marks[1]}{start + width}"
    assert parse_intervals([name]).iloc[0].tolist() == [chrom, start, start + width]


def test_genes_are_not_intervals():
    peaks = [f"chr1:{i}-{i + 5}" for i in range(100)]
    assert are_intervals([*peaks, "CD4"])
    assert not any(map(are_intervals, [[], ["NKX2-1", "RP11-34P13-7"], peaks + ["CD4"] * 20]))
    with pytest.raises(InputError, match=r"not genomic intervals.*'CD4', 'chr1:9-3'"):
        parse_intervals([*peaks, "CD4", "chr1:9-3"])


SPELLINGS = {"chr1": 1, "Chr1": 1, "1": 1, "chrM": 2, "MT": 2, "chr11": 3}
INTERVALS = st.lists(
    st.tuples(st.sampled_from(list(SPELLINGS)), st.integers(0, 12), st.integers(1, 6)), max_size=8
).map(lambda rows: [(chrom, start, start + width) for chrom, start, width in rows])


@given(INTERVALS, INTERVALS)
def test_overlaps_equal_brute_force(a, b):
    tables = (pd.DataFrame(rows, columns=["chrom", "start", "end"]) for rows in (a, b))
    expected = [
        [SPELLINGS[x[0]] == SPELLINGS[y[0]] and x[1] < y[2] and y[1] < x[2] for y in b] for x in a
    ]
    assert overlap_matrix(*tables).toarray().tolist() == expected


def test_only_overlapping_intervals_merge():
    merged = merge_intervals(parse_intervals(["chr1:0-10", "1:5-20", "chr1:20-30"]))
    assert merged.to_numpy().tolist() == [["chr1", 0, 20], ["chr1", 20, 30]]
