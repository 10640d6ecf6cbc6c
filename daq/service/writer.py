"""The writer process: the only part of the daemon that waits on the disk.

It keeps nothing that the sampler does not still have, so it can be killed and started again.
"""

import errno
import os
import pickle
import signal
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

from daq.files import make_folder
from daq.service.batch import Batch, Receipt
from daq.service.journal import CURSOR, RESERVE_BYTES, STATE, Journal
from daq.store.spool import RunPart, spool_path
from daq.store.spool_writer import SpoolWriter, drop_empty

# Records leave this much free, so that they never use up the journal's released reserve.
_FLOOR_BYTES = 2 * RESERVE_BYTES


class Writer:
    """`device` is the number of the disk that the store was on at launch."""

    def __init__(self, root: Path, bench: str, device: int) -> None:
        self._root, self._journal = root, Journal(root, bench)
        self._spools: dict[str, SpoolWriter] = {}
        self._has_reserve = False
        self._device = device
        drop_empty(root)

    def write(self, batch: Batch) -> Receipt:
        journal_problem = runs_problem = ""
        free_bytes, lacks_state = None, False
        try:
            if not self._journal.has_state():
                self._replace_missing_store()
                lacks_state = batch.state is None
            self._write_journal(batch)
        except OSError as error:
            journal_problem = _reason(error)
            with suppress(OSError):
                self._has_reserve = False
                self._journal.release_reserve()
        try:
            disk = os.statvfs(self._journal.folder)
            free_bytes = disk.f_bavail * disk.f_frsize
            self._write_runs(batch, free_bytes, bool(disk.f_flag & os.ST_RDONLY))
        except (OSError, sqlite3.Error) as error:
            runs_problem = _reason(error)
        return Receipt(journal_problem, runs_problem, free_bytes, lacks_state)

    def _replace_missing_store(self) -> None:
        """Begin again where the store was moved or deleted, but wait for a disk that is gone."""
        folder = self._journal.folder
        if not folder.exists():
            while self._spools:
                self._spools.popitem()[1].close()
            if next(each for each in folder.parents if each.exists()).stat().st_dev == self._device:
                make_folder(folder)

    def _write_journal(self, batch: Batch) -> None:
        if batch.state is not None:
            self._journal.save(STATE, batch.state)
        if batch.log:
            self._journal.append(batch.log)

    def _write_runs(self, batch: Batch, free_bytes: int, read_only: bool) -> None:
        if read_only or free_bytes < _FLOOR_BYTES:
            code = errno.EROFS if read_only else errno.ENOSPC
            raise OSError(code, os.strerror(code))
        if not self._has_reserve and free_bytes > _FLOOR_BYTES + 2 * RESERVE_BYTES:
            self._journal.keep_reserve()
            self._has_reserve = True
        for part in batch.parts:
            self._write_part(part)
        if batch.cursor is not None:
            self._journal.save(CURSOR, batch.cursor)

    def _write_part(self, part: RunPart) -> None:
        spool = self._spools.pop(part.run_id, None) or SpoolWriter(
            spool_path(self._root, part.run_id), len(part.identity["header"]["channels"])
        )
        try:
            spool.write(part)
        except BaseException:
            spool.close()
            raise
        if "end_reason" in part.facts:
            spool.close()
        else:
            self._spools[part.run_id] = spool


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def main() -> None:
    # The sampler says when to stop, by closing the pipe after its last batch.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    writer = Writer(Path(sys.argv[1]), sys.argv[2], os.fstat(int(sys.argv[3])).st_dev)
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            receipt = writer.write(pickle.load(sys.stdin.buffer))
            os.write(sys.stdout.fileno(), pickle.dumps(receipt))
    # Closing an open spool would remove the files that let it be read from a read-only disk.
    os._exit(0)


if __name__ == "__main__":
    main()
