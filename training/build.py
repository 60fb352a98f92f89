"""Rebuild the namer's weights from simulation alone: ``python training/build.py``.

It needs no data, and uses two cores and about 14 GB. The same seed gives the same weights on the
same kind of processor.
"""

# ruff: noqa: E402
import os

for library in ("OMP", "OPENBLAS", "MKL"):  # Each worker has one core.
    os.environ[f"{library}_NUM_THREADS"] = "1"

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from biology import Dice
from examples import cell_examples, cluster_examples, nested
from optimiser import Optimiser
from torch.nn.functional import nll_loss

from scbridge._files import staged_file
from scbridge._naming.cell_network import CellNetwork
from scbridge._naming.cluster_network import ClusterNetwork
from scbridge._naming.namer import Namer

WEIGHTS = Path(__file__).parents[1] / "src" / "scbridge" / "_naming" / "weights.npz"
SIZES: dict[str, Any] = {
    "members": 2,
    "clusters": {"width": 40, "gene_width": 16, "n_views": 5, "n_lists": 3, "depth": 2},
    "cells": {"width": 32, "n_rounds": 3, "shortlist": 6},
}
#: For the clusters and for the cells: the worlds that are drawn, and the examples that are shown.
WORLDS, SHOWN = (8_000, 1_600), (70_000, 14_000)
BATCH, BATCH_VALUES = 8, 240_000
_START = time.monotonic()
#: Forked workers inherit the examples, and the function to apply.
_examples: list[Any] = []
_job: list[Callable[[int], Any]] = []


def _log(message: str) -> None:
    print(f"{(time.monotonic() - _START) / 60:5.1f} min  {message}", flush=True)


def _apply(i: int) -> Any:
    return _job[0](i)


def _on_two_cores(function: Callable[[int], Any], n: int) -> list[Any]:
    _job[:] = [function]
    with get_context("fork").Pool(2) as pool:
        return list(pool.imap(_apply, range(n)))


def _of_world(draw: Callable[[Dice], Iterator[Any]], seed: tuple[int, int], i: int) -> list[Any]:
    return [nested(_as_arrays, example) for example in draw(Dice(*seed, i))]


def _as_arrays(x: Any) -> Any:
    return [*map(np.asarray, x)] if isinstance(x, list) else np.asarray(x)


def _as_tensors(x: Any) -> Any:
    return [*map(torch.from_numpy, x)] if isinstance(x, list) else torch.from_numpy(x)


def _simulate(draw: Callable[[Dice], Iterator[Any]], n_worlds: int, *seed: int) -> None:
    _examples.clear()
    worlds = _on_two_cores(partial(_of_world, draw, seed), n_worlds)
    _examples.extend(example for world in worlds for example in world)
    _log(f"simulated {len(_examples):,} transfers")


def _cluster_losses(network: ClusterNetwork, dice: Dice) -> Iterator[tuple[torch.Tensor, int]]:
    """Go through the examples for ever, in batches of one shape."""
    while True:
        by_shape = defaultdict(list)
        for i in dice.permutation(len(_examples)):
            case, answer = _examples[i]
            by_shape[*answer.shape[1:], case.axes.shape[-1]].append(_examples[i])
        batches = []
        for (n_clusters, n_types, n_genes), examples in by_shape.items():
            values = (n_clusters + n_types) * n_genes + 8 * n_clusters * n_types
            size = int(np.clip(BATCH_VALUES // values, 1, BATCH))
            batches += [examples[i : i + size] for i in range(0, len(examples), size)]
        for i in dice.permutation(len(batches)):
            case, cells = nested(
                lambda *x: torch.from_numpy(np.concatenate(x)).float(), *batches[i]
            )
            # A small cluster counts for more than its cells, since it may be a rare type.
            sizes = cells.sum(-1, keepdim=True)
            wanted = cells / sizes * sizes**0.7 / (sizes**0.7).sum(1, keepdim=True)
            yield torch.stack([-(wanted * answer).sum() for answer in network(case)]), len(cells)


def _cell_losses(network: CellNetwork, dice: Dice) -> Iterator[tuple[torch.Tensor, int]]:
    """Go through the examples for ever. A cell with a hint does not count."""
    while True:
        cells, truth = nested(_as_tensors, _examples[dice.integers(len(_examples))])
        if (asked := cells.hints.sum(1) == 0).any():
            yield torch.stack([nll_loss(x[asked], truth[asked]) for x in network(cells)]), 1


def _train(kind: str, n_shown: int, seed: int, member: int) -> dict[str, np.ndarray]:
    """Train one network on the cross-entropy of its last answer, and of its earlier ones."""
    torch.manual_seed(1000 * seed + member)
    torch.set_flush_denormal(True)
    build, go_through = {
        "clusters": (ClusterNetwork, _cluster_losses),
        "cells": (CellNetwork, _cell_losses),
    }[kind]
    network = build(**SIZES[kind])
    losses, shown, recent = go_through(network, Dice(seed, member)), 0, []
    next(losses)  # The layers take their sizes from the first example.
    optimiser = Optimiser(network)
    while shown < n_shown:
        start = shown
        while shown < start + BATCH:
            loss, n = next(losses)
            ((loss[-1] + loss[:-1].mean() / 2) / BATCH).backward()
            shown, recent = shown + n, [*recent[-1000:], (loss[-1].item(), n)]
        optimiser.step(start / n_shown)
        if 4 * shown // n_shown > 4 * start // n_shown:
            _log(f"{kind} {member}: {shown:,} shown, loss {np.divide(*np.sum(recent, 0)):.3f}")
    return {name: x.half().numpy() for name, x in network.state_dict().items()}


def build(path: Path, seed: int, effort: float) -> None:
    """Train the networks that name clusters, and then, on their answers, the one for cells."""
    worlds, shown = (np.ceil(effort * np.array(x)).astype(int) for x in (WORLDS, SHOWN))
    _simulate(cluster_examples, worlds[0], seed, 0)
    found = _on_two_cores(partial(_train, "clusters", shown[0], seed), SIZES["members"])
    namer = Namer(
        [ClusterNetwork(**SIZES["clusters"]) for _ in found], CellNetwork(**SIZES["cells"])
    )
    for network, weights in zip(namer.cluster_networks, found, strict=True):
        network.load_state_dict({name: torch.from_numpy(x).float() for name, x in weights.items()})
    _simulate(partial(cell_examples, namer=namer), worlds[1], seed, 1)
    found.append(_train("cells", shown[1], seed, 0))
    arrays = {f"{i}.{name}": x for i, weights in enumerate(found) for name, x in weights.items()}
    with staged_file(path) as scratch:
        sizes = np.frombuffer(json.dumps(SIZES).encode(), np.uint8)
        np.savez_compressed(scratch, sizes=sizes, **arrays)
    _log(f"wrote {path}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1, help="scales the worlds and the steps")
    args = parser.parse_args()
    build(args.out, args.seed, args.effort)
