"""Reading a sealed HDF5 run file."""

import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d

from daq.channels import Channel
from daq.errors import StoreError
from daq.store import hdf5
from daq.store.header import FORMAT_VERSION, Event, RunHeader, StoredRun
from daq.store.records import Records

_CHECK_RECORDS = 1 << 17
_TEXT_FIELDS = {entry.name for entry in fields(RunHeader)} - {"rate_hz", "clock_synchronized"}


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    try:
        # Through a Python file, HDF5 takes no lock. Locks fail on some network drives, and
        # `locking=False` fails while a notebook has the same run open.
        with path.open("rb", buffering=0) as raw, h5py.File(raw, "r", rdcc_nbytes=0) as file:
            version = int(hdf5.get_attribute(file.id, "format_version"))
            if version > FORMAT_VERSION:
                raise StoreError(
                    f"{path} is in run format {version}, and this Propbench reads up to "
                    f"{FORMAT_VERSION}. Upgrade Propbench."
                )
            yield file
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise StoreError(
            f"{path} is damaged or is not a run file ({error}). Restore it from a copy."
        ) from error


def _dataset(file: h5py.File, name: str) -> Any:
    return h5d.open(file.id, name.encode())


def read_header(path: Path) -> StoredRun:
    with _open(path) as file:
        return _header(path, file)


def _header(path: Path, file: h5py.File) -> StoredRun:
    time, present = _dataset(file, "time"), set(file.attrs)
    stated: dict[str, Any] = {
        name: hdf5.get_text(file.id, name) for name in _TEXT_FIELDS if name in present
    }
    if "started_at" in stated:
        datetime.fromisoformat(stated["started_at"])
    datasets = {name: _dataset(file, f"channels/{name}") for name in file["channels"]}
    stated |= {
        "rate_hz": float(hdf5.get_attribute(file.id, "rate_hz")),
        "clock_synchronized": bool(hdf5.get_attribute(file.id, "clock_synchronized")),
        "time_units": hdf5.get_text(time, "units"),
        "channels": tuple(
            Channel._make([name, *(hdf5.get_text(dataset, key) for key in Channel._fields[1:])])
            for name, dataset in datasets.items()
        ),
    }
    last_time = float(hdf5.read_values(time, slice(-1, None)).sum())
    operating_s = float(hdf5.get_attribute(file.id, "operating_s"))
    return StoredRun(path, RunHeader(**stated), time.shape[0], last_time, operating_s)


def read_records(
    path: Path,
    channels: Collection[str] | None = None,
    rows: slice = slice(None),
    quality: bool = True,
) -> Records:
    """The given rows of those `channels` that the run has. `quality` doubles the work."""
    with _open(path) as file:
        names = [name for name in file["channels"] if channels is None or name in channels]
        columns = [
            {name: hdf5.read_values(_dataset(file, f"{group}/{name}"), rows) for name in names}
            for group in (("channels", "quality") if quality else ("channels",))
        ]
        return Records(hdf5.read_values(_dataset(file, "time"), rows), *columns)


def read_events(path: Path) -> list[Event]:
    with _open(path) as file:
        rows = file["events"][:].tolist()
        return [Event(time, type_.decode(), text.decode()) for time, type_, text in rows]


def read_raw(path: Path) -> dict[str, np.ndarray]:
    with _open(path) as file:
        return {name: stream[:] for name, stream in file.get("raw", {}).items()}


def check_run(path: Path) -> tuple[str, str]:
    """Read everything, and refuse the file unless each dataset matches its checksum.

    Returns the run's ID, and a text that differs between files whose values differ.
    """
    with _open(path) as file:
        groups = [group for group in ("channels", "quality", "raw") if group in file]
        checksums = []
        for name in ("time", *(f"{group}/{name}" for group in groups for name in file[group])):
            dataset, crc32 = _dataset(file, name), 0
            for first in range(0, dataset.shape[0], _CHECK_RECORDS):
                values = hdf5.read_values(dataset, slice(first, first + _CHECK_RECORDS))
                crc32 = zlib.crc32(values.view(np.uint8).data, crc32)
            if crc32 != hdf5.get_attribute(dataset, "crc32"):
                raise ValueError(f"/{name} does not match its checksum")
            checksums.append(crc32)
        file["events"][:]
        return hdf5.get_text(file.id, "run_id"), str(sorted(checksums))
