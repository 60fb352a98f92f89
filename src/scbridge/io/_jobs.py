"""One job for each sample, on threads or on whichever backend of joblib the user has chosen."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from logging.handlers import QueueHandler
from numbers import Integral
from queue import Queue
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from scbridge._checks import InputError

T = TypeVar("T")

_MAX_THREADS = 4  # by default; each holds a sample in memory, and its fragments on disk


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def _run(
    caller: tuple[str, int], sample: str, function: Callable[..., T], *arguments: Any
) -> tuple[str, T, list[logging.LogRecord]]:
    """Run one job. In another process than the caller's, keep what it logs for the caller."""
    records: Queue[logging.LogRecord] = Queue()
    logger, handler = logging.getLogger("scbridge"), QueueHandler(records)
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    if _process() != caller:
        logger.addHandler(handler)
    try:
        result = function(*arguments)
    except InputError as error:
        raise InputError(f"Sample {sample!r}: {error}") from error
    finally:
        logger.removeHandler(handler)
    return sample, result, [records.get() for _ in range(records.qsize())]


@dataclass
class Jobs:
    """How many samples are worked on at once, and whether a bar counts the finished ones."""

    n_jobs: int | None
    progress: bool

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(
                f"`n_jobs` must be a number of samples, or -1 for one on each core, not "
                f"{self.n_jobs!r}."
            )

    def run(
        self, title: str, function: Callable[..., T], arguments: Mapping[str, tuple[Any, ...]]
    ) -> Iterator[tuple[str, T]]:
        """Call `function` with each sample's arguments, and yield the results as they finish."""
        several = len(arguments) > 1
        n_jobs = self.n_jobs or get_active_backend()[1] or min(_MAX_THREADS, cpu_count())
        # Threads start at once, and both decompressing and counting release the GIL.
        parallel = Parallel(
            n_jobs if several else 1,
            prefer="threads",
            batch_size=1,
            return_as="generator_unordered",
        )
        calls = (delayed(_run)(_process(), s, function, *given) for s, given in arguments.items())
        columns = title, BarColumn(), MofNCompleteColumn(), "samples", TimeElapsedColumn()
        hidden = not (self.progress and several)
        with Progress(
            *columns, console=Console(stderr=True), transient=True, disable=hidden
        ) as bar:
            task = bar.add_task(title, total=len(arguments))
            for sample, result, records in parallel(calls):
                for record in records:
                    if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                        logger.handle(record)
                bar.advance(task)
                yield sample, result
