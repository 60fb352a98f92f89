"""Sharing out the rows of a file among processes."""

import os
import signal
import sys
from collections.abc import Callable, Generator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from multiprocessing import current_process, get_context, parent_process
from threading import Thread
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

_WORKERS, _PARTS_FOR_A_WORKER = 8, 4
_job: list[Callable[[np.ndarray], Any]] = []


def _end_with(parent: Any) -> None:
    parent.join()
    os._exit(1)


def _start_worker(job: Callable[[np.ndarray], Any]) -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    Thread(target=_end_with, args=[parent_process()], daemon=True).start()  # unless it is killed
    _job.append(job)


def _work(part: np.ndarray) -> Any:
    return _job[0](part)


def each(
    job: Callable[[np.ndarray], Any], parts: list[np.ndarray], *, from_file: bool
) -> Generator[Any]:
    """Do a job for each part. HDF5 reads on one thread, so only processes can share the work."""
    n_workers = min(torch.get_num_threads(), _WORKERS, len(parts) // _PARTS_FOR_A_WORKER)
    can_fork = from_file and sys.platform == "linux" and not current_process().daemon
    if n_workers < 2 or not can_fork or torch.cuda.is_initialized():
        yield from map(job, parts)
        return
    with ProcessPoolExecutor(n_workers, get_context("fork"), _start_worker, (job,)) as pool:
        try:
            yield from pool.map(_work, parts)
        except BrokenProcessPool as error:
            raise MemoryError("A process that was reading cells was killed.") from error
