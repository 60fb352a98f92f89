"""What both recipes share: a graph for each query, and the training of its two networks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scbridge._linalg import TINY
from scbridge._predictor import Cells, Step
from scbridge.base import Plan, Recipe, Runner, Schedule
from scbridge.base._plan import Progress
from scbridge.models.gcnsc._anchors import Targets
from scbridge.models.gcnsc._graph import Graph, Neighbourhood
from scbridge.models.gcnsc._module import GCNSCModule, graph_tensors


@dataclass
class Task:
    """All that one network trains on. Its output is added to `start`."""

    graph: Neighbourhood
    start: np.ndarray
    targets: Targets

    def tensors(self, rows: np.ndarray, share: float) -> dict[str, Any]:
        """Give a batch's entry for `rows`, which are this `share` of the anchored cells."""
        targets = self.targets[rows]
        weights = targets.weights / (share * self.targets.weights.sum() + TINY)
        return (
            graph_tensors(self.graph[rows])
            | vars(targets)
            | {"start": self.start[rows], "weights": weights}
        )


@dataclass
class Lesson:
    """One query's graph, the input of any cell to it, and the tasks of its two networks."""

    graph: Graph
    features: Step
    places: Task
    types: Task


class Epochs(Schedule):
    """One step in each epoch, on all anchored cells or on `batch_size` of them."""

    def __init__(
        self, lessons: list[Lesson], n_epochs: int, batch_size: int | None, seed: int
    ) -> None:
        self.lessons = lessons
        self.max_epochs = n_epochs
        self.batch_size = batch_size
        self.seed = seed
        self.progress, self._status = Progress(), ""
        self._batch: dict[str, Any] = {}

    def _draw(self, task: Task, epoch: int, rank: int, n_ranks: int) -> dict[str, Any]:
        """Give this rank's cells, weighted so that the ranks' gradients average to the whole's."""
        rows = anchored = np.flatnonzero(task.targets.weights > 0)
        if self.batch_size is not None:
            rows = np.random.default_rng([self.seed, epoch]).permutation(anchored)[
                : self.batch_size
            ]
        return task.tensors(rows[rank::n_ranks], len(rows) / max(len(anchored), 1) / n_ranks)

    def batches(self, epoch: int, rank: int, n_ranks: int) -> list[Any]:
        """Give the one batch of an epoch, which is built once if it holds all cells."""
        if self.batch_size is not None or not self._batch:
            self._batch = {
                name: [
                    self._draw(getattr(lesson, name), epoch, rank, n_ranks)
                    for lesson in self.lessons
                ]
                for name in ("places", "types")
            }
        return [self._batch]

    def tensors(self, batch: Any) -> Any:
        """Give the batch as it is."""
        return batch

    def advance(self, epoch: int, means: dict[str, float]) -> None:
        """Note the losses."""
        self._status = "anchor loss {anchor_loss:.3g}, label loss {label_loss:.3g}".format(**means)

    @property
    def status(self) -> str:
        """What the progress bar shows."""
        return self._status


@dataclass(frozen=True, kw_only=True)
class GraphRecipe(Recipe):
    """The hyperparameters of both of GCNSC's recipes.

    Attributes
    ----------
    impute, graph, nmf
        Whether each of these stages runs.
    n_neighbors
        The k of the graph within a query.
    place_neighbors
        The k of the anchors that move a cell.
    n_hidden, dropout
        The width of the hidden layers, where None is that of the input, and their dropout.
    n_latent
        The most factors of NMF. None is the number of types and `extra_factors` more.
    n_epochs
        The number of steps.
    """

    impute: bool
    graph: bool = True
    nmf: bool = True
    n_neighbors: int
    place_neighbors: int
    n_hidden: int | None
    dropout: float
    n_latent: int | None
    extra_factors: int = 7
    n_epochs: int

    def _graph(self, cells: Cells, features: Step, n_spatial: int, rows: np.ndarray) -> Graph:
        return Graph.fit(cells[features][rows], n_spatial, self.n_neighbors if self.graph else 0)

    def _train(
        self, lessons: list[Lesson], runner: Runner, seed: int
    ) -> tuple[GCNSCModule, list[list[Step]]]:
        """Train, and give each query's places and logits, without their starts."""
        n_places, n_types = (
            t.targets.means.shape[1] for t in (lessons[0].places, lessons[0].types)
        )
        module = GCNSCModule(
            [lesson.graph.features.shape[1] for lesson in lessons],
            self.n_hidden or n_places,
            n_places,
            n_types,
            dropout=self.dropout,
            published=self.name == "paper",
        )
        runner.fit(
            Plan(
                module,
                Epochs(lessons, self.n_epochs, self.batch_size, seed),
                "Adam",
                **self.optimizer_settings,
            )
        )
        return module, [module.as_steps(i, x.graph, x.features) for i, x in enumerate(lessons)]
