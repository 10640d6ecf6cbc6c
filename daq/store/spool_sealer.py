"""Turning a spool into its run file. It is safe to interrupt, and to do again."""

import fcntl
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from daq.files import PARTIAL_SUFFIX
from daq.store.records import Records
from daq.store.run_writer import CHUNK_RECORDS, write_run
from daq.store.spool import lock_path, stated_facts
from daq.store.spool_reader import INTERRUPTED, RUNNING, SpoolView, open_spool
from daq.store.spool_writer import drop

# A wide run is written in halves or quarters of a chunk, which is slower and bounds the memory.
_BATCH_BYTES = 3 << 20


class _Batches:
    """`write_run` walks its batches twice."""

    def __init__(self, spool: SpoolView) -> None:
        self._spool = spool

    def __iter__(self) -> Iterator[Records]:
        size = CHUNK_RECORDS
        while size * self._spool.row_bytes > _BATCH_BYTES:
            size //= 2
        return self._spool.batches(size)


def seal(path: Path) -> Path | None:
    """Store the run, then drop its spool. None where it holds no record or is sealed already."""
    with lock_path(path).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        sealed = _store(path.parent.parent, path) if stated_facts(path) else None
        drop(path)
    return sealed


def _store(root: Path, path: Path) -> Path | None:
    with open_spool(path) as spool:
        header = spool.header
        if header.end_reason == RUNNING:  # the lock that says so is our own
            header = replace(header, end_reason=INTERRUPTED)
        for partial in (root / header.recorded_unit).glob(f".*{header.run_id}*{PARTIAL_SUFFIX}"):
            partial.unlink()
        if not spool.count:
            return None
        raw = {stream: _in_chunks(parts) for stream, parts in spool.raw().items()}
        return write_run(root, header, _Batches(spool), spool.events(), raw)


def _in_chunks(parts: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Whole chunks, since HDF5 would compress a part of one again with each addition."""
    waiting: list[np.ndarray] = []
    for part in parts:
        joined = np.concatenate([*waiting, part])
        whole = len(joined) - len(joined) % CHUNK_RECORDS
        if whole:
            yield joined[:whole]
        waiting = [joined[whole:]]
    yield from (rest for rest in waiting if len(rest))
