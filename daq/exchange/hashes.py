"""The hashes by which a log is known again: of its values, and of its file."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from daq.channels import STANDARD
from daq.exchange.log import Log
from daq.exchange.text import MAX_TEXT_BYTES
from daq.store.records import Floats

_HASHED_AT_ONCE = 1 << 15


def file_sha256(path: Path) -> str | None:
    if path.stat().st_size > MAX_TEXT_BYTES:
        return None  # its refusal must not wait
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run_id_of(log: Log) -> str:
    """A hash of the values, whatever the order and the headers of the columns."""
    columns = [log.records.time, *log.records.values.values()]
    with ThreadPoolExecutor(4) as pool:
        time, *channels = (pool.map if len(columns[0]) > _HASHED_AT_ONCE else map)(_digest, columns)
    names = (name.encode() if name in STANDARD else b"" for name in log.records.values)
    values = time + b"".join(sorted(map(bytes.__add__, channels, names)))
    dated, undated = (
        hashlib.sha256(values + date.encode()).hexdigest()[:16] for date in (log.own_date or "", "")
    )
    # An export states its start even where the log that it came from did not.
    return undated if undated == log.exported_run_id else dated


def _digest(values: Floats) -> bytes:
    digest = hashlib.sha256()
    for first in range(0, len(values), _HASHED_AT_ONCE):
        # Zero and NaN each have several bit patterns.
        part = np.add(values[first : first + _HASHED_AT_ONCE], 0.0, dtype="<f8")
        part[np.isnan(part)] = np.nan
        digest.update(part.data)
    return digest.digest()
