"""Starting the daemon's other processes."""

import json
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from daq.errors import StoreError
from daq.service.client import checked_reply


def start_helper(
    module: str, *arguments: object, keep: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """Its own session keeps Ctrl-C from it: the sampler decides the order in which things stop."""
    return subprocess.Popen(
        # -P keeps the user's own files in the working folder from being imported.
        [sys.executable, "-P", "-m", f"daq.service.{module}", *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=keep,
        start_new_session=True,
    )


def run_store_task(task: str, *arguments: object) -> Any:
    """Run one of `store_task`'s tasks, and return its result or raise its error."""
    with start_helper("store_task", task, json.dumps(arguments, default=str)) as process:
        output = process.communicate()[0]
    if not output:
        raise StoreError(f"The process that was to {task} ended with status {process.returncode}.")
    return checked_reply(json.loads(output))["result"]
