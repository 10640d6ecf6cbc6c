"""The absolute deadlines on which a bus is polled."""

import math

from daq.recorder.grid import window_s
from daq.recorder.trigger import ROUNDING_S
from daq.sources.base import GUARD_HZ

_LONGEST_CATCH_UP_S = 1.0


def poll_period_s(rate_hz: float) -> float:
    """Limits want 10 Hz or more, and every record wants a poll at its own time."""
    return 1 / (rate_hz * math.ceil(GUARD_HZ / rate_hz - 1e-9))


class Pacer:
    """Steps through `origin_s + n * period_s`. Lateness never adds up: missed polls are skipped."""

    def __init__(
        self,
        origin_s: float,
        period_s: float,
        record_period_s: float,
        now_s: float,
        catches_up: bool = False,
    ) -> None:
        self._origin_s, self._period_s = origin_s, period_s
        self._record_period_s = record_period_s
        self._catch_up_s = _LONGEST_CATCH_UP_S if catches_up else 0.0
        self._go_to(self._latest(now_s))

    def skip_missed(self, now_s: float) -> None:
        self._go_to(max(self._count, self._latest(now_s - self._catch_up_s)))

    def advance(self, now_s: float, poll_took_s: float) -> None:
        self._go_to(self._count + 1)
        if now_s > self.due_s:
            self.skip_missed(now_s)
        if self._period_s < self._record_period_s and not self._catch_up_s:
            # On a slow line, an extra poll for the limits must not push out the record's own.
            since_s = self._count * self._period_s - ROUNDING_S
            record_s = math.ceil(since_s / self._record_period_s) * self._record_period_s
            ends_s = max(now_s, self.due_s) + poll_took_s - self._origin_s
            if ends_s > record_s + window_s(self._record_period_s) / 2:
                self._go_to(math.ceil((record_s - ROUNDING_S) / self._period_s))

    def _go_to(self, count: int) -> None:
        self._count, self.due_s = count, self._origin_s + count * self._period_s

    def _latest(self, time_s: float) -> int:
        return math.floor((time_s - self._origin_s + ROUNDING_S) / self._period_s)
