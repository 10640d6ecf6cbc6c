"""Reading many files on every core. HDF5 serves one thread at a time, so it takes processes."""

import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from daq.errors import StoreError

Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST_PER_PROCESS_S = 0.5
_BATCH_S = 0.05


def across_cores(
    work: Callable[[Item], Result], items: Sequence[Item], expected_s: float
) -> Generator[Result | StoreError, None, None]:
    """As `map`, with a file's fault in place of its result. `map` would take about `expected_s`."""
    attempt = functools.partial(_attempt, work)
    # Only a fork spares a user's script from being run again, and only a lone thread forks safely.
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    cores = len(os.sched_getaffinity(0)) if may_fork else 1
    processes = min(cores, len(items), int(expected_s / _LEAST_PER_PROCESS_S))
    if processes < 2:
        yield from map(attempt, items)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(processes, get_context("fork"), _end_with_parent)
    try:
        # The workers inherit this mask, and so leave Ctrl-C to us.
        former = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            results = pool.map(
                attempt, items, chunksize=1 + int(len(items) * _BATCH_S / expected_s)
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, former)
        yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(work: Callable[[Item], Result], item: Item) -> Result | StoreError:
    try:
        return work(item)
    except StoreError as error:
        return error


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
