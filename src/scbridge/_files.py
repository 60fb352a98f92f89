"""Writing files whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PARTIAL = ".partial-"


@contextmanager
def _owned(scratch: Path, *, blocking: bool) -> Iterator[None]:
    """Hold a scratch folder's lock, which the system frees if the process dies, and clear up."""
    lock = scratch.with_name(f"{scratch.name}.lock")
    with FileLock(lock).acquire(blocking=blocking):
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):  # Windows removes it on release
                lock.unlink()


def clear_leftovers(folder: Path) -> None:
    """Remove the scratch folders of processes that were killed, and not those of living ones."""
    pattern = _PARTIAL + "[a-z0-9_]" * 8
    for path in [*folder.glob(f"{pattern}/"), *folder.glob(f"{pattern}.lock")]:
        with suppress(OSError), _owned(path.with_suffix(""), blocking=False):
            pass


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, which is removed afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    clear_leftovers(folder)
    scratch = folder / f"{_PARTIAL}{secrets.token_hex(4)}"
    with _owned(scratch, blocking=True):
        scratch.mkdir()
        yield scratch


def saved_file(path: str | Path, name: str) -> Path:
    """Give the file `name` in a folder, or `path` if it names such a file itself."""
    path = Path(path).expanduser()
    is_file = path.name == name or (path.is_file() and path.suffix == Path(name).suffix)
    return path if is_file and not path.is_dir() else path / name


def files_under(folder: Path) -> list[str]:
    """Name the files at any depth of `folder`, relative to it."""
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all of them are written.

    Each file replaces its namesake in one rename. Other files in `folder` are left alone.
    """
    folder = folder.expanduser()
    with scratch_folder(folder) as scratch:
        yield scratch
        for name in files_under(scratch):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once it is written."""
    with staged_folder(path.parent) as scratch:
        yield scratch / path.name
