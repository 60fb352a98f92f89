"""The output folder: it belongs to one command at a time, and holds the files of one run.

A hidden record lists the files that the run wrote, which tells them from the user's own.
"""

import json
import logging
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from scbridge._checks import InputError, show
from scbridge._files import clear_leftovers, files_under, scratch_folder, staged_file

logger = logging.getLogger(__name__)

RECORD, LOCK, REFERENCE_FILE = ".scbridge.json", ".scbridge.lock", "reference.npz"
_CHECKSUM_BYTES = 2**26  # enough for a table or a plot, and quick for gigabytes of counts


def fingerprint(path: Path) -> str | None:
    """Sum up a file's content, in a way that survives copying."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{zlib.crc32(file.read(_CHECKSUM_BYTES)):08x}"


def _record(folder: Path) -> dict[str, Any] | None:
    try:
        return json.loads((folder / RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None


def name_unfinished(folder: Path) -> None:
    """Warn if a run stopped while it was putting its files into `folder`."""
    if (record := _record(folder)) and not record["finished"]:
        logger.warning("The last run into %s has not finished, so files may be missing.", folder)


def _check_parent(path: Path) -> None:
    nearest = next(parent for parent in path.parents if os.path.lexists(parent))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, in the way of the results. Set another --out.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {nearest}. Set another --out.")


def check_names(
    folder: Path, names: Iterable[str], overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Refuse to write files that cannot be written, or by which something would be lost."""
    present = []
    for name in names:
        _check_parent(folder / name)
        if (folder / name).is_dir():
            raise InputError(f"{folder / name} is in the way of the results. Set another --out.")
        if os.path.lexists(folder / name):
            present.append(name)
    for path in inputs:
        if path.resolve() in [(folder / name).resolve() for name in present]:
            raise InputError(f"The results would replace the input {path}. Set another --out.")
    if present and not overwrite:
        raise InputError(
            f"{folder} already holds {show(present)}. Pass --overwrite to replace that, or set "
            "another --out."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out of `folder`. The system frees the lock of a process that dies."""
    _check_parent(folder / LOCK)
    created = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"Another scbridge command is writing to {folder}. Wait until it ends, or set "
            "another --out."
        ) from error
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # a folder that holds anything stays
                (folder / LOCK).unlink()
                for path in created:
                    path.rmdir()


class Folder:
    """A folder that this command has claimed. See `claim`."""

    def __init__(self, path: Path, earlier: dict[str, str | None], names: Sequence[str]) -> None:
        self.path = path
        #: The fingerprint of each file that a run wrote: the earlier run, until `started`.
        self.files, self.started = earlier, False
        self._replaced = [name for name in names if os.path.lexists(path / name)]

    def written(self) -> list[str]:
        """Name the files that a run wrote, and that nobody has changed since."""
        root = self.path.resolve()
        inside = [name for name in self.files if (root / name).resolve().is_relative_to(root)]
        return [name for name in inside if fingerprint(root / name) == self.files[name]]

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse further names, known only from the data, that files of the user's have."""
        ours = self.written()
        for name in names:
            check_names(self.path, [name], overwrite=True)
            if os.path.lexists(self.path / name) and name not in ours:
                raise InputError(
                    f"This run would replace {self.path / name}, which no run wrote as it is now. "
                    "Move that file, or set another --out."
                )

    @contextmanager
    def adding(self) -> Iterator[Path]:
        """Yield a scratch folder whose files move into this one once all of them are written.

        The earlier run's files go just before the first of them arrive, so that two never mix.
        """
        with scratch_folder(self.path) as scratch:
            yield scratch
            marks = {name: fingerprint(scratch / name) for name in files_under(scratch)}
            if not self.started:
                self._remove_earlier()
            targets = {name: self._unused(name) for name in marks}
            self.files |= {targets[name]: mark for name, mark in marks.items()}
            self._write_record(finished=False)
            for name, target in targets.items():
                (self.path / target).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).replace(self.path / target)

    def replace_with(self, scratch: Path, source: str) -> None:
        """Move the files of a `scratch` folder in, and the edited ones of their names aside."""
        names, ours = files_under(scratch), [source, *self.written()]
        self._write_record(finished=False)
        for name in names:
            if os.path.lexists(self.path / name) and name not in ours:
                kept = self._unused(
                    Path(name).with_suffix(f".edited{Path(name).suffix}").as_posix()
                )
                (self.path / name).replace(self.path / kept)
                logger.info("Your %s is kept as %s.", name, kept)
            self.files[name] = fingerprint(scratch / name)
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(self.path / name)
        self._write_record(finished=True)

    def finish(self) -> None:
        """Record that no more files will come."""
        if self.started:
            with suppress(OSError):  # at worst, the next command warns for nothing
                self._write_record(finished=True)

    def _write_record(self, *, finished: bool) -> None:
        with staged_file(self.path / RECORD) as path:
            text = json.dumps({"finished": finished, "files": self.files}, indent=1)
            path.write_text(text, encoding="utf-8")

    def _remove_earlier(self) -> None:
        self._write_record(finished=False)
        for name in [*self._replaced, *self.written()]:
            (self.path / name).unlink(missing_ok=True)
        for parent in {(self.path / name).parent for name in (*self._replaced, *self.files)}:
            with suppress(OSError):  # only if it is empty
                parent.rmdir()
        self.files, self.started = {}, True

    def _unused(self, name: str) -> str:
        """Step aside for a file that the user has put here during the run."""
        path = Path(name)
        others = (path.with_suffix(f".{number}{path.suffix}").as_posix() for number in count(2))
        free = name
        while os.path.lexists(self.path / free):
            free = next(others)
        if free != name:
            logger.warning("%s is not of this run, which writes %s.", self.path / name, free)
        return free


@contextmanager
def amending(path: Path, source: str) -> Iterator[Path]:
    """Yield a scratch folder whose files replace a run's, once all of them are written.

    They are made from its file `source`. Any other that the user has edited is kept beside them.
    """
    with locked(path), scratch_folder(path) as scratch:
        folder = Folder(path, (_record(path) or {}).get("files", {}), ())
        yield scratch
        folder.replace_with(scratch, source)


@contextmanager
def claim(
    path: Path, names: Sequence[str], overwrite: bool, inputs: Iterable[Path] = ()
) -> Iterator[Folder]:
    """Own a folder for the whole of a command, or refuse it before any work.

    Parameters
    ----------
    path
        The folder, which is made if need be.
    names
        The files that the command always writes. `overwrite` replaces them, whoever wrote them.
    overwrite
        Whether those files, and all that an earlier run wrote, may go.
    inputs
        The files that the command reads, which never go.
    """
    with locked(path):
        name_unfinished(path)
        for parent in {path, *((path / name).parent for name in names)}:
            clear_leftovers(parent)
        earlier = (_record(path) or {}).get("files", {})
        earlier.pop(REFERENCE_FILE, None)  # a stored record may list it, but no run wrote it
        folder = Folder(path, earlier, names)
        check_names(path, dict.fromkeys([*names, *folder.written()]), overwrite, inputs)
        yield folder
        folder.finish()
