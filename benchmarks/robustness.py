"""Run the default recipe on harder tasks, and with each of its parts removed.

Scores go to results/robustness.csv and results/ablation.csv, and the docs' tables are drawn again.
"""

import argparse
import fnmatch
from collections.abc import Callable, Iterator
from dataclasses import astuple, replace
from functools import partial
from typing import NamedTuple

import accuracy  # isort: skip (first, since it sets the number of threads)
import ablations
import numpy as np
import scenarios as make
import summary
from data import DATASETS, LABELS_KEY, Task, data_folder, load
from models import outcome, run_scbridge, train
from scoring import Outcome, label_scores, score

from scbridge import SCBRIDGE, pp
from scbridge.base._calls import Thresholds

MIXOLOGY, CITESEQ, PANCREAS, PROTEIN, TEASEQ, _, SNARE = DATASETS
SIX, ATAC = (SNARE, TEASEQ, PANCREAS, CITESEQ, PROTEIN, MIXOLOGY), (SNARE, TEASEQ)
T_CELLS = ["CD4 T memory", "CD4 T naive", "CD8 T memory", "CD8 T naive"]
MONOCYTES = ["CD14 monocyte", "CD16 monocyte"]
LINEAGES = {
    TEASEQ: {"B": ["B"], "monocytes": ["CD14 Mono"], "T": T_CELLS},
    SNARE: {"astrocytes": ["Ast"], "interneurons": ["InP", "InS", "InV", "InN"]},
    PANCREAS: {"ductal": ["ductal"], "endothelial": ["endothelial"]},
    CITESEQ: {"B": ["B"], "monocytes": MONOCYTES},
    PROTEIN: {"B": ["B cell"], "myeloid": ["Myeloid"]},
}
#: One vocabulary for the two blood references.
BLOOD = dict.fromkeys(T_CELLS[:2], "CD4 T") | dict.fromkeys(T_CELLS[2:], "CD8 T")
BLOOD |= dict.fromkeys([*MONOCYTES, "CD14 Mono"], "monocyte")
LEVELS = {"cell_type_coarse": "14 coarse types", LABELS_KEY: "22 types"}
LARGE = 0.05


class Trial(NamedTuple):
    """A change to one data set, and the method to run on it."""

    name: str
    dataset: str
    change: Callable[[Task], Task] = lambda task: task
    method: accuracy.Method = run_scbridge
    seeds: tuple[int, ...] = (0,)
    scorer: accuracy.Scorer = label_scores


def _with_reference(task: Task, other: str, names: dict[str, str]) -> Task:
    return make.renamed(make.other_reference(task, load(other)), names)


def _held_out_half(task: Task) -> Task:
    """Keep every second query cell, and a random 70% of the peaks with their gene activity."""
    half = make.query_cells(task, np.arange(task.query.n_obs) % 2 == 1)
    peaks = half.peaks[:, np.random.default_rng(0).random(half.peaks.n_vars) < 0.7].copy()
    genes = pp.gene_activity(peaks, data_folder() / "formats" / "genes" / f"{task.genome}.tsv.gz")
    return replace(half, query=genes, peaks=peaks)


def _reuse(task: Task, seed: int) -> Outcome:
    """Train on the other half with all its peaks, then label `task` without the reference."""
    whole = load(task.name)
    first = train(SCBRIDGE, make.query_cells(whole, np.arange(whole.query.n_obs) % 2 == 0), seed)
    sample = task.mudata()
    del sample.mod["reference"]
    model = SCBRIDGE.load_query_data(sample, first)
    model.train(accelerator="cpu", enable_progress_bar=False)
    return outcome(model, task.query_modality)


def harder_input() -> Iterator[Trial]:
    """List the paper's experiments, and others of their kind."""
    for name in SIX:
        is_atac = name in ATAC
        for share in (0.75, 0.5, 0.25) if is_atac else (0.25,):
            yield Trial(
                f"input: {share:.0%} of the reference",
                name,
                partial(make.smaller_reference, share=share),
            )
        for share in (0.05, 0.1, 0.2) if is_atac else (0.2,):
            yield Trial(
                f"input: {share:.0%} of labels shuffled",
                name,
                partial(make.shuffled_labels, share=share),
            )
        if name != MIXOLOGY:
            largest = load(name).truth.value_counts().index[0]
            batched = partial(
                run_scbridge, setup={"batch_key": {load(name).query_modality: "sample"}}
            )
            yield Trial(
                "input: six samples with batch_key",
                name,
                partial(make.six_samples, pure_type=largest),
                batched,
            )
            shifted = partial(make.six_samples, pure_type=largest, shift=0.5)
            yield Trial("input: six shifted samples", name, shifted)
            yield Trial("input: six shifted samples with batch_key", name, shifted, batched)
            yield Trial("input: 25% of the query", name, partial(make.smaller_query, share=0.25))
        if not is_atac:
            yield Trial("input: reference and query reversed", name, make.reversed_roles)
    for name in ATAC:
        yield Trial("input: no peaks", name, make.without_peaks)
        for share in (0.25, 0.5, 0.75):
            yield Trial(
                f"input: {share:.0%} of counts dropped", name, partial(make.thinned, dropped=share)
            )
        known = partial(run_scbridge, setup={"query_labels_key": "known"})
        given = partial(make.some_labels_known, share=0.05)
        others = partial(_score_some, cells=lambda task: task.query.obs["known"].to_numpy() == "")
        yield Trial("input: 5% of query labels given", name, given, known, scorer=others)
    for name, other in [(TEASEQ, CITESEQ), (CITESEQ, TEASEQ)]:
        yield Trial(
            "input: the other blood reference",
            name,
            partial(_with_reference, other=other, names=BLOOD),
        )
    yield Trial("reuse: trained from scratch", TEASEQ, _held_out_half, seeds=(0, 1, 2))
    yield Trial("reuse: load_query_data", TEASEQ, _held_out_half, _reuse, seeds=(0, 1, 2))


def _at_level(task: Task, key: str) -> Task:
    """Make the labels in the reference's column `key` the truth."""
    obs = task.reference.obs
    return make.renamed(task, dict(zip(obs[LABELS_KEY], obs[key], strict=True)))


def _one_level(task: Task, seed: int, key: str) -> Outcome:
    obs = train(SCBRIDGE, task, seed, setup={"labels_key": list(LEVELS)}).adata["atac"].obs
    columns = (obs[f"scbridge_{name}_{key}"].to_numpy() for name in ("label", "confidence"))
    return Outcome(*columns)


def _score_level(task: Task, found: Outcome, key: str) -> dict[str, float]:
    confident = found.confidence >= Thresholds.min_confidence
    return label_scores(_at_level(task, key), found) | {"confident": confident.mean()}


def nested_labels() -> Iterator[Trial]:
    """List each level of one run with nested labels."""
    for key, name in LEVELS.items():
        method, scorer = partial(_one_level, key=key), partial(_score_level, key=key)
        yield Trial(f"nested: {name}", SNARE, method=method, scorer=scorer)


def other_types() -> Iterator[Trial]:
    """List queries with fewer types than the reference, with more, and with none in common."""
    for name, lineages in LINEAGES.items():
        for lineage, types in lineages.items():
            seeds = (0, 1, 2) if name == TEASEQ and len(types) == 1 else (0,)
            yield Trial(
                f"sorted: {lineage}", name, partial(make.only_types, types=types), seeds=seeds
            )
            yield Trial(f"missing: {lineage}", name, partial(make.missing_types, types=types))
            yield Trial(f"dominant: {lineage}", name, partial(make.dominated, types=types))
    for name, kind in [(TEASEQ, "CD4 T naive"), (TEASEQ, "CD8 T memory"), (CITESEQ, "CD8 T")]:
        yield Trial(f"subtype: {kind}", name, partial(make.only_types, types=[kind]))
    for name in SIX:
        task = load(name)
        shares = task.truth.value_counts(normalize=True)
        for kind in shares.index[
            (shares >= LARGE) & shares.index.isin(task.reference.obs[LABELS_KEY])
        ]:
            yield Trial(f"removed: {kind}", name, partial(make.missing_types, types=[kind]))
    for name in (TEASEQ, PANCREAS, PROTEIN):
        yield Trial("impossible: gene names shuffled", name, make.shuffled_genes)
    for name, other in [
        (SNARE, TEASEQ),
        (TEASEQ, SNARE),
        (CITESEQ, SNARE),
        (PANCREAS, CITESEQ),
        (SNARE, PANCREAS),
        (CITESEQ, PANCREAS),
    ]:
        yield Trial(
            f"impossible: reference from {other}",
            name,
            partial(_with_reference, other=other, names={}),
        )
    for name in (TEASEQ, PANCREAS):
        thinned = partial(_score_some, cells=_third)
        yield Trial("thinned: a third of the cells", name, _thin_a_third, scorer=thinned)


def _third(task: Task) -> np.ndarray:
    return np.arange(task.query.n_obs) % 3 == 0


def _thin_a_third(task: Task) -> Task:
    return make.thinned(task, 0.8, _third(task))


def _score_some(
    task: Task, found: Outcome, cells: Callable[[Task], np.ndarray]
) -> dict[str, float]:
    rows = cells(task)
    part = Outcome(*(values[rows] for values in astuple(found)[:4]))
    return label_scores(make.query_cells(task, rows), part)


def removed_parts() -> Iterator[Trial]:
    """List the recipe without each of its parts, on three sets and on three skewed samples."""
    skewed = [
        ("teaseq, B only", TEASEQ, partial(make.only_types, types=["B"])),
        ("pancreas, ductal only", PANCREAS, partial(make.only_types, types=["ductal"])),
        ("citeseq, 80% novel", CITESEQ, partial(make.dominated, types=MONOCYTES)),
    ]
    for part, method in ablations.METHODS.items():
        for name in (SNARE, TEASEQ, PANCREAS):
            yield Trial(part, name, method=method, scorer=score)
        for sample, name, change in skewed:
            yield Trial(f"{part}: {sample}", name, change, method, scorer=_score_known)


def _score_known(task: Task, found: Outcome) -> dict[str, float]:
    known = task.truth.isin(task.reference.obs[LABELS_KEY].astype(str)).to_numpy()
    return _score_some(task, found, lambda _: known)


def main() -> None:
    """Run the chosen trials."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="such as 'sorted:*'")
    pattern = parser.parse_args().only
    tables = {
        "robustness": [*harder_input(), *nested_labels(), *other_types()],
        "ablation": removed_parts(),
    }
    for table, trials in tables.items():
        for trial in (t for t in trials if fnmatch.fnmatch(t.name, pattern)):
            for seed in trial.seeds:
                row = {"method": trial.name, "dataset": trial.dataset, "seed": seed}
                row |= accuracy.run(
                    trial.method,
                    lambda t=trial: t.change(load(t.dataset)),
                    seed,
                    scorer=trial.scorer,
                )
                print(*(f"{name}={value}" for name, value in row.items()), flush=True)
                accuracy.record(row, accuracy.RESULTS.with_name(f"{table}.csv"))
    summary.write_robustness()


if __name__ == "__main__":
    main()
