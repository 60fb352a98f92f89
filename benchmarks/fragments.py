"""Time gene activity on simulated fragments, beside `gzip -dc` and muon.

    python benchmarks/fragments.py --millions 5 100 --muon-up-to 5

Each method runs in a process of its own, so imports and peak memory are its own; the memory of
gzip is that of this script, which it starts from. Needs the packages deflate, muon and pysam, and
40 bytes of temporary disk space for each fragment.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import deflate
import numba
import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results" / "fragments.csv"

CHROMOSOMES, LENGTH = 24, 128_000_000
GENES, PEAKS = 20_000, 150_000
FRAGMENTS_PER_CELL, EMPTY_PER_CELL, EMPTY_SHARE = 9_000, 50, 0.1
SHARE_IN_PEAKS = 0.6
BLOCK = 65_280
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


@numba.njit
def put_number(text: np.ndarray, at: int, number: int, after: int) -> int:
    """Write a number and the byte `after` it into `text`, and give the next offset."""
    end, rest = at + 1, number // 10
    while rest:
        end, rest = end + 1, rest // 10
    for i in range(end - 1, at - 1, -1):
        text[i], number = ord("0") + number % 10, number // 10
    text[end] = after
    return end + 1


@numba.njit
def as_lines(chrom: np.ndarray, columns: np.ndarray, barcodes: np.ndarray) -> np.ndarray:
    """Write the start, end, barcode number and reads of each fragment as a line."""
    text, at = np.empty(64 * columns.shape[1], np.uint8), 0
    for start, end, cell, reads in columns.T:
        for byte in chrom:
            text[at], at = byte, at + 1
        at = put_number(text, put_number(text, at, start, ord("\t")), end, ord("\t"))
        for byte in barcodes[cell]:
            text[at], at = byte, at + 1
        at = put_number(text, at, reads, ord("\n"))
    return text[:at]


def bgzf_block(data: bytes) -> bytes:
    """Compress as bgzip does: libdeflate at level 6, with the block's size in its header."""
    member = deflate.gzip_compress(data, 6)[10:]
    head = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
    return head + (len(member) + 17).to_bytes(2, "little") + member


def simulate(folder: Path, n_fragments: int) -> None:
    """Write genes, peaks, cells and sorted, block-gzipped fragments, as Cell Ranger does."""
    rng = np.random.default_rng(0)
    n_cells = int(n_fragments * (1 - EMPTY_SHARE)) // FRAGMENTS_PER_CELL
    n_barcodes = n_cells * (1 + EMPTY_PER_CELL)
    bases = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=(n_barcodes, 16))]
    barcodes = np.hstack([bases, np.tile(np.frombuffer(b"-1\t", np.uint8), (n_barcodes, 1))])
    (folder / "barcodes.tsv").write_bytes(barcodes[:n_cells].tobytes().replace(b"\t", b"\n"))
    depth = rng.lognormal(0, 0.5, n_cells)

    genes, peaks = [], []
    with (folder / "fragments.tsv.gz").open("wb") as file:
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
            columns = np.array(
                [start, start + rng.integers(40, 400, n), cell, rng.geometric(0.5, n)]
            )
            text = as_lines(np.frombuffer(f"{chrom}\t".encode(), np.uint8), columns, barcodes)
            for at in range(0, len(text), BLOCK):
                file.write(bgzf_block(text[at : at + BLOCK].tobytes()))
        file.write(BGZF_END)
    table = pd.concat(genes, ignore_index=True)
    table.assign(name=[f"G{i}" for i in table.index]).to_csv(folder / "genes.csv", index=False)
    pd.concat(peaks).to_csv(folder / "peaks.bed", sep="\t", header=False, index=False)


OURS = "from scbridge import pp; pp.{}('fragments.tsv.gz', 'genes.csv', {})"
MUON = """
import anndata, muon, pandas as pd
genes = pd.read_csv('genes.csv', index_col='name')
genes.columns = ['Chromosome', 'Start', 'End', 'Strand']
cells = anndata.AnnData(obs=pd.DataFrame(index=open('barcodes.tsv').read().split()))
cells.uns['files'] = {'fragments': 'fragments.tsv.gz'}
muon.atac.tl.count_fragments_features(cells, genes, stranded=True, count_reads=False)
"""
INDEX = "import pysam; pysam.tabix_index('fragments.tsv.gz', preset='bed', force=True)"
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
    parser.add_argument("--data", type=Path, help="keep the simulated files here, and reuse them")
    options = parser.parse_args()
    rows = []
    for millions in options.millions:
        with TemporaryDirectory() as scratch:
            folder = (options.data or Path(scratch)) / str(millions)
            if not (folder / "peaks.bed").exists():
                folder.mkdir(parents=True, exist_ok=True)
                # Apart, since a child's peak memory starts from that of its parent.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(simulate, folder, millions * 10**6).result()
            if with_muon := millions <= options.muon_up_to:
                measure([*PYTHON, INDEX], folder)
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
