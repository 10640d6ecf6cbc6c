"""Running many fits in parallel, with progress, so that an interruption loses little."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from joblib.externals.loky.backend import resource_tracker as loky_tracker

from prognostics.models.archive import read_state, write_state
from prognostics.models.catalog import family_of
from prognostics.models.interface import Job, State

Progress = Callable[[float], None]
_POLL_S = 0.25


def fit_all(
    jobs: Sequence[Job], workers: int, folder: Path | None, progress: Progress | None
) -> list[State]:
    """Each job's fitted state. With a `folder`, finished fits and checkpoints are kept there."""
    threads = max(1, joblib.cpu_count() // len(jobs)) if workers != 1 or len(jobs) == 1 else 1
    if folder is None:
        tasks = [joblib.delayed(_fit)(replace(job, threads=threads)) for job in jobs]
        return list(in_parallel(tasks, workers))
    folder.mkdir(parents=True, exist_ok=True)
    with _watched(folder / "progress", len(jobs), progress):
        tasks = [
            joblib.delayed(_fit_once)(replace(job, threads=threads), folder, number)
            for number, job in enumerate(jobs)
        ]
        return list(in_parallel(tasks, workers))


def in_parallel(tasks: Sequence[object], workers: int, *, ordered: bool = True) -> Iterator[Any]:
    """The results of `joblib.delayed` tasks, as they come."""
    processes = min(joblib.effective_n_jobs(workers), len(tasks) or 1)
    return_as = "generator" if ordered else "generator_unordered"
    parallel = joblib.Parallel(processes, return_as=return_as, batch_size=1, max_nbytes=None)
    is_interruptible = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if processes == 1 or sys.platform == "win32" or not is_interruptible:
        yield from parallel(tasks)
        return
    # Ctrl-C reaches workers too, and one that is still starting would print a traceback. So they
    # inherit a mask against it, it waits until they are launched, and then joblib ends them.
    resource_tracker.ensure_running()  # starting a tracker lifts the mask
    loky_tracker.ensure_running()
    held_back: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: held_back.append(number))
    former_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        results = parallel(tasks)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, former_mask)
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if held_back:
        time.sleep(_POLL_S)  # joblib's thread fails if it is stopped before it has queued the tasks
        results.throw(KeyboardInterrupt())
    yield from results


def _fit(job: Job) -> State:
    return family_of(job.name).fit(job).state()


def _fit_once(job: Job, folder: Path, number: int) -> State:
    done = np.memmap(folder / "progress", np.float64, "r+")

    def note(fraction: float) -> None:
        done[number] = fraction

    finished = folder / f"{number}.fit"
    if not finished.exists():
        checkpoint = folder / f"{number}.checkpoint"
        write_state(finished, _fit(replace(job, checkpoint=checkpoint, progress=note)))
    note(1)
    return read_state(finished)


@contextmanager
def _watched(path: Path, count: int, progress: Progress | None) -> Iterator[None]:
    """Workers are other processes, so they report through a small shared file."""
    np.zeros(count).tofile(path)
    stop = threading.Event()

    def watch() -> None:
        while progress and not stop.wait(_POLL_S):
            progress(float(np.fromfile(path).mean()))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
