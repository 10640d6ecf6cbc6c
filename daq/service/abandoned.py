"""Sealing the runs of a bench whose daemon will not be started again."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from daq.errors import RefusedError, StoreError
from daq.service.helper import run_task
from daq.service.journal import Journal
from daq.service.locks import lock
from daq.store.spool import spool_paths, stated_facts


def seal_abandoned(root: Path) -> Iterator[str]:
    """Yield each new run file. A running daemon's spools are left to it."""
    problems = []
    for spool in spool_paths(root):
        try:
            sealed = _seal(root, spool)
        except RefusedError:
            continue
        except StoreError as error:
            problems.append(f"Run {spool.stem} stays in the spool: {error}")
        else:
            yield from [sealed] if sealed else []
    if problems:
        raise StoreError("\n".join(problems))


def _seal(root: Path, spool: Path) -> str:
    bench = stated_facts(spool).get("bench")
    if bench is None:  # a daemon may be creating it this moment, and it holds no record
        return ""
    with ExitStack() as stack:
        if (folder := Journal(root, bench).folder).is_dir():
            stack.callback(os.close, lock(folder, "Its daemon is running."))
        return str(run_task("seal", spool)[0])
