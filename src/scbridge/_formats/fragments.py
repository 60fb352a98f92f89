"""Streaming a fragment file as arrays."""

import os
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np

from scbridge._checks import InputError
from scbridge._formats.text import FilePath, existing, first_fields, open_bytes

CHROM, START, END, BARCODE = range(4)

CHUNK_BYTES = 2**23
MAX_LINE_BYTES = 2**16
MAX_POSITION = 2**31 - 1
MAX_BARCODES = 20_000_000
MAX_CHROMOSOMES = 1_000_000

_TAB, _NEWLINE, _RETURN, _HASH, _ZERO = b"\t\n\r#0"
_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
# From the SAM specification: how a BGZF block starts, and the empty block that ends the file.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def is_fragments(path: FilePath) -> bool:
    """Tell from its first line whether `path` is a fragment file."""
    if not existing(path).is_file() or len(fields := first_fields(path)) < 4:
        return False
    _, start, end, barcode, *others = fields
    # In a wide row of counts, or of narrowPeak, a number or "." stands where the barcode would.
    named = len(others) <= 2 or any(letter.isalpha() for letter in barcode)
    return start.isdigit() and end.isdigit() and named


@numba.njit(inline="always")
def _name(text: np.ndarray, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    digest = _FNV_OFFSET
    while text[at] > _RETURN:
        digest = (digest ^ text[at]) * _FNV_PRIME
        at += np.uint64(1)
    return digest, at


@numba.njit(inline="always")
def _position(text: np.ndarray, at: np.uint64) -> tuple[int, np.uint64]:
    """Parse a number that a tab ends; give -1 for anything else. Never passes a line break."""
    first, value = at, 0
    while _ZERO <= text[at] <= _ZERO + 9:
        value = value * 10 + (text[at] - _ZERO)
        at += np.uint64(1)
    if text[at] != _TAB or at == first or at - first > 10 or value > MAX_POSITION:
        return -1, at
    return value, at + np.uint64(1)


@numba.njit(cache=True, nogil=True)
def _parse(
    text: np.ndarray, rows: np.ndarray, digests: np.ndarray
) -> tuple[int, int, int | np.int64]:
    """Parse lines, the last of which ends in a line break.

    Fills `rows`, with offsets into `text` for the two names, and `digests` with their hashes.
    Returns the numbers of rows and of lines, and the offset of a malformed line or else -1.
    """
    one, at, size = np.uint64(1), np.uint64(0), np.uint64(len(text))
    count = lines = 0
    while at < size:
        line = at
        blank = text[at] == _NEWLINE or (text[at] == _RETURN and text[at + one] == _NEWLINE)
        if text[at] != _HASH and not blank:
            chrom, at = _name(text, at)
            if at == line or text[at] != _TAB:
                return count, lines, np.int64(line)
            start, at = _position(text, at + one)
            end, name = _position(text, at)
            barcode, at = _name(text, name)
            last = text[at] == _NEWLINE or (text[at] == _RETURN and text[at + one] == _NEWLINE)
            if start < 0 or end < start or at == name or not (last or text[at] == _TAB):
                return count, lines, np.int64(line)
            rows[count, CHROM], rows[count, BARCODE] = line, name
            rows[count, START], rows[count, END] = start, end
            digests[0, count], digests[1, count] = chrom, barcode
            count += 1
        while text[at] != _NEWLINE:
            at += one
        at += one
        lines += 1
    return count, lines, -1


@numba.njit(cache=True, nogil=True)
def _look_up(
    digests: np.ndarray, values: np.ndarray, table: np.ndarray, known: int, offsets: np.ndarray
) -> int:
    """Replace each of `values` with its digest's number in a hash table, adding what is new.

    The replaced value of each new digest goes to `offsets`. Returns how many are new.
    """
    mask, new = np.uint64(len(table) - 1), 0
    for i, digest in enumerate(digests):
        slot = (digest ^ (digest >> np.uint64(32))) & mask
        while table[slot, 1] and table[slot, 0] != digest:
            slot = (slot + np.uint64(1)) & mask
        if not table[slot, 1]:
            offsets[new] = values[i]
            new += 1
            table[slot, 0], table[slot, 1] = digest, known + new
        values[i] = table[slot, 1] - np.uint64(1)
    return new


class _Names:
    """Numbers names in the order of their first appearance, telling them apart by 64-bit hash."""

    def __init__(self, what: str, limit: int) -> None:
        self.names: list[str] = []
        self._table = np.zeros((1, 2), np.uint64)  # a digest and its number plus one, or zeros
        self._what, self._limit = what, limit

    def _make_room(self, size: int) -> None:
        if 1.5 * size > len(self._table):
            old = self._table[self._table[:, 1] > 0]
            self._table = np.zeros((2 ** (2 * size).bit_length(), 2), np.uint64)
            unused = np.empty(len(old), np.int32)
            _look_up(old[np.argsort(old[:, 1]), 0], unused, self._table, 0, unused)

    def number(self, digests: np.ndarray, values: np.ndarray, text: bytes) -> None:
        """Replace `values`, the offsets of names in `text`, with the names' numbers."""
        self._make_room(len(self.names) + len(digests))
        offsets = np.empty(len(digests), np.int32)
        new = _look_up(digests, values, self._table, len(self.names), offsets)
        if len(self.names) + new > self._limit:
            raise InputError(
                f"There are over {self._limit:,} {self._what}, the limit. Check that the "
                "columns are chromosome, start, end and cell barcode."
            )
        for at in offsets[:new].tolist():
            name = text[at : text.index(b"\n", at)].partition(b"\t")[0]
            self.names.append(name.decode("utf-8", "replace").removesuffix("\r"))


def _check_bgzf_end(path: Path) -> None:
    """Catch a cut between two blocks, which leaves valid gzip, and catch other cuts early."""
    with path.open("rb") as file:
        head = file.read(len(_BGZF_END))
        if head[:4] == _BGZF_END[:4] and head[12:16] == _BGZF_END[12:16]:
            file.seek(-len(head), os.SEEK_END)
            if file.read() != _BGZF_END:
                raise InputError(
                    f"{path} is truncated: its end-of-file block is missing. "
                    "Copy or download it again."
                )


class FragmentReader:
    """Yields chunks of fragments, as rows of `CHROM`, `START`, `END` and `BARCODE`.

    The two names are numbers into `chromosomes` and `barcodes`, which grow as the file is read.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = existing(path)
        self.bytes_read = 0
        self._chromosomes = _Names(f"chromosomes in {path}", MAX_CHROMOSOMES)
        self._barcodes = _Names(f"barcodes in {path}", MAX_BARCODES)
        self.chromosomes, self.barcodes = self._chromosomes.names, self._barcodes.names

    def _texts(self) -> Iterator[bytes]:
        with open_bytes(self.path) as file:
            _check_bgzf_end(self.path)
            while text := file.read(CHUNK_BYTES) + file.readline(MAX_LINE_BYTES):
                if not text.endswith(b"\n"):
                    raise InputError(
                        f"{self.path} is truncated, or is not a fragment file: it has a line "
                        "without an end. Copy or download it again."
                    )
                self.bytes_read = os.lseek(file.fileno(), 0, os.SEEK_CUR)
                yield text.removeprefix(b"\xef\xbb\xbf")

    def __iter__(self) -> Iterator[np.ndarray]:
        lines = 0
        for text in self._texts():
            room = len(text) // len(b"1\t0\t1\tA\n") + 1
            rows, digests = np.empty((room, 4), np.int32), np.empty((2, room), np.uint64)
            count, parsed, bad = _parse(np.frombuffer(text, np.uint8), rows, digests)
            lines += parsed
            if bad >= 0:
                line = text[bad : text.index(b"\n", bad)][:80].decode("utf-8", "replace")
                raise InputError(
                    f"Line {lines + 1:,} of {self.path} is not a fragment: {line!r}. Each line "
                    "needs a chromosome, a start, an end not before it (whole numbers up to "
                    f"{MAX_POSITION:,}) and a barcode, with tabs between. Correct or remove it."
                )
            if count:
                rows, digests = rows[:count], digests[:, :count]
                self._chromosomes.number(digests[0], rows[:, CHROM], text)
                self._barcodes.number(digests[1], rows[:, BARCODE], text)
                yield rows
        if not self.barcodes:
            raise InputError(f"{self.path} holds no fragments. Check the path.")
