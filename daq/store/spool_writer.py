"""Appending to a run's spool, one durable transaction at a time."""

import fcntl
import json
import math
import sqlite3
import struct
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from daq.channels import Quality
from daq.errors import StoreError
from daq.files import make_folder, sync_folder
from daq.store.spool import FOLDER, SUFFIX, RunPart, lock_path, read_facts, row_format, stated_facts

_TABLES = (
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "blocks (first_row INTEGER PRIMARY KEY, rows BLOB NOT NULL)",
    "events (time REAL NOT NULL, type TEXT NOT NULL, text TEXT NOT NULL)",
    "raw (stream TEXT NOT NULL, origin_s REAL NOT NULL, samples BLOB NOT NULL)",
)
_FILLER_ROWS = 1000
_TIME = struct.Struct("<d")


class SpoolWriter:
    """Holds the run's lock until it is closed. After an error, close it and open another."""

    def __init__(self, path: Path, channels: int) -> None:
        self._channels, self._row = channels, row_format(channels)
        make_folder(path.parent)
        with ExitStack() as stack:
            fcntl.flock(stack.enter_context(lock_path(path).open("ab")), fcntl.LOCK_EX)
            self._database = stack.enter_context(closing(sqlite3.connect(path)))
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "cache_size = 32"):
                self._database.execute(f"PRAGMA {pragma}")
            with self._database:
                self._database.execute("BEGIN")
                for table in _TABLES:
                    self._database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            sync_folder(path.parent)
            self._token = read_facts(self._database).get("token")
            self._count, self._last_time_s = 0, 0.0
            last = "SELECT * FROM blocks ORDER BY first_row DESC LIMIT 1"
            for first_row, rows in self._database.execute(last):
                self._note_end(first_row, rows)
            self.close = stack.pop_all().close

    def write(self, part: RunPart) -> None:
        if part.token == self._token:
            return
        with self._database as database:
            for first_row, rows in part.blocks:
                self._add(first_row, rows)
            if part.records is not None:
                database.execute("DELETE FROM blocks WHERE first_row >= ?", [part.records])
                database.execute(
                    "UPDATE blocks SET rows = substr(rows, 1, (? - first_row) * ?) "
                    "WHERE first_row = (SELECT max(first_row) FROM blocks)",
                    [part.records, self._row.size],
                )
            if part.events:
                database.executemany("INSERT INTO events VALUES (?, ?, ?)", part.events)
            if part.raw:
                database.executemany("INSERT INTO raw VALUES (?, ?, ?)", part.raw)
            facts = {**({} if self._token else part.identity), **part.facts, "token": part.token}
            database.executemany(
                "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) "
                "DO UPDATE SET value = excluded.value",
                [(name, json.dumps(value)) for name, value in facts.items()],
            )
        self._token = part.token

    def _add(self, first_row: int, rows: bytearray) -> None:
        if first_row > self._count:
            self._fill_gap(first_row, _TIME.unpack_from(rows)[0])
        known_bytes = (self._count - first_row) * self._row.size
        if known_bytes:
            self._complete(first_row, rows[:known_bytes])
        if len(rows) > known_bytes:
            self._append(rows[known_bytes:])

    def _append(self, rows: bytes | bytearray) -> None:
        self._database.execute("INSERT INTO blocks VALUES (?, ?)", [self._count, rows])
        self._note_end(self._count, rows)

    def _note_end(self, first_row: int, rows: bytes | bytearray) -> None:
        self._count = first_row + len(rows) // self._row.size
        self._last_time_s = _TIME.unpack_from(rows, len(rows) - self._row.size)[0]

    def _fill_gap(self, next_row: int, next_time_s: float) -> None:
        nothing = (*[math.nan] * self._channels, bytes([Quality.MISSED]) * self._channels)
        step_s = (next_time_s - self._last_time_s) / (next_row - max(self._count - 1, 0))
        while self._count < next_row:
            rows = range(self._count, min(self._count + _FILLER_ROWS, next_row))
            times_s = (round(next_time_s - (next_row - row) * step_s, 9) for row in rows)
            self._append(b"".join(self._row.pack(time_s, *nothing) for time_s in times_s))

    def _complete(self, first_row: int, rows: bytearray) -> None:
        """Put late rows over their stand-ins, keeping each value that only a stand-in has."""
        size = self._row.size
        stop_row = first_row + len(rows) // size
        blocks = self._database.execute(
            "SELECT * FROM blocks WHERE first_row < ? "
            "AND first_row >= (SELECT max(first_row) FROM blocks WHERE first_row <= ?)",
            [stop_row, first_row],
        )
        for block_row, stored in blocks.fetchall():
            block = bytearray(stored)
            for row in range(
                max(block_row, first_row), min(block_row + len(block) // size, stop_row)
            ):
                *old, old_flags = self._row.unpack_from(block, (row - block_row) * size)
                *new, new_flags = self._row.unpack_from(rows, (row - first_row) * size)
                flags = bytearray(new_flags)
                for column, flag in enumerate(new_flags):
                    if flag == Quality.MISSED:
                        new[1 + column], flags[column] = old[1 + column], old_flags[column]
                self._row.pack_into(block, (row - block_row) * size, *new, flags)
            self._database.execute(
                "UPDATE blocks SET rows = ? WHERE first_row = ?", [block, block_row]
            )


def drop(path: Path) -> None:
    """Remove a spool whose lock is held."""
    # The database goes first: without its log it would pass for a shorter run.
    path.unlink(missing_ok=True)
    sync_folder(path.parent)
    for leftover in (f"{path}-wal", f"{path}-shm", f"{path}-journal", lock_path(path)):
        Path(leftover).unlink(missing_ok=True)


def drop_empty(root: Path) -> None:
    """Remove what a crash left of spools that had no commit yet, or were half removed."""
    for lock_file in (root / FOLDER).glob(lock_path(Path("*")).name):
        path = lock_file.with_suffix(SUFFIX)
        with suppress(OSError, StoreError), lock_file.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not stated_facts(path):
                drop(path)
