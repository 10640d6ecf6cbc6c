"""Reading a sealed HDF5 run file."""

import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from daq.channels import Channel
from daq.errors import StoreError
from daq.store import hdf5
from daq.store.header import FORMAT_VERSION, Event, RunHeader, StoredRun
from daq.store.records import Records

_CHECK_RECORDS = 1 << 17
_NOT_TEXT = {"rate_hz", "clock_synchronized", "channels", "time_units"}
_TEXT_FIELDS = [entry.name for entry in fields(RunHeader) if entry.name not in _NOT_TEXT]


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with hdf5.open_file(path) as file:
            version = int(hdf5.get_number(file, "format_version"))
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


def read_header(path: Path) -> StoredRun:
    with _open(path) as file:
        present = [name for name in _TEXT_FIELDS if hdf5.has_attribute(file, name)]
        stated: dict[str, Any] = dict(zip(present, hdf5.get_texts(file, present), strict=True))
        if "started_at" in stated:
            datetime.fromisoformat(stated["started_at"])
        time, channels = hdf5.open_dataset(file, "time"), hdf5.open_group(file, "channels")
        stated |= {
            "rate_hz": float(hdf5.get_number(file, "rate_hz")),
            "clock_synchronized": bool(hdf5.get_number(file, "clock_synchronized")),
            "time_units": hdf5.get_texts(time, ["units"])[0],
            "channels": tuple(
                Channel._make([name, *hdf5.get_texts(channels, Channel._fields[1:], name)])
                for name in hdf5.members(channels)
            ),
        }
        last_time = float(hdf5.read_values(time, slice(-1, None)).sum())
        operating_s = float(hdf5.get_number(file, "operating_s"))
        return StoredRun(path, RunHeader(**stated), time.shape[0], last_time, operating_s)


def read_records(
    path: Path,
    channels: Collection[str] | None = None,
    rows: slice = slice(None),
    quality: bool = True,
) -> Records:
    """The given rows of those `channels` that the run has. `quality` doubles the work."""
    with _open(path) as file:
        kinds = ("channels", "quality") if quality else ("channels",)
        groups = [hdf5.open_group(file, kind) for kind in kinds]
        names = [name for name in hdf5.members(groups[0]) if channels is None or name in channels]
        columns = [{name: _values(group, name, rows) for name in names} for group in groups]
        return Records(_values(file, "time", rows), *columns)


def read_events(path: Path) -> list[Event]:
    with _open(path) as file:
        rows = _values(file, "events").tolist()
        return [Event(time, type_.decode(), text.decode()) for time, type_, text in rows]


def read_raw(path: Path) -> dict[str, np.ndarray]:
    with _open(path) as file:
        return {name: _values(file, f"raw/{name}") for name in _members(file, "raw")}


def check_run(path: Path) -> tuple[str, str]:
    """Read everything, and refuse the file unless each dataset matches its checksum.

    Returns the run's ID, and a text that differs between files whose values differ.
    """
    with _open(path) as file:
        groups = ("channels", "quality", "raw")
        checksums = []
        for name in (
            "time",
            *(f"{each}/{name}" for each in groups for name in _members(file, each)),
        ):
            dataset, crc32 = hdf5.open_dataset(file, name), 0
            for first in range(0, dataset.shape[0], _CHECK_RECORDS):
                values = hdf5.read_values(dataset, slice(first, first + _CHECK_RECORDS))
                crc32 = zlib.crc32(values.view(np.uint8).data, crc32)
            if crc32 != hdf5.get_number(dataset, "crc32"):
                raise ValueError(f"/{name} does not match its checksum")
            checksums.append(crc32)
        _values(file, "events")
        return hdf5.get_texts(file, ["run_id"])[0], str(sorted(checksums))


def _values(owner: Any, name: str, rows: slice = slice(None)) -> np.ndarray:
    return hdf5.read_values(hdf5.open_dataset(owner, name), rows)


def _members(file: Any, group: str) -> list[str]:
    return hdf5.members(hdf5.open_group(file, group)) if group.encode() in file else []
