"""Named outputs, and their plain form in a saved model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scbridge._saved.interpreter.cells import Cells
from scbridge._saved.interpreter.operations import OPERATIONS
from scbridge._saved.interpreter.steps import Step, in_order


@dataclass(frozen=True)
class Predictor:
    """The steps from a cell's counts to each of its results."""

    outputs: Mapping[str, Step]

    def __call__(self, cells: Cells) -> dict[str, np.ndarray]:
        """Give each output as a matrix with a row for each cell."""
        return cells.compute(self.outputs)

    @property
    def batches(self) -> set[str]:
        """The batches that have a correction of their own."""
        order = in_order(self.outputs.values())
        return {name for step in order if step.operation == "batches" for name in step.names}

    def applied_to(self, **inputs: Step) -> dict[str, Step]:
        """Give the outputs with other steps in the place of the named inputs."""
        new: dict[Step, Step] = {}
        for step in in_order(self.outputs.values()):
            operands = tuple(new[x] if isinstance(x, Step) else x for x in step.operands)
            new[step] = Step(step.operation, operands, step.names)
            if step.operation == "input":
                new[step] = inputs.get(step.names[0], step)
        return {name: new[step] for name, step in self.outputs.items()}

    def to_plain(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Give the steps as lists of text, and the arrays that they name."""
        names: dict[int, str] = {}
        listed: list[dict[str, Any]] = []
        arrays: dict[str, np.ndarray] = {}
        for step in in_order(self.outputs.values()):
            for x in step.operands:
                if id(x) not in names:
                    names[id(x)] = f"array{len(arrays)}"
                    arrays[names[id(x)]] = np.asarray(x)
            names[id(step)] = f"step{len(listed)}"
            operands = [names[id(x)] for x in step.operands]
            listed.append(
                {"operation": step.operation, "operands": operands, "names": list(step.names)}
            )
        outputs = {name: names[id(step)] for name, step in self.outputs.items()}
        return {"steps": listed, "outputs": outputs}, arrays

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Predictor":
        """Undo `to_plain`. An unknown operation or a missing array raises `KeyError`."""
        named: dict[str, Any] = dict(arrays)
        for i, step in enumerate(plain["steps"]):
            if step["operation"] not in (*OPERATIONS, "input", "batches"):
                raise KeyError(step["operation"])
            operands = tuple(named[name] for name in step["operands"])
            named[f"step{i}"] = Step(step["operation"], operands, tuple(step["names"]))
        return cls({name: named[step] for name, step in plain["outputs"].items()})
