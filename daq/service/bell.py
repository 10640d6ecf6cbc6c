"""A sleep that another thread can cut short."""

import os
import select
from contextlib import suppress


class Bell:
    """Unlike `threading.Event`, its timeout is on the monotonic clock in every build of Python,
    so a step of the wall clock cannot stretch it. It may also be rung from a signal handler.
    """

    def __init__(self) -> None:
        self._descriptors = [os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)]

    def __del__(self) -> None:
        os.close(self._descriptors[0])

    def ring(self) -> None:
        os.eventfd_write(self._descriptors[0], 1)

    def wait(self, timeout_s: float | None) -> bool:
        """True if it has rung since the last wait."""
        if not select.select(self._descriptors, (), (), timeout_s)[0]:
            return False
        with suppress(BlockingIOError):
            os.eventfd_read(self._descriptors[0])
        return True
