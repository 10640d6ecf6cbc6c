"""Turns what the sources deliver into the recorder's rows, on the box's clock or the host's."""

import math
from collections.abc import Sequence

from daq.recorder.box_timeline import BoxTimeline
from daq.recorder.grid import Grid
from daq.recorder.pacing import poll_period_s
from daq.recorder.rows import Row
from daq.recorder.runs import Recorder
from daq.recorder.trigger import ROUNDING_S
from daq.sources.base import Latched, Names, Source

# Code that runs once a poll finds the processor's caches cold, and costs several times as much.
_BATCH_S, _BATCH_READINGS = 0.6, 50


class Assembly:
    """`last` is the final row of a run to go on with, which fixes the grid's phase and count.

    In mid-run, readings gather for a moment. `catch_up` must come before any use of the recorder.
    """

    def __init__(
        self,
        names: Sequence[str],
        rate_hz: float,
        sources: Sequence[Source],
        recorder: Recorder,
        now_s: float,
        last: Row | None,
    ) -> None:
        self._recorder = recorder
        latched = next((source.latched_names for source in sources if source.latched_names), ())
        others = [name for name in names if name not in latched]
        # Beside the box, each poll is kept, since its records fall anywhere between the host's.
        self.period_s = poll_period_s(rate_hz) if latched else 1 / rate_hz
        self.origin_s = last.host_s - last.clock_s if last and not latched else now_s
        paced = [
            source
            for source in sources
            if not source.hold_s and len(source.channels) > len(source.latched_names)
        ]
        self._paced = {id(source): number for number, source in enumerate(paced)}
        first_tick = math.ceil((now_s - self.origin_s - ROUNDING_S) / self.period_s)
        if last and not latched:
            first_tick = max(first_tick, last.tick + 1)
        self.grid = Grid(others, self.period_s, self.origin_s, first_tick, len(paced))
        self._has_others = bool(others)
        self.readings: list[tuple[Names, float, Sequence[float], bytes | None]] = []
        self.latched: list[Latched] = []
        self._closed_s = self._now_s = now_s
        self._box = BoxTimeline(names, latched, self.period_s, rate_hz, last) if latched else None

    def polled(self, source: Source, next_poll_s: float, now_s: float) -> None:
        if (number := self._paced.get(id(source))) is not None:
            self.grid.passed(number, next_poll_s)
        self.close_if_due(now_s)

    def close_if_due(self, now_s: float) -> None:
        self._now_s = now_s
        if (
            not self._recorder.is_in_mid_run
            or now_s - self._closed_s > _BATCH_S
            or len(self.readings) + len(self.latched) > _BATCH_READINGS
        ):
            self.catch_up()

    def catch_up(self) -> None:
        """Give the recorder every row that was complete at the last `close_if_due`."""
        readings, latched, box, now_s = self.readings, self.latched, self._box, self._now_s
        self.readings, self.latched, self._closed_s = [], [], now_s
        for record in latched:
            assert box
            for row in box.add_latched(record):
                self._recorder.add(row)
        for reading in readings:
            self.grid.put(*reading)
        if not self._has_others or not (rows := self.grid.close(now_s)):
            return
        for row in box.add_others(rows) if box else rows:
            self._recorder.add(row)
        if box and self._paced:
            for row in box.stand_ins():
                self._recorder.add_stand_in(row)
