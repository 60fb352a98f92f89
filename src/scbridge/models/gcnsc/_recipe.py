"""What a recipe must supply to the model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scbridge._align.adapter import Cells
from scbridge.base import TrainingData
from scbridge.models.gcnsc._anchors import Lesson

#: The places and the logits of some cells.
Outputs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Settings:
    """A recipe's constants."""

    #: The k of the graph within a query, and the most cells in it; None keeps all.
    n_neighbors: int
    max_nodes: int | None
    #: The hidden width; None is that of the input.
    n_hidden: int | None
    dropout: float
    #: Whether the moving network ends in a ReLU, and the label network's loss is squared error.
    published: bool
    epochs: int
    lr: float
    weight_decay: float


class Space(Protocol):
    """The space in which the reference lies, and into which the queries are moved."""

    @property
    def rank(self) -> int:
        """The most factors of NMF."""

    def reference(self, cells: Cells) -> np.ndarray:
        """Place reference cells."""

    def features(self, cells: Cells, query: int) -> tuple[np.ndarray, int]:
        """Give the networks' input, and how many of its leading columns the graph is built on."""

    def start(self, cells: Cells, query: int) -> Outputs:
        """Give the places and logits to which the networks' outputs are added."""

    def lesson(
        self, data: TrainingData, reference: np.ndarray, query: int, rows: np.ndarray
    ) -> Lesson:
        """Anchor some `rows` of a query to the reference, whose places are `reference`."""

    def fit_finish(self, data: TrainingData, reference: np.ndarray, found: list[Outputs]) -> None:
        """Fit `finish` to what the trained networks `found` for each query."""

    def finish(self, cells: Cells, query: int, found: Outputs) -> Outputs:
        """Turn what the networks `found` for some cells into their final places and logits."""

    def non_negative(self, places: np.ndarray) -> np.ndarray:
        """Give the matrix that is factorised."""
