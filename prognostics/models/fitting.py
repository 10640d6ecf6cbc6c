"""Running many fits in parallel, with progress, so that an interruption loses little."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from multiprocessing import parent_process
from pathlib import Path

import joblib
import numpy as np

from prognostics.models.archive import read_state, write_state
from prognostics.models.catalog import family_of, without_sklearn
from prognostics.models.interface import Job, State
from prognostics.models.workers import in_parallel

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


def _fit(job: Job) -> State:
    with without_sklearn() if parent_process() else nullcontext():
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
