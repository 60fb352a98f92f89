"""Evaluating steps on some cells."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from scbridge._data.counts import Counts
from scbridge._saved.interpreter.operations import OPERATIONS, Matrix
from scbridge._saved.interpreter.steps import Step, in_order


class Cells:
    """Some cells, on which steps are computed.

    Parameters
    ----------
    inputs
        A matrix for each input that the steps name.
    batches
        Each cell's batch, if the data has batches.
    """

    def __init__(self, inputs: Mapping[str, Matrix], batches: np.ndarray | None = None) -> None:
        self._inputs, self._batches = inputs, batches

    @classmethod
    def of(cls, counts: Counts, n_types: int, present: np.ndarray | None = None) -> "Cells":
        """Take the inputs from counts, in whose data only the `present` genes may be."""
        columns = {
            "totals": counts.totals,
            "mitochondrial": counts.mitochondrial,
            "detected": np.diff(counts.genes.indptr),
        }
        missing = np.zeros(counts.genes.shape[1]) if present is None else ~present
        inputs = {name: column.astype(np.float32)[:, None] for name, column in columns.items()}
        inputs |= {"genes": counts.genes, "peaks": counts.peaks, "structure": counts.latent}
        inputs["labels"] = (counts.labels[:, None] == np.arange(n_types)).astype(np.float32)
        inputs["missing"] = missing.astype(np.float32)[None]
        return cls(inputs, counts.batches)

    def compute(self, outputs: Mapping[str, Step]) -> dict[str, Matrix]:
        """Compute several steps. Each value is freed after its last use."""
        values: dict[Step, Matrix] = {}
        order = list(in_order(outputs.values()))
        uses = Counter(x for step in order for x in step.operands if isinstance(x, Step))
        uses.update(outputs.values())
        for step in order:
            operands = [values[x] if isinstance(x, Step) else x for x in step.operands]
            values[step] = self._evaluate(step, operands)
            for x in step.operands:
                if isinstance(x, Step):
                    uses[x] -= 1
                    if not uses[x]:
                        del values[x]
        return {name: values[step] for name, step in outputs.items()}

    def _evaluate(self, step: Step, operands: list[Matrix]) -> Matrix:
        if step.operation == "input":
            return self._inputs[step.names[0]]
        if step.operation != "batches":
            return OPERATIONS[step.operation](*operands)
        if self._batches is None:
            return np.zeros((1, len(step.names)), dtype=np.float32)
        codes = pd.Index(step.names, dtype=object).get_indexer(pd.Index(self._batches))
        return (codes[:, None] == np.arange(len(step.names))).astype(np.float32)
