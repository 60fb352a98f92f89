"""Check the tests of composition and of peaks, and the links, on real cells."""

import run  # noqa: F401  # isort: skip (first, since it sets the number of threads)

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import models
import numpy as np
import pandas as pd
import variations as vary
from data import Task, data_folder
from mudata import MuData
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats
from scipy import sparse
from tables import number, write_table
from tasks import SNARE, TEASEQ, task_named

from scbridge import SCBRIDGE, io, tl

N_SPLITS, CUT = 40, 0.05
Rows = Iterator[tuple[str, str]]


def dealt(mdata: MuData, second: np.ndarray, seed: int, kept: Any = True) -> MuData:
    """Deal each condition's `kept` cells at random into four samples."""
    samples = np.random.default_rng(seed).integers(4, size=len(second)) + 4 * second
    mdata["query"].obs["sample"] = np.where(kept, samples.astype(str), None)
    mdata["query"].obs["condition"] = np.where(second, "b", "a")
    return mdata


def _halves(task: Task, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, 1]).random(len(task.truth)) < 0.5


def _found(mdata: MuData) -> pd.Series:
    table = tl.compare_proportions(mdata, "sample", "condition").set_index("cell_type")
    return table["log2_ratio"][table["q_value"] < CUT]


def composition(task: Task, mdata: MuData) -> Rows:
    """Plant losses, and count the false findings at equal and at unequal depth."""
    shares = pd.Series(task.truth).value_counts(normalize=True)
    main, second, hits = shares.index[shares >= 0.05], _halves(task, 0), 0
    for name in main:
        lost = (
            second & (task.truth == name) & (np.random.default_rng(0).random(len(second)) < 0.75)
        )
        hits += _found(dealt(mdata, second, 0, ~lost)).get(name, 0) < 0
    yield "Main types whose fourfold loss is found", f"{hits} of {len(main)}"
    wrong = sum(len(_found(dealt(mdata, _halves(task, s), s))) > 0 for s in range(N_SPLITS))
    yield "Random splits with a finding, at equal depth", f"{wrong} of {N_SPLITS}"
    wrong = 0
    for half in range(4):  # each is thinned and labelled anew, and then dealt out ten times
        second = _halves(task, half)
        thinned = vary.thinned(task, np.where(second, 1 / 3, 1))
        shallow = models.train(SCBRIDGE, thinned, half).adata
        wrong += sum(len(_found(dealt(shallow, second, s))) > 0 for s in range(N_SPLITS // 4))
    yield "The same, with one side at a third of the depth", f"{wrong} of {N_SPLITS}"


def _deseq(mdata: MuData, name: str) -> pd.DataFrame:
    obs = mdata["query"].obs
    members = pd.get_dummies(obs["sample"].where(obs["scbridge_label"] == name), dtype="f4")
    counts = pd.DataFrame(
        members.to_numpy().T @ mdata["peaks"].X, columns=mdata["peaks"].var_names
    )
    design = pd.DataFrame({"condition": [*"aaaabbbb"]}).rename(index=str)
    counts = counts.loc[:, counts.sum() >= 15].astype(int).rename(index=str)
    fitted = DeseqDataSet(counts=counts, metadata=design, quiet=True, n_cpus=1)
    fitted.deseq2()
    tested = DeseqStats(fitted, contrast=["condition", "b", "a"], quiet=True, n_cpus=1)
    tested.summary()
    return tested.results_df


def peaks(task: Task, mdata: MuData) -> Rows:
    """Shuffle the conditions, and then halve a twentieth of the peaks in one of them."""
    tables = (
        tl.differential_peaks(dealt(mdata, _halves(task, s), s), "sample", "condition")
        for s in range(10)
    )
    wrong = pd.concat(table.groupby("cell_type")["q_value"].min() < CUT for table in tables)
    yield "Types with any differential peak, conditions shuffled", f"{wrong.sum()} of {len(wrong)}"
    rng, second = np.random.default_rng(0), _halves(task, 0)
    counts, planted = sparse.coo_matrix(task.peaks.X), rng.random(task.peaks.n_vars) < 0.05
    kept = np.where(second[counts.row] & planted[counts.col], 0.5, 1)
    counts.data = rng.binomial(counts.data.astype(int), kept).astype("f4")
    mdata["peaks"].X = counts.tocsr()
    table = tl.differential_peaks(dealt(mdata, second, 0), "sample", "condition")
    name = mdata["query"].obs["scbridge_label"].mode()[0]
    ours, theirs = table[table["cell_type"] == name].set_index("peak"), _deseq(mdata, name)
    true = set(task.peaks.var_names[planted])
    found = {
        "ours": ours.index[ours["q_value"] < CUT],
        "PyDESeq2's": theirs.index[theirs["padj"] < CUT],
    }
    for who, names in found.items():
        yield (
            f"Halved peaks that are found, and false findings: {who}",
            f"{len(true & {*names})}, {len({*names} - true)}",
        )
    yield "Peaks that both find", str(len(found["ours"].intersection(found["PyDESeq2's"])))
    yield (
        "Correlation of the two log ratios",
        number(ours["log2_ratio"].corr(theirs["log2FoldChange"]), 3),
    )


def _shared_links(task: Task, seed: int) -> float:
    asked = _halves(task, seed)
    half = vary.query_cells(vary.reference_cells(task, ~asked), asked)
    rna = task.reference[asked].copy()
    rna.obs = half.query.obs[[]]
    paired = replace(half, others={"rna": rna}, setup={"paired": {"query": "rna"}})
    annotation = io.read_annotation(data_folder() / "formats/genes/mm10.tsv.gz")
    annotation["name"] = annotation["name"].str.upper()
    tables = [models.train(SCBRIDGE, t, seed).link_peaks(annotation) for t in (half, paired)]
    hidden, true = (set(table["peak"][:500] + table["gene"][:500]) for table in tables)
    return len(hidden & true) / 500


def links() -> Rows:
    """Link half of snare's nuclei with their pairing hidden, and then with their own RNA."""
    shares = ", ".join(f"{_shared_links(task_named(SNARE), seed):.0%}" for seed in range(3))
    yield "Top 500 links that the true pairs also give, in three random halves", shares


def main() -> None:
    """Write the table."""
    task = task_named(TEASEQ)
    mdata, rows = models.train(SCBRIDGE, task, 0).adata, []
    for check in (composition(task, mdata), peaks(task, mdata), links()):
        for row in check:
            print(*row, flush=True)
            rows.append(row)
    write_table("findings", pd.DataFrame(rows, columns=["Check", "Result"]).set_index("Check"))


if __name__ == "__main__":
    main()
