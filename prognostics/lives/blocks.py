"""One run condensed to block means. Sealed runs are condensed once, and then cached."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from daq.files import atomic_path
from daq.store.header import StoredRun
from daq.store.operating import OperatingClock
from daq.store.records import Floats, Records
from daq.store.store import Store
from prognostics.lives.life import BLOCK_S

# A table has one row per block: its end time, its span, then each channel in the header's order.
TIME, SPAN, FIRST_CHANNEL = 0, 1, 2
_FILTERED_RECORDS = 5  # per block: where there are fewer, each is already a summary
_BATCH_VALUES = 1 << 22
_CACHE_FOLDER = Path(".cache", "blocks-1")


class BlockTables:
    """The tables of a store's runs. Of a run still being recorded, only new records are read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._growing: dict[str, _Condenser] = {}

    def of(self, run: StoredRun) -> Floats:
        if run.path.suffix != ".h5":
            condenser = self._growing.setdefault(run.header.run_id, _Condenser(run))
            return self._condense(run, condenser)
        self._growing.pop(run.header.run_id, None)
        cache = self._store.root / _CACHE_FOLDER / f"{run.path.stem}-{run.records}.npy"
        with contextlib.suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(cache))
        table = self._condense(run, _Condenser(run))
        with contextlib.suppress(OSError):  # a read-only store still works
            cache.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(cache, durable=False) as scratch, scratch.open("wb") as file:
                np.save(file, table)
        return table

    def _condense(self, run: StoredRun, condenser: "_Condenser") -> Floats:
        for records in self._batches(run, condenser.records):
            condenser.add(records)
        return condenser.table()

    def _batches(self, run: StoredRun, first: int) -> Iterator[Records]:
        size = _BATCH_VALUES // max(len(run.header.channels), 1)
        for begin in range(first, run.records, size):
            rows = slice(begin, min(begin + size, run.records))
            yield self._store.records(run, rows=rows, quality=False)


class _Condenser:
    """Sums a run's records by block, batch after batch."""

    def __init__(self, run: StoredRun) -> None:
        self.records = 0
        self._names = [channel.name for channel in run.header.channels]
        self._in_cycles = run.header.time_units == "cycle"
        self._clock = OperatingClock(run.header.rate_hz)
        self._turned_s = 0.0
        self._filters = not self._in_cycles and run.header.rate_hz * BLOCK_S >= _FILTERED_RECORDS
        self._last_two: dict[str, Floats] = {}
        self._parts: list[tuple[Floats, Floats, Floats, Floats]] = []

    def add(self, records: Records) -> None:
        self.records += len(records.time)
        span = np.ones(len(records.time)) if self._in_cycles else self._clock.advance(records)
        turning = span > 0
        if not turning.any():
            return
        span, time = span[turning], records.time[turning]
        turned_s = self._turned_s + np.cumsum(span)
        self._turned_s = float(turned_s[-1])
        block = time if self._in_cycles else np.ceil(turned_s / BLOCK_S - 1e-6)
        firsts, lasts = _edges(block)
        sums, counts = [np.add.reduceat(span, firsts)], []
        for name in self._names:
            values = self._despiked(name, records.values[name])[turning]
            valid = np.isfinite(values)
            sums.append(np.add.reduceat(np.where(valid, values, 0), firsts, dtype=np.float64))
            counts.append(np.add.reduceat(valid, firsts, dtype=np.float64))
        self._parts.append((block[firsts], time[lasts], np.array(sums).T, np.array(counts).T))

    def _despiked(self, name: str, values: Floats) -> Floats:
        """A trailing median of three, so that one wild record does not move a block's mean."""
        if not self._filters:
            return values
        padded = np.concatenate([self._last_two.get(name, values[[0, 0]]), values])
        self._last_two[name] = padded[-2:].copy()
        low, high = np.minimum(padded[:-2], padded[1:-1]), np.maximum(padded[:-2], padded[1:-1])
        return np.where(np.isnan(low), values, np.clip(values, low, high))

    def table(self) -> Floats:
        if not self._parts or not self._names:
            return np.empty((0, FIRST_CHANNEL + len(self._names)))
        block, time, sums, counts = map(np.concatenate, zip(*self._parts, strict=True))
        firsts, lasts = _edges(block)  # a block may straddle two batches
        sums, counts = np.add.reduceat(sums, firsts), np.add.reduceat(counts, firsts)
        means = sums[:, 1:] / np.where(counts > 0, counts, np.nan)
        return np.column_stack([time[lasts], sums[:, 0], means])


def _edges(block: Floats) -> tuple[np.ndarray, np.ndarray]:
    firsts = np.flatnonzero(np.diff(block, prepend=np.nan) != 0)
    return firsts, np.append(firsts[1:], len(block)) - 1
