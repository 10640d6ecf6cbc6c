"""Reading a bench's log, whether or not its daemon runs."""

from pathlib import Path
from typing import cast

from daq.errors import InputError
from daq.service.client import Client, LogEntry, running_benches
from daq.service.journal import Journal, benches_with_a_journal


def read_log(bench: str | None, root: Path, count: int) -> list[LogEntry]:
    """The last `count` entries, oldest first: the daemon's own, or else those kept under `root`."""
    running = running_benches()
    if bench in running or (running and bench is None):
        return Client(bench).log(count)
    known = benches_with_a_journal(root)
    if not known:
        raise InputError(f"No daemon is running, and {root} holds no log. Name its --store.")
    if bench not in known and (bench or len(known) > 1):
        raise InputError(f"Choose a bench with --bench: {', '.join(known)}.")
    return cast(list[LogEntry], Journal(root, bench or known[0]).latest(count))
