"""What a command prints: its progress, and one message for a mistake."""

import gc
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache, wraps
from inspect import Parameter, Signature, signature
from types import ModuleType
from typing import Any, TextIO

import typer

from scbridge._checks import InputError
from scbridge.cli._options import Settings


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


@cache
def _import_steps() -> ModuleType:
    """Import the commands' work. It stays to the end, so the garbage collector can pass it by."""
    gc.disable()
    try:
        import matplotlib

        matplotlib.use("agg")
        from scbridge.cli import _steps
    finally:
        gc.freeze()
        gc.enable()
    return _steps


@contextmanager
def workflow() -> Iterator[ModuleType]:
    """Give the commands' work, and show its progress and its errors."""
    steps = _import_steps()
    from scbridge.cli._steps.output import OutputError

    try:
        # scvi-tools' own handler writes colour codes even into a pipe.
        with _plain_log("scbridge", sys.stderr), _plain_log("scvi", sys.stdout):
            yield steps
    except InputError as error:
        options = {field.name for field in fields(Settings)} | {"key", "groupby"}
        raise _fail(_as_flags(str(error), options)) from error
    except (OutputError, OSError) as error:
        raise _fail(str(error)) from error
    except MemoryError as error:
        raise _fail("Out of memory. Pass --backed, or a lower --max-cells.") from error


def with_settings(*taken: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of some names or panels. It gets its work, and their values."""
    options = {
        f.name: Parameter(f.name, Parameter.KEYWORD_ONLY, default=option, annotation=f.type)
        for f in fields(Settings)
        if {f.name, (option := f.metadata["option"]).rich_help_panel} & set(taken)
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**typed: Any) -> None:
            values = {name: typed.pop(name) for name in options}
            if "out" in values:
                values["out"] = values["out"].expanduser()
            with workflow() as work:
                command(work, Settings(**values), **typed)

        own = list(signature(command).parameters.values())[2:]
        run.__signature__ = Signature([*own, *options.values()])  # type: ignore[attr-defined]
        return run

    return decorate
