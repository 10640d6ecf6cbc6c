"""Cuts the stream of records into runs: one for each start."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from daq.recorder.rows import Row
from daq.recorder.trigger import ROUNDING_S, StopTimer, Trigger
from daq.sources.base import Cursor

# Without our box to vouch for it, a unit may have stopped and started again in a longer gap.
RESUME_GAP_S = 120.0
# A gap is stored as missed values. This many are 90 MB: six days of an engine, 14 hours of a motor.
_MOST_GAP_VALUES = 10_000_000
# By this long after a launch, a sensor or a box that works has given its first reading.
_WAKING_S = 3.0


class RunListener(Protocol):
    def begin(self, first: Row) -> None: ...

    def append(self, index: int, time_s: float, row: Row) -> None: ...

    def gap(self, records: int, seconds: float) -> None:
        """Records are missing before the one just appended."""

    def resumed(self) -> None: ...

    def end(self, reason: str, records: int | None) -> None:
        """`records` drops the stand-ins that lie beyond the end, and None keeps them."""


class Checkpoint(NamedTuple):
    """All it takes to go on with a run. The `last` row's tick and clock count from its first.

    `stood_in_s` is how far beyond that row the other devices went on while the box was silent.
    """

    last: Row
    slow_since_s: float | None
    manual: bool
    stood_in_s: float


class Recorder:
    """Set `held` while a throttle or a profile makes the unit count as running."""

    def __init__(self, names: Sequence[str], trigger: Trigger | None, to: RunListener) -> None:
        self.armed = self.held = self.manual = False
        self.stop_reason = "stopped"
        self._to = to
        # Without a trigger every value is a start, and none is a stop.
        self._always = trigger is None
        self._trigger = trigger or Trigger(names[0], -math.inf, -math.inf, math.inf, 0.0)
        self._column = names.index(self._trigger.channel)
        self._timer = StopTimer(self._trigger)
        self._before: deque[Row] = deque()
        self._first: Row | None = None
        self._last: Row | None = None
        # The last row before a restart, until it is known whether its run goes on.
        self._undecided: Row | None = None
        # The last row before a restart, until it is known whether `stop_by_hand` still holds.
        self._paused_at: Row | None = None
        self._heard_s = self._back_s = -math.inf
        self._was_turning = self._awaits_stop = False
        self._first_cursor: Cursor | None = None

    @property
    def recording(self) -> bool:
        return self._first is not None

    @property
    def is_in_mid_run(self) -> bool:
        """Whether the next few rows can do little but lengthen the open run."""
        return bool(self._first and not self._undecided and self._timer.slow_since_s is None)

    def checkpoint(self) -> Checkpoint | None:
        first, last, slow_since_s = self._first, self._last, self._timer.slow_since_s
        if first is None or last is None:
            return None
        return Checkpoint(
            last._replace(tick=last.tick - first.tick, clock_s=last.clock_s - first.clock_s),
            None if slow_since_s is None else slow_since_s - first.clock_s,
            self.manual,
            max(self._heard_s - last.host_s, 0.0),
        )

    def cursor(self) -> Cursor | None:
        """Between runs: the last of the box's records that no run can want any more."""
        if not self.armed:
            return None
        if self._before and (box := self._before[0].box):
            return Cursor(box.boot_id, box.sequence - 1)
        if self._last and (box := self._last.box):
            return Cursor(box.boot_id, box.sequence)
        return self._first_cursor

    def pause(self) -> Checkpoint | None:
        """Between runs: the last row of a start that `stop_by_hand` left unrecorded."""
        last = self._paused_at or self._last
        if self._awaits_stop and last and (self._was_turning or self._always):
            return Checkpoint(last, None, False, 0.0)
        return None

    def go_on_from(self, cursor: Cursor | None, pause: Checkpoint | None = None) -> None:
        """What `cursor` and `pause` gave before a restart. They hold until the first record."""
        self._first_cursor = cursor
        if pause:
            self._paused_at, self._awaits_stop, self._was_turning = pause.last, True, True

    def run_time_s(self, host_s: float) -> float:
        """A moment of the host's clock, in the time of the open run."""
        assert self._first
        last = self._last or self._first
        return last.clock_s - self._first.clock_s + host_s - last.host_s

    def resume(self, point: Checkpoint) -> None:
        """Reopen a run. The first records that can tell decide whether it goes on."""
        self._first = point.last._replace(tick=0, clock_s=0.0)
        self._last, self.manual, self._undecided = point.last, point.manual, point.last
        self._heard_s, self._back_s = point.last.host_s + point.stood_in_s, math.inf
        self._was_turning = point.slow_since_s is None
        self._timer = StopTimer(self._trigger, point.slow_since_s)

    def add(self, row: Row) -> None:
        if self._undecided and not self._decide(row, self._undecided):
            # As in any dropout, the open run takes what the other channels have.
            if self._keeps_undecided(row):
                self._heard_s = max(self._heard_s, row.host_s)
                self._append(row)
            return
        if self._first and self._hides_a_start(row, self._last):
            self.end("interrupted", keep_stand_ins=True)
        value = row.values[self._column]
        if value == value:
            self._was_turning = value > self._trigger.stop_below
        if self._first:
            self._append(row)
            if self.held or self.manual:
                self._timer.slow_since_s = None
            elif self._timer.has_stopped(row.clock_s, value):
                self.end(self.stop_reason)
        else:
            self._add_between_runs(row, value)

    def _add_between_runs(self, row: Row, value: float) -> None:
        self._last = row
        if self._paused_at:
            self._awaits_stop &= self._is_same_start(row, self._paused_at)
            self._paused_at = None
        if self._awaits_stop:
            self._awaits_stop = not (self.held or self._timer.has_stopped(row.clock_s, value))
            return
        if self._before or not all(row.flags):
            self._before.append(row)
            oldest_s = row.clock_s - self._trigger.pre_trigger_s - ROUNDING_S
            while self._before[0].clock_s < oldest_s:
                self._before.popleft()
        if value > self._trigger.start_above or self.held or self.manual or self._always:
            self._begin()

    def add_stand_in(self, row: Row) -> None:
        self._back_s = min(self._back_s, row.host_s)
        if self._first and (self._undecided is None or self._keeps_undecided(row)):
            self._heard_s = max(self._heard_s, row.host_s)
            self._to.append(row.tick - self._first.tick, row.clock_s - self._first.clock_s, row)

    def start_by_hand(self) -> None:
        self.manual, self._awaits_stop = True, False
        self._begin()

    def stop_by_hand(self) -> None:
        """A unit that turned at its last valid reading begins no new run until it has stopped."""
        self._awaits_stop = self._was_turning or self._always
        self.end("manual", keep_stand_ins=True)

    def arm(self) -> None:
        self.armed, self._awaits_stop = True, False

    def disarm(self, reason: str) -> None:
        self.armed = False
        self.end(reason, keep_stand_ins=True)

    def forget_recent(self) -> None:
        """Keep the records so far out of the next run, which will have another calibration."""
        self._before.clear()

    def end(self, reason: str, keep_stand_ins: bool = False) -> None:
        point, undecided = self.checkpoint(), self._undecided is not None
        self._first, self._undecided, self.manual = None, None, False
        if point:
            records = None if keep_stand_ins else point.last.tick + 1
            self._to.end("interrupted" if undecided else reason, records)

    def _begin(self) -> None:
        if self.armed and self._before and self._first is None:
            self._first, self._last = self._before[0], None
            self._timer = StopTimer(self._trigger)
            self._to.begin(self._first)
            while self._before:
                self._append(self._before.popleft())

    def _append(self, row: Row) -> None:
        assert self._first
        before, self._last = self._last, row
        self._to.append(row.tick - self._first.tick, row.clock_s - self._first.clock_s, row)
        if before and row.tick - before.tick > 1:
            self._to.gap(row.tick - before.tick - 1, row.clock_s - before.clock_s)

    def _hides_a_start(self, row: Row, last: Row | None) -> bool:
        """Whether the box counted a start among records that it no longer has."""
        now, before = row.box, last.box if last else None
        return bool(
            now
            and before
            and not (self.held or self.manual)
            and now.boot_id == before.boot_id
            and now.sequence > before.sequence + 1
            and now.start_counter != before.start_counter
        )

    def _is_same_start(self, row: Row, before: Row) -> bool:
        """Of a unit that turned on both sides of a restart."""
        if _is_same_boot(row, before):
            return not self._hides_a_start(row, before)
        return row.host_s - before.host_s <= RESUME_GAP_S

    def _keeps_undecided(self, row: Row) -> bool:
        """Whether a row has anything to store. A long gap is stored only for a lasting dropout."""
        assert self._last
        return not all(row.flags) and (
            row.host_s - self._heard_s <= RESUME_GAP_S
            or (
                row.host_s - self._back_s >= _WAKING_S
                and (row.tick - self._last.tick) * len(row.flags) <= _MOST_GAP_VALUES
            )
        )

    def _decide(self, row: Row, before: Row) -> bool:
        """Go on with the reopened run, or end it. False where this row cannot tell."""
        value, self._back_s = row.values[self._column], min(self._back_s, row.host_s)
        if _is_same_boot(row, before):
            goes_on = self._is_same_start(row, before)
        elif (self.manual or self._always) and row.host_s - self._heard_s <= RESUME_GAP_S:
            goes_on = True
        elif value == value or self._always:
            # One that was spinning down and turns now has been started again.
            has_kept_turning = value > self._trigger.stop_below and self._timer.slow_since_s is None
            goes_on = has_kept_turning and self._is_same_start(row, before)
        elif row.host_s - max(self._heard_s, self._back_s) <= RESUME_GAP_S:
            return False
        else:
            goes_on = False
        if goes_on:
            self._undecided = None
            self._to.resumed()
        else:
            self.end("interrupted", keep_stand_ins=True)
        return True


def _is_same_boot(row: Row, before: Row) -> bool:
    return bool(row.box and before.box and row.box.boot_id == before.box.boot_id)
