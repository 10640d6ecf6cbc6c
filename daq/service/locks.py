"""Locks that the kernel releases when their holder dies."""

import fcntl
import os
import time
from pathlib import Path

from daq.errors import RefusedError

_RETRY_S = 0.02


def lock(path: Path, refusal: str, wait_s: float = 0.0) -> int:
    """Lock a file or a folder, also on a read-only disk. Closing the descriptor releases it."""
    descriptor = os.open(path, os.O_RDONLY)
    gives_up_s = time.monotonic() + wait_s
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= gives_up_s:
                os.close(descriptor)
                raise RefusedError(refusal) from None
            time.sleep(_RETRY_S)
        else:
            return descriptor
