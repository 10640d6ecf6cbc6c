"""Reading a sealed HDF5 run file."""

import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np

from daq.channels import Channel
from daq.errors import StoreError
from daq.store.header import FORMAT_VERSION, Event, RunHeader, StoredRun
from daq.store.records import Records

_CHECK_RECORDS = 1 << 17


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    try:
        # Run files never change, and locks fail on some network drives.
        with h5py.File(path, "r", locking=False, rdcc_nbytes=0) as file:
            version = int(file.attrs["format_version"])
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
        attrs, time = dict(file.attrs), file["time"]
        stated = {
            entry.name: attrs[entry.name] for entry in fields(RunHeader) if entry.name in attrs
        }
        stated |= {
            "rate_hz": float(attrs["rate_hz"]),
            "clock_synchronized": bool(attrs["clock_synchronized"]),
            "time_units": time.attrs["units"],
            "channels": tuple(
                Channel(name, *(dataset.attrs[key] for key in ("units", "role", "label")))
                for name, dataset in file["channels"].items()
            ),
        }
        last_time = float(time[-1]) if len(time) else 0.0
        return StoredRun(
            path, RunHeader(**stated), len(time), last_time, float(attrs["operating_s"])
        )


def read_records(
    path: Path, channels: Collection[str] | None = None, rows: slice = slice(None)
) -> Records:
    """The given rows of those `channels` that the run has."""
    with _open(path) as file:
        names = [name for name in file["channels"] if channels is None or name in channels]
        return Records(
            file["time"][rows],
            {name: file["channels"][name][rows] for name in names},
            {name: file["quality"][name][rows] for name in names},
        )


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
        groups = [file[name] for name in ("channels", "quality", "raw") if name in file]
        checksums = []
        for dataset in (file["time"], *(member for group in groups for member in group.values())):
            crc32 = 0
            for first in range(0, len(dataset), _CHECK_RECORDS):
                values = dataset[first : first + _CHECK_RECORDS]
                crc32 = zlib.crc32(values.view(np.uint8).data, crc32)
            if crc32 != dataset.attrs["crc32"]:
                raise ValueError(f"{dataset.name} does not match its checksum")
            checksums.append(crc32)
        file["events"][:]
        return file.attrs["run_id"], str(sorted(checksums))
