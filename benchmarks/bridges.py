"""Tasks with a multiome, whose nuclei are dealt into a reference, a bridge and ATAC alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import variations as vary
from data import Task, unlabelled

_BATCHES = [["09" + letter for letter in part] for part in ("ABCD", "EFGH")]


def _dealt(task: Task, kept: float = 1) -> Task:
    """Deal by batch if the study has ours, and else at random. A share of the pairs is `kept`."""
    rng, batches = np.random.default_rng(0), task.query.obs.get("batch")
    thirds = rng.integers(3, size=len(task.truth))
    reference, bridge = (
        thirds == i if batches is None else batches.isin(part).to_numpy()
        for i, part in enumerate(_BATCHES)
    )
    alone, bridge = ~reference & ~bridge, bridge & (rng.random(len(bridge)) < kept)
    rna = unlabelled(task.reference[bridge].copy())
    rna.obs_names = task.query.obs_names[bridge]
    return replace(
        vary.query_cells(vary.reference_cells(task, reference), bridge | alone),
        others={"rna": rna},
        setup={"paired": {"query": "rna"}},
        scored=alone[bridge | alone],
    )


def _unbridged(task: Task) -> Task:
    return replace(task, others={}, setup={})


def _paired_nuclei(task: Task) -> Task:
    return replace(task, scored=~task.scored)


def _rna_alone(task: Task) -> Task:
    return Task(task.reference, task.others["rna"], None, task.truth[~task.scored])


def _thin_rna(task: Task) -> Task:
    return replace(task, others={"rna": vary.thin(task.others["rna"], 0.06)})


def _two_types(task: Task) -> Task:
    types = ["E2Rasgrf2", "Ast"]
    rna = task.others["rna"][np.isin(task.truth[~task.scored], types)].copy()
    return replace(task, others={"rna": rna})


def _other_study(task: Task) -> Task:
    """Make the bridge a query of its own, and give each side another 70% of the peaks."""
    bridge, alone = (vary.query_cells(task, cells) for cells in (~task.scored, task.scored))
    ours, theirs = np.random.default_rng(0).random((2, task.peaks.n_vars)) < 0.7
    others = {"bridge": bridge.query, "bridge_peaks": bridge.peaks[:, theirs].copy()}
    setup = {
        "query": ["query", "bridge"],
        "peaks": {"query": "peaks", "bridge": "bridge_peaks"},
        "paired": {"bridge": "rna"},
    }
    peaks = alone.peaks[:, ours].copy()
    return replace(alone, peaks=peaks, others=task.others | others, setup=setup, scored=None)


def tasks(pair: Callable[[str], Task]) -> dict[str, Callable[[], Task]]:
    """Give each task by its name. All but the paired nuclei's score the cells with ATAC alone."""

    def read(name: str, change: Callable[[Task], Task] = replace, kept: float = 1) -> Task:
        return change(_dealt(pair(f"{name} → {name} ATAC"), kept))

    return {
        "snare, no bridge": partial(read, "snare", _unbridged),
        "snare, bridged": partial(read, "snare"),
        "snare, a tenth of the pairs": partial(read, "snare", kept=0.1),
        "snare, pairs of two types": partial(read, "snare", _two_types),
        "snare, 6% of the RNA's counts": partial(read, "snare", _thin_rna),
        "snare, without the other study": partial(
            read, "snare", lambda task: _unbridged(_other_study(task))
        ),
        "snare, bridged by another study": partial(read, "snare", _other_study),
        "snare, paired nuclei by RNA alone": partial(read, "snare", _rna_alone),
        "snare, paired nuclei": partial(read, "snare", _paired_nuclei),
        "A549, no bridge": partial(read, "A549", _unbridged),
        "A549, bridged": partial(read, "A549"),
        "A549, paired nuclei by RNA alone": partial(read, "A549", _rna_alone),
        "A549, paired nuclei": partial(read, "A549", _paired_nuclei),
    }
