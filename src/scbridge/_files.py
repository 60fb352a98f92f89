"""Writing files whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all of them are written.

    Each file replaces its namesake in one rename. Other files in `folder` are left alone.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        for file in sorted(path for path in Path(scratch).rglob("*") if path.is_file()):
            target = folder / file.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once it is written."""
    with staged_folder(path.parent) as scratch:
        yield scratch / path.name
