"""The spool: one SQLite file for each run in progress, safe against a crash at any point.

The writer process stays small by importing nothing heavier than this. `spool_reader` reads.
"""

import json
import sqlite3
import struct
from dataclasses import asdict
from pathlib import Path
from typing import Any

from daq.channels import Channel
from daq.errors import StoreError
from daq.store.header import FORMAT_VERSION, RunHeader

FOLDER = ".spool"
SUFFIX = ".spool"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS blocks (first_row INTEGER PRIMARY KEY, rows BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS events (time REAL NOT NULL, type TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS raw (stream TEXT NOT NULL, origin_s REAL NOT NULL, samples BLOB NOT NULL);
"""


def row_format(channels: int) -> struct.Struct:
    """A record in a block: its time, each channel's value, then each channel's flags."""
    return struct.Struct(f"<{1 + channels}d{channels}s")


def spool_path(root: Path, run_id: str) -> Path:
    return root / FOLDER / f"{run_id}{SUFFIX}"


def spool_paths(root: Path) -> list[Path]:
    return sorted((root / FOLDER).glob(f"*{SUFFIX}"))


def read_facts(database: sqlite3.Connection) -> dict[str, Any]:
    """Empty for a spool whose daemon died before its first commit."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'facts'").fetchone():
        return {}
    return {name: json.loads(value) for name, value in database.execute("SELECT * FROM facts")}


def header_facts(header: RunHeader) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "header": asdict(header)}


def stated_header(path: Path, facts: dict[str, Any], end_reason: str) -> RunHeader:
    """The run's header, with `end_reason` unless the run has ended for a reason of its own."""
    if facts["format_version"] > FORMAT_VERSION:
        raise StoreError(f"{path} is in spool format {facts['format_version']}. Upgrade Propbench.")
    stated = facts["header"] | {
        "channels": tuple(Channel(*channel) for channel in facts["header"]["channels"]),
        "end_reason": facts.get("end_reason", end_reason),
    }
    return RunHeader(**stated)
