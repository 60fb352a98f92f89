"""What a command prints: its progress, and one message for a mistake."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from types import ModuleType
from typing import Any, TextIO

import typer

from scbridge._checks import InputError


def _as_flags(message: str, options: set[str]) -> str:
    """Turn the keywords that a message names into the options that set them."""

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in options:
            return match.group()
        if (name, value) == ("peaks", "False"):
            return "--no-peaks"
        return f"--{name.replace('_', '-')}{f' {value}' if value else ''}"

    return re.sub(r"`(\w+)(?:='?(\w+)'?)?`", flag, message)


def _fail(message: str) -> typer.Exit:
    typer.echo(f"Error: {message}", err=True)
    return typer.Exit(1)


@contextmanager
def _plain_log(name: str, stream: TextIO) -> Iterator[None]:
    logger = logging.getLogger(name)
    handlers, level = logger.handlers, logger.level
    logger.handlers = [logging.StreamHandler(stream)]
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


@contextmanager
def workflow() -> Iterator[ModuleType]:
    """Import the commands' work, and show its progress and its errors."""
    import matplotlib

    matplotlib.use("agg")
    from scbridge.cli import _steps
    from scbridge.cli._steps.output import OutputError

    try:
        # scvi-tools' own handler writes colour codes even into a pipe.
        with _plain_log("scbridge", sys.stderr), _plain_log("scvi", sys.stdout):
            yield _steps
    except InputError as error:
        options = {field.name for field in fields(_steps.Settings)} | {"key", "groupby"}
        raise _fail(_as_flags(str(error), options)) from error
    except (OutputError, OSError) as error:
        raise _fail(str(error)) from error
    except MemoryError as error:
        raise _fail("Out of memory. Pass --backed, or a lower --max-cells.") from error


def settings(work: ModuleType, arguments: dict[str, Any]) -> Any:
    """Collect a command's options."""
    options = {f.name: arguments[f.name] for f in fields(work.Settings) if f.name in arguments}
    plain = {k: str(v) if isinstance(v, str) else v for k, v in options.items()}  # no enums
    return work.Settings(**plain | {"out": options["out"].expanduser()})
