"""Parsing an R file as it is decompressed, with its long vectors left on disk.

An object often holds several matrices beside the one that is wanted, and `rdata` by itself would
keep all of them in memory three times over.
"""

from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any, BinaryIO

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, parse_file
from rdata.parser._xdr import ParserXDR

from scbridge._checks import InputError
from scbridge._formats.r_objects import Node
from scbridge._formats.text import open_bytes

#: Only a matrix has this many values.
_LONG = 2**24


class _Parser(ParserXDR):
    def __init__(self, file: BinaryIO) -> None:
        options: Any = {"expand_altrep": True, "altrep_constructor_dict": DEFAULT_ALTREP_MAP}
        super().__init__(memoryview(b""), **options)
        self.file = file  # type: ignore[assignment]

    def _parse_array_values(self, dtype: Any, length: int) -> np.ndarray:
        if length < _LONG:
            return super()._parse_array_values(dtype, length)
        kept = np.float32 if dtype is np.float64 else dtype
        with TemporaryFile() as scratch:
            for start in range(0, length, step := _LONG // 8):
                part = super()._parse_array_values(dtype, min(step, length - start))
                try:
                    part.astype(kept).tofile(scratch)
                except OSError as error:
                    raise InputError(
                        f"The R object's matrices do not fit in {gettempdir()} ({error}). Make "
                        "room there, or point TMPDIR at another disk."
                    ) from error
            return np.memmap(scratch, kept, "c", shape=(length,))


def parse(path: Path) -> Node:
    """Parse an .rds file, or the list of objects in an .RData file."""
    with open_bytes(path) as file:
        start = file.readline(8)
        start = file.read(2) if start.startswith(b"RDX") else start
        try:
            if start == b"X\n":
                return Node(_Parser(file).parse_all().object)
            extension = ".rda" if path.suffix == ".RData" else ".rds"
            return Node(parse_file(path, extension=extension).object)  # saved as text, or natively
        except NotImplementedError as error:
            raise InputError(
                f"{path} holds something that cannot be read without R ({error}). If it is a "
                "Seurat object, clear its `misc` and `tools` there, and save it again."
            ) from error
