"""The wall clock, which only anchors the monotonic grid: on a Pi it jumps."""

import ctypes
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

_TIME_ERROR = 5  # what adjtimex returns while the clock is not synchronized
_TIMEX_BYTES = 256
_SMALLEST_STEP_S = 0.5


class WallClock:
    def __init__(self, read: Callable[[], float] = time.time) -> None:
        self._read = read
        self._offset_s = self._measure_offset_s()
        self._adjtimex = ctypes.CDLL(None).adjtimex
        # The monotonic clock starts again with each boot.
        self.boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def at(self, host_s: float) -> float:
        """The Unix time of a moment on the monotonic clock."""
        return host_s + self._offset_s

    def iso(self, host_s: float) -> str:
        return datetime.fromtimestamp(self.at(host_s), UTC).isoformat(timespec="milliseconds")

    def take_step_s(self) -> float:
        """How far the clock has jumped since the last call, or zero."""
        offset_s = self._measure_offset_s()
        if abs(offset_s - self._offset_s) >= _SMALLEST_STEP_S:
            offset_s = self._measure_offset_s()  # a pause between the two readings is no step
        step_s, self._offset_s = offset_s - self._offset_s, offset_s
        return step_s if abs(step_s) >= _SMALLEST_STEP_S else 0.0

    def is_synchronized(self) -> bool:
        # With all its fields zero, the request only reads.
        return self._adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES)) not in (_TIME_ERROR, -1)

    def _measure_offset_s(self) -> float:
        return self._read() - time.monotonic()
