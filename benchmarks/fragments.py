"""Time gene activity on simulated fragments, beside `gzip -dc` and muon.

    python benchmarks/fragments.py --millions 5 100 --muon-up-to 5

Each method runs in a process of its own, so imports and peak memory are its own. Needs the
packages muon and pysam, and 30 bytes of temporary disk space for each fragment.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results" / "fragments.csv"

CHROMOSOMES, LENGTH = 24, 128_000_000
GENES, PEAKS = 20_000, 150_000
FRAGMENTS_PER_CELL, EMPTY_PER_CELL, EMPTY_SHARE = 9_000, 50, 0.1
SHARE_IN_PEAKS = 0.6


def as_text(numbers: np.ndarray, width: int) -> np.ndarray:
    """Write numbers as rows of digits, with NUL in place of leading zeros."""
    powers = 10 ** np.arange(width - 1, -1, -1, dtype=np.int32)
    leading = numbers.astype(np.int32)[:, None] // powers
    return ((leading % 10 + ord("0")) * ((leading > 0) | (powers == 1))).astype(np.uint8)


def as_lines(fields: list[np.ndarray]) -> bytes:
    """Join columns of `as_text` into tab-separated lines."""
    tab = np.full((len(fields[0]), 1), ord("\t"), np.uint8)
    table = np.hstack([part for field in fields for part in (field, tab)])
    table[:, -1] = ord("\n")
    return table[table != 0].tobytes()


def simulate(folder: Path, n_fragments: int, index: bool) -> None:
    """Write genes, peaks, cells and sorted, block-gzipped fragments, as Cell Ranger does."""
    import pysam

    rng = np.random.default_rng(0)
    n_cells = int(n_fragments * (1 - EMPTY_SHARE)) // FRAGMENTS_PER_CELL
    n_barcodes = n_cells * (1 + EMPTY_PER_CELL)
    bases = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=(n_barcodes, 16))]
    barcodes = np.hstack([bases, np.tile(np.frombuffer(b"-1", np.uint8), (n_barcodes, 1))])
    (folder / "barcodes.tsv").write_bytes(as_lines([barcodes[:n_cells]]))
    depth = rng.lognormal(0, 0.5, n_cells)

    genes, peaks = [], []
    with pysam.BGZFile(str(folder / "fragments.tsv.gz"), "wb") as file:
        for chrom in (f"chr{number + 1}" for number in range(CHROMOSOMES)):
            n = GENES // CHROMOSOMES
            first = rng.integers(3_000_000, LENGTH - 3_000_000, n)
            length = rng.lognormal(10.2, 1.3, n).clip(500, 2_500_000).astype(int)
            minus = rng.random(n) < 0.5
            start = np.where(minus, first - length, first)
            strand = np.where(minus, "-", "+")
            place = {"chrom": chrom, "chromStart": start, "chromEnd": start + length}
            genes.append(pd.DataFrame({**place, "strand": strand}))
            distal = rng.integers(10_000, LENGTH, PEAKS // CHROMOSOMES - n)
            summits = np.unique(np.concatenate([first, distal]))
            peaks.append(pd.DataFrame({"c": chrom, "s": summits - 400, "e": summits + 400}))

            n = n_fragments // CHROMOSOMES
            height = rng.lognormal(0, 1, len(summits)) * np.where(np.isin(summits, first), 5, 1)
            start = np.repeat(summits, rng.multinomial(n * SHARE_IN_PEAKS, height / height.sum()))
            start += rng.integers(-400, 300, len(start))
            start = np.sort(np.concatenate([start, rng.integers(LENGTH, size=n - len(start))]))
            cell = rng.choice(n_cells, n, p=depth / depth.sum())
            empty = rng.random(n) < EMPTY_SHARE
            cell[empty] = rng.integers(n_cells, n_barcodes, empty.sum())
            name = np.frombuffer(chrom.encode(), np.uint8)
            for part in np.array_split(np.arange(n), 1 + n // 100_000):
                fields = [
                    np.tile(name, (len(part), 1)),
                    as_text(start[part], 9),
                    as_text(start[part] + rng.integers(40, 400, len(part)), 9),
                    barcodes[cell[part]],
                    as_text(rng.geometric(0.5, len(part)), 2),
                ]
                file.write(as_lines(fields))
    table = pd.concat(genes, ignore_index=True)
    table.assign(name=[f"G{i}" for i in table.index]).to_csv(folder / "genes.csv", index=False)
    pd.concat(peaks).to_csv(folder / "peaks.bed", sep="\t", header=False, index=False)
    if index:
        pysam.tabix_index(str(folder / "fragments.tsv.gz"), preset="bed")


OURS = "from scbridge import pp; pp.{}('fragments.tsv.gz', 'genes.csv', {})"
MUON = """
import anndata, muon, pandas as pd
genes = pd.read_csv('genes.csv', index_col='name')
genes.columns = ['Chromosome', 'Start', 'End', 'Strand']
cells = anndata.AnnData(obs=pd.DataFrame(index=open('barcodes.tsv').read().split()))
cells.uns['files'] = {'fragments': 'fragments.tsv.gz'}
muon.atac.tl.count_fragments_features(cells, genes, count_reads=False)
"""
PYTHON = [sys.executable, "-c"]
METHODS = {
    "gzip -dc": ["gzip", "-dc", "fragments.tsv.gz"],
    "scbridge genes": [*PYTHON, OURS.format("gene_activity", "")],
    "scbridge genes and tiles": [*PYTHON, OURS.format("count_fragments", "")],
    "scbridge genes and peaks": [
        *PYTHON,
        OURS.format("count_fragments", "peaks='peaks.bed', barcodes='barcodes.tsv'"),
    ],
    "muon genes": [*PYTHON, MUON],
}


def measure(command: list[str], folder: Path) -> dict[str, float]:
    """Run a command, and give its times and its peak resident memory."""
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return {
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "wall_seconds": round(time.perf_counter() - began, 1),
        "peak_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def main() -> None:
    """Run every method at every size, and write the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[5, 100])
    parser.add_argument("--muon-up-to", type=int, default=5, help="in millions of fragments")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    rows = []
    for millions in options.millions:
        with TemporaryDirectory() as scratch:
            folder, with_muon = Path(scratch), millions <= options.muon_up_to
            # Apart, since a child's peak memory starts from that of its parent.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(simulate, folder, millions * 10**6, with_muon).result()
            if not rows:
                measure(METHODS["scbridge genes"], folder)  # numba compiles once, then caches
            for method, command in METHODS.items():
                if with_muon or method != "muon genes":
                    row = {"million_fragments": millions, "method": method}
                    rows.append(row | measure(command, folder))
                    print(rows[-1], flush=True)
    pd.DataFrame(rows).to_csv(options.out, index=False)


if __name__ == "__main__":
    main()
