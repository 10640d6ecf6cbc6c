"""The headers of one folder's run files, cached so that listing them needs no HDF5.

The cache is only ever a shortcut: one that is missing, stale, damaged or unwritable costs time.
"""

import contextlib
import json
import os
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

from daq import __version__
from daq.channels import Channel
from daq.errors import StoreError
from daq.files import atomic_path
from daq.store.header import RunHeader, StoredRun

SUFFIX = ".h5"
_FIELDS = [entry.name for entry in fields(RunHeader)]
# Most runs of a unit have these in common, and they are long.
_SHARED = ("channels", "bench_file", "calibration")
_LAYOUT = [__version__, *_FIELDS]


def run_files(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as files:
        return [file for file in files if file.name.endswith(SUFFIX) and file.name[0] != "."]
    return []


def named_run_id(file_name: str) -> str:
    """The run ID in a file's name, which is all that is known of a damaged file."""
    return file_name.removesuffix(SUFFIX).partition("-")[2] or file_name


class FolderIndex:
    """`runs` are the readable files, and `damaged` has a message for each other, by run ID."""

    def __init__(self, folder: Path) -> None:
        self._path = folder.parent / ".cache" / "index" / f"{folder.name}.json"
        cached = self._load()
        self._shared: list[dict[str, Any]] = cached.get("shared", [])
        self._rows: dict[str, list[Any]] = {}
        self.runs: list[StoredRun] = []
        self.damaged: dict[str, str] = {}
        known = cached.get("rows", {})
        for file in sorted(run_files(folder), key=lambda file: file.name):
            try:
                self._add(folder / file.name, file, known.get(file.name))
            except StoreError as error:
                self.damaged[named_run_id(file.name)] = str(error)
        if self._rows != known:
            self._save()

    def operating_s_until(self, run: StoredRun, offset: float) -> float:
        """The seconds of turning in the run's records up to time `offset`."""
        known: dict[str, float] = self._rows[run.path.name][-1]
        if repr(offset) not in known:
            from daq.store.operating import operating_s_until
            from daq.store.run_reader import read_records

            records = read_records(run.path, ["rpm"])
            known[repr(offset)] = operating_s_until(records, run.header.rate_hz, offset)
            self._save()
        return known[repr(offset)]

    def _add(self, path: Path, file: os.DirEntry[str], row: list[Any] | None) -> None:
        try:
            status = file.stat()
        except OSError as error:
            raise StoreError(f"{path} cannot be read ({error.strerror}).") from error
        stamp = [status.st_size, status.st_mtime_ns]
        if row is None or row[0] != stamp:
            row = [stamp, *self._read(path), {}]
        self._rows[file.name] = row
        _, shared, own, totals, _ = row
        self.runs.append(StoredRun(path, RunHeader(**self._shared[shared], **own), *totals))

    def _read(self, path: Path) -> tuple[int, dict[str, Any], list[float]]:
        from daq.store.run_reader import read_header

        run = read_header(path)
        own = {name: value for name, value in vars(run.header).items() if value is not None}
        shared = {name: own.pop(name) for name in _SHARED}
        if shared not in self._shared:
            self._shared.append(shared)
        return self._shared.index(shared), own, [run.records, run.last_time, run.operating_s]

    def _load(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError):
            checksum, _, text = self._path.read_bytes().partition(b"\n")
            cached: dict[str, Any] = json.loads(text) if int(checksum) == zlib.crc32(text) else {}
            if cached.get("layout") == _LAYOUT:
                for shared in cached["shared"]:
                    shared["channels"] = tuple(Channel(*each) for each in shared["channels"])
                return cached
        return {}

    def _save(self) -> None:
        text = json.dumps({"layout": _LAYOUT, "shared": self._shared, "rows": self._rows}).encode()
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(self._path, durable=False) as scratch:
                scratch.write_bytes(b"%d\n%b" % (zlib.crc32(text), text))
