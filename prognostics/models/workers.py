"""Running tasks in worker processes, which leave Ctrl-C to the process that started them."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from multiprocessing import resource_tracker
from typing import Any

import joblib
import numpy as np
from joblib.externals.loky.backend import resource_tracker as loky_tracker
from joblib.externals.loky.process_executor import TerminatedWorkerError

from daq.errors import DeviceError
from daq.launch import collect_seldom

_QUEUEING_S = 0.25
_Results = Generator[Any, None, None]


def in_parallel(tasks: Sequence[object], workers: int, *, ordered: bool = True) -> Iterator[Any]:
    """The results of `joblib.delayed` tasks, as they come."""
    processes = min(joblib.effective_n_jobs(workers), len(tasks) or 1)
    return_as = "generator" if ordered else "generator_unordered"
    parallel = joblib.Parallel(
        processes, return_as=return_as, batch_size=1, max_nbytes=None, initializer=_start_worker
    )
    may_shield = (
        sys.platform != "win32"
        and threading.current_thread() is threading.main_thread()
        and callable(signal.getsignal(signal.SIGINT))
    )
    launch = partial(parallel, tasks)
    try:
        yield from _shielded(launch) if processes > 1 and may_shield else launch()
    except TerminatedWorkerError as error:
        raise DeviceError(
            "A worker process was killed, most likely for lack of memory. Free some, or use fewer "
            "cores with LOKY_MAX_CPU_COUNT=1, and run the same command again."
        ) from error


def _start_worker() -> None:
    collect_seldom()
    # Once glibc has freed a block this large, it stops giving each step's tensors back to the
    # kernel, only to fault them in again.
    np.empty(30 << 20, np.uint8)


def _shielded(launch: Callable[[], _Results]) -> _Results:
    """Ctrl-C reaches workers too, and one that is still starting would print a traceback.

    So they inherit a mask against it, it waits until they are launched, and then joblib ends them.
    """
    resource_tracker.ensure_running()  # starting a tracker lifts the mask
    loky_tracker.ensure_running()
    held_back: list[int] = []
    former_handler = signal.signal(signal.SIGINT, lambda number, _: held_back.append(number))
    former_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        results = launch()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, former_mask)
        signal.signal(signal.SIGINT, former_handler)
    if held_back:
        time.sleep(_QUEUEING_S)  # joblib's thread fails if it is stopped before it has queued tasks
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as interrupt:
            results.throw(interrupt)
    return results
