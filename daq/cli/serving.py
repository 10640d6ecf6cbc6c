"""Running the daemon in a terminal, and the printed form of its log."""

import os
from datetime import datetime
from pathlib import Path

import click

from daq.service.client import LogEntry
from daq.text import printable


def serve_bench(path: Path, root: Path, unit: str | None, duration_s: float | None) -> None:
    # Nothing in the daemon is large enough to share out, and idle threads would still spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from daq.cli.backends import bench_hardware
    from daq.service.daemon import Daemon
    from daq.service.helper import load_bench_apart

    with bench_hardware(load_bench_apart(path)) as (bench, hardware):
        daemon = Daemon(bench, hardware, root, print_entries)
        with daemon.heeding_signals():
            daemon.serve(unit, duration_s)


def print_entries(entries: list[LogEntry]) -> None:
    for entry in entries:
        at = datetime.fromisoformat(entry["at"]).astimezone()
        line = f"{at:%Y-%m-%d %H:%M:%S}  {entry['unit'] or '-'}  {entry['type']}: {entry['text']}"
        click.echo(printable(line))
