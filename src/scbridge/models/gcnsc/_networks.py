"""What both recipes share: a graph for each query, and the training of its two networks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scbridge._linalg import TINY
from scbridge.base import Plan, Progress, Recipe, Runner, Schedule
from scbridge.models.gcnsc._anchors import Targets
from scbridge.models.gcnsc._graph import Neighbourhood
from scbridge.models.gcnsc._module import GraphModule, graph_tensors


@dataclass(frozen=True)
class Lesson:
    """One query's graph, the targets of its two networks, and their further inputs."""

    graph: Neighbourhood
    places: Targets
    types: Targets
    inputs: dict[str, np.ndarray] = field(default_factory=dict)

    def tensors(self, rows: np.ndarray, share: float) -> dict[str, Any]:
        """Give a batch's part for `rows`, which are this `share` of the cells with a target."""
        batch = graph_tensors(self.graph[rows]) | {k: v[rows] for k, v in self.inputs.items()}
        for name, targets in (("places", self.places), ("types", self.types)):
            weights = targets.weights[rows] / (share * targets.weights.sum() + TINY)
            batch[name] = vars(targets[rows]) | {"weights": weights}
        return batch


class Epochs(Schedule):
    """One step in each epoch, on all cells with a target, or on `batch_size` of them."""

    def __init__(
        self, lessons: list[Lesson], n_epochs: int, batch_size: int | None, seed: int
    ) -> None:
        self.lessons = lessons
        self.max_epochs = n_epochs
        self.batch_size = batch_size
        self.seed = seed
        self.progress, self._status = Progress(), ""
        self._batch: list[dict[str, Any]] = []

    def _draw(self, lesson: Lesson, epoch: int, rank: int, n_ranks: int) -> dict[str, Any]:
        """Give this rank's cells, weighted so that the ranks' gradients average to the whole's."""
        rows = taught = np.flatnonzero(lesson.places.weights + lesson.types.weights > 0)
        if self.batch_size is not None:
            rng = np.random.default_rng([self.seed, epoch])
            rows = rng.permutation(taught)[: self.batch_size]
        return lesson.tensors(rows[rank::n_ranks], len(rows) / max(len(taught), 1) / n_ranks)

    def batches(self, epoch: int, rank: int, n_ranks: int) -> list[Any]:
        """Give the one batch of an epoch, which is built once if it holds all cells."""
        if self.batch_size is not None or not self._batch:
            self._batch = [self._draw(lesson, epoch, rank, n_ranks) for lesson in self.lessons]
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

    @property
    def _graph_neighbors(self) -> int:
        return self.n_neighbors if self.graph else 0

    def _train(
        self, module: GraphModule, lessons: list[Lesson], runner: Runner, seed: int
    ) -> None:
        """Train the networks of all queries."""
        module.draw([x.graph.mixed.shape[1] for x in lessons], lessons[0].places.means.shape[1])
        epochs = Epochs(lessons, self.n_epochs, self.batch_size, seed)
        runner.fit(Plan(module, epochs, "Adam", **self.optimizer_settings))
