"""Describing a computation on cells, to be carried out later."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

Operand: TypeAlias = "Step | np.ndarray | np.number | float"
TINY = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One of `OPERATIONS` on earlier steps and arrays, or an input.

    Arithmetic, ``@`` with an array, ``>`` and ``step[:, columns]`` each give a further step.
    """

    operation: str
    operands: tuple["Step | np.ndarray", ...] = ()
    #: The name of an input, or the batches that get a column each.
    names: tuple[str, ...] = ()

    __array_ufunc__ = None  # so that `array * step` comes here

    def __add__(self, other: Operand) -> "Step":
        return _apply("add", self, other)

    def __sub__(self, other: Operand) -> "Step":
        return _apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Step":
        return _apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Step":
        return _apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Step":
        return _apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Step":
        return _apply("divide", other, self)

    def __pow__(self, other: Operand) -> "Step":
        return _apply("power", self, other)

    def __gt__(self, other: Operand) -> "Step":
        return _apply("greater", self, other)

    def __matmul__(self, weights: np.ndarray) -> "Step":
        """Multiply by a matrix, or by a vector to give one column."""
        return _apply("matmul", self, weights[:, None] if weights.ndim == 1 else weights)

    def __getitem__(self, index: tuple[slice, slice | Sequence[int] | np.ndarray]) -> "Step":
        """Take columns. A slice needs its end, since a step does not know its width."""
        columns = np.r_[index[1]].astype(np.int64)
        return Step("take", (self, columns[None]))

    __radd__, __rmul__ = __add__, __mul__


def _apply(operation: str, *operands: Operand) -> Step:
    arrays = (
        x if isinstance(x, Step) else np.atleast_2d(np.asarray(x, dtype=np.float32))
        for x in operands
    )
    return Step(operation, tuple(arrays))


def in_order(outputs: Iterable[Step]) -> Iterator[Step]:
    """List the steps that `outputs` need, each after its operands."""
    seen: set[Step] = set()
    stack = [(step, False) for step in reversed(list(outputs))]
    while stack:
        step, ready = stack.pop()
        if ready:
            yield step
        elif step not in seen:
            seen.add(step)
            stack.append((step, True))
            stack += [(x, False) for x in reversed(step.operands) if isinstance(x, Step)]


def named_input(name: str) -> Step:
    """Stand for a matrix that `Cells` is given under this name."""
    return Step("input", names=(name,))


#: Sparse counts on the model's genes, and on the query's peaks.
GENES, PEAKS = named_input("genes"), named_input("peaks")
#: One column each: the cell's counts over all features, their mitochondrial part, and the number
#: of the model's genes with a count.
TOTALS, MITOCHONDRIAL, DETECTED = map(named_input, ("totals", "mitochondrial", "detected"))
#: An embedding that the user gave as a query's structure.
STRUCTURE = named_input("structure")
#: Cells × types indicators of given labels; zeros for a cell without one.
LABELS = named_input("labels")
#: One row, which marks the model's genes that the data lacks.
MISSING = named_input("missing")
#: Places in a reference's own space, for a predictor that embeds them.
LATENT = named_input("latent")


def batches(names: Iterable[str]) -> Step:
    """Give cells × `names` indicators of each cell's batch; zeros for any other batch."""
    return Step("batches", names=tuple(map(str, names)))


def maximum(x: Operand, y: Operand) -> Step:
    """Give the larger of two values."""
    return _apply("maximum", x, y)


def minimum(x: Operand, y: Operand) -> Step:
    """Give the smaller of two values."""
    return _apply("minimum", x, y)


def clip(x: Step, low: Operand, high: Operand) -> Step:
    """Keep values within bounds."""
    return minimum(maximum(x, low), high)


def log(x: Step) -> Step:
    """Give the natural logarithm."""
    return _apply("log", x)


def log1p(x: Step) -> Step:
    """Give log(1 + x), which leaves sparse values sparse."""
    return _apply("log1p", x)


def sigmoid(x: Step) -> Step:
    """Turn log odds into probabilities."""
    return _apply("sigmoid", x)


def row_sum(x: Step) -> Step:
    """Give each cell's sum."""
    return _apply("sum", x)


def row_norm(x: Step) -> Step:
    """Give each cell's Euclidean length."""
    return _apply("norm", x)


def row_max(x: Step) -> Step:
    """Give each cell's largest value."""
    return _apply("max", x)


def unit_rows(x: Step) -> Step:
    """Scale each cell to length one, leaving zeros as they are."""
    return x * (1 / (row_norm(x) + TINY))


def top(x: Step) -> Step:
    """Mark the column of each cell's largest value with a one."""
    return _apply("top", x)


def softmax(x: Step) -> Step:
    """Turn each cell's scores into probabilities."""
    return _apply("softmax", x)


def join(*parts: Operand) -> Step:
    """Put matrices side by side."""
    return _apply("join", *parts)


def neighbours(points: Step, stored: np.ndarray, radii: np.ndarray, k: int) -> Step:
    """Give sparse links to those of the `k` nearest `stored` points whose radius reaches."""
    return _apply("neighbours", points, stored, radii, k)


def factorize(x: Step, factors: np.ndarray, n_updates: int) -> Step:
    """Give each cell's non-negative usage of fixed factors × features."""
    return _apply("factorize", x, factors, n_updates)
