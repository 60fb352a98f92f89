"""The parts of an R object, as `rdata` parses them. Each is converted only when asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._checks import InputError

#: The flag by which R marks a string of that encoding.
_LATIN_1 = 4


@dataclass(frozen=True)
class Node:
    """An R object, or nothing, which is false and has no parts."""

    parsed: Any = None

    def __post_init__(self) -> None:
        if getattr(self.parsed, "referenced_object", None) is not None:
            object.__setattr__(self, "parsed", self.parsed.referenced_object)

    @property
    def type(self) -> str:
        """How R stores it, such as ``"real"``, ``"str"`` or ``"vec"``."""
        return "nilvalue" if self.parsed is None else self.parsed.info.type.name.lower()

    @property
    def kind(self) -> str:
        """Its class, if it has one."""
        return "".join(self["class"].text()[:1])

    def __bool__(self) -> bool:
        return self.type not in ("nilvalue", "sym")  # an empty slot holds a symbol

    def pairs(self) -> Iterator[tuple[str, "Node"]]:
        """Go through a list of tagged values, as attributes and saved workspaces are."""
        while self.type == "list":
            yield Node(self.parsed.tag).parsed.value.value.decode(), Node(self.parsed.value[0])
            self = Node(self.parsed.value[1])

    def __getitem__(self, name: str) -> "Node":
        """Give an attribute or a slot."""
        attributes = Node(self.parsed.attributes if self else None)
        return next((node for tag, node in attributes.pairs() if tag == name), Node())

    def numbers(self) -> Any:
        """Give a vector's values. Missing whole numbers are masked."""
        return self.parsed.value

    def text(self) -> list[Any]:
        """Give a vector's strings, and None for a missing one."""
        strings = self.parsed.value if self.type == "str" else ()
        return [
            None
            if s.value is None
            else s.value.decode("latin-1" if s.info.gp & _LATIN_1 else "utf-8", "replace")
            for s in strings
        ]

    def items(self) -> list["Node"]:
        """Give a list's entries."""
        return [*map(Node, self.parsed.value)] if self.type == "vec" else []

    def named(self) -> dict[str, "Node"]:
        """Give a list's entries by name."""
        items = self.items()
        return dict(zip(self["names"].text() or map(str, range(len(items))), items, strict=True))

    def column(self) -> Any:
        """Give a vector or a factor as pandas holds it, and anything else as empty."""
        if self.kind == "Rle":
            return pd.Series(self["values"].column()).repeat(self["lengths"].numbers()).array
        if self["levels"]:
            levels = pd.Index([*self["levels"].text(), None], dtype=object)
            values = levels[np.ma.filled(self.numbers(), 0) - 1]
            return pd.Categorical(values, levels.dropna().unique())
        if self.type == "str":
            return pd.Categorical(self.text())
        if self.type not in ("int", "real", "lgl"):
            return []
        values = self.numbers()
        return (
            values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
        )

    def table(self, index: list[str] | None = None) -> pd.DataFrame:
        """Give the plain columns of a data frame, or of a list whose rows have this `index`."""
        index = self["row.names"].text() if index is None else index
        columns = {name: node.column() for name, node in self.named().items()}
        columns = {name: values for name, values in columns.items() if len(values) == len(index)}
        return pd.DataFrame(columns, pd.Index(index, dtype=object))

    def names(self) -> list[list[str]]:
        """Give the names of a matrix's rows, and of its columns."""
        return [names.text() for names in (self["Dimnames"] or self["dimnames"]).items()]

    def transposed(self) -> sparse.csr_matrix:
        """Give a matrix with its columns as rows, which is how R stores it."""
        shape = tuple((self["Dim"] or self["dim"]).numbers()[::-1]) if self.is_matrix else ()
        if self.kind == "dgCMatrix":
            parts: Any = (
                self["x"].numbers().astype(np.float32),
                np.array(self["i"].numbers()),
                self["p"].numbers(),
            )
        elif self.kind == "dgTMatrix":
            parts = self["x"].numbers(), (self["j"].numbers(), self["i"].numbers())
        elif shape:
            parts = np.asarray((self["x"] or self).numbers()).reshape(shape)
        else:
            raise InputError(
                f"The R object keeps its counts as a {self.kind}, which may be in other files. In "
                'R, convert them with as(counts, "dgCMatrix"), and save the object again.'
            )
        return sparse.csr_matrix(parts, shape, np.float32)

    @property
    def is_matrix(self) -> bool:
        """Whether it is a plain matrix, or one of the usual kinds of the package Matrix."""
        return self.kind in ("dgCMatrix", "dgTMatrix", "dgeMatrix") or bool(
            self["dim"] and self.type != "s4"
        )

    def frame(self) -> pd.DataFrame:
        """Give a small matrix or a data frame as a table."""
        if self.kind == "data.frame":
            return self.table()
        return pd.DataFrame(self.transposed().T.toarray(), *self.names())
