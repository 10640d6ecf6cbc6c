"""A shaft's speed and angle, from the times of its encoder's edges."""

import math
from bisect import bisect_left, bisect_right
from operator import sub

import numpy as np

from daq.store.records import Floats

STOPPED_AFTER_S = 0.5
# A slower shaft can really lose most of its speed within one turn.
ABRUPT_ABOVE_RPM = 900.0
_KEPT_S = 2.5
# A lost edge doubles an interval at once, while braking stretches the one before it too.
_HOLE_STRETCH, _BRAKING_STRETCH = 1.6, 1.2
_LATE_STAMP_S = 0.0005
_SEQUENCE_WRAP = 1 << 32


class Shaft:
    """Works in whole turns, because marks on a rotor or blades in a beam are never quite even."""

    def __init__(self, pulses_per_rev: int) -> None:
        self._pulses_per_rev = pulses_per_rev
        self.times_s: list[float] = []
        self.numbers: list[int] = []
        # Until then, only the next edge can tell whether the last one came after a dropout.
        self.in_doubt_until_s = -math.inf

    def add(self, edges: list[tuple[int, int]]) -> None:
        stale = min(bisect_left(self.times_s, edges[0][0] / 1e9 - _KEPT_S), len(self.times_s) - 1)
        del self.times_s[:stale], self.numbers[:stale]
        before = self.numbers[-1] if self.numbers else 0
        self.times_s += [time_ns / 1e9 for time_ns, _ in edges]
        # The kernel numbers dropped edges too, so this survives a full queue.
        self.numbers += [before + (number - before) % _SEQUENCE_WRAP for _, number in edges]

    def forget_before_hole(self, newest: int) -> float | None:
        """After a dropout among the `newest` edges: when the first whole turn since then ends.

        The kernel cannot number an edge that never reached it, so only the timing shows it. A slow
        shaft can really brake that abruptly, but not be back at its speed by the edge after.
        """
        times_s, count = self.times_s, len(self.times_s)
        recent_s = times_s[-(newest + self._pulses_per_rev + 2) :]
        intervals_s = list(map(sub, recent_s[1:], recent_s))
        self.in_doubt_until_s = -math.inf
        if not intervals_s or max(intervals_s) < _HOLE_STRETCH * min(intervals_s):
            return None
        for at in range(count - 1, count - newest - 2, -1):
            if self._is_break(at) and (
                self._turn_before_s(at) < 60 / ABRUPT_ABOVE_RPM
                or (at + 1 < count and times_s[at + 1] < self._recovery_s(at))
            ):
                whole_s = times_s[at] + self._turn_before_s(at)
                del times_s[:at], self.numbers[:at]
                return whole_s
        if self._is_break(count - 1):
            self.in_doubt_until_s = self._recovery_s(count - 1)
        return None

    def _is_break(self, at: int) -> bool:
        """Whether an edge came far too late for a shaft that had been turning steadily."""
        pulses = self._pulses_per_rev
        return (
            at > pulses
            and self._is_stretched(at, _HOLE_STRETCH)
            and not self._is_stretched(at - 1, _BRAKING_STRETCH)
            and self.numbers[at] - self.numbers[at - pulses - 1] == pulses + 1
            and self._turn_before_s(at) < STOPPED_AFTER_S
        )

    def _turn_before_s(self, at: int) -> float:
        return self.times_s[at - 1] - self.times_s[at - self._pulses_per_rev - 1]

    def _recovery_s(self, at: int) -> float:
        """The time by which a shaft that has kept its speed gives the edge after a break."""
        turn_s = self.times_s[at - self._pulses_per_rev - 1 : at]
        longest_s: float = max(map(sub, turn_s[1:], turn_s))
        return self.times_s[at] + _BRAKING_STRETCH * longest_s + _LATE_STAMP_S

    def _is_stretched(self, at: int, factor: float) -> bool:
        """Compares the interval before an edge with that between the same marks a turn earlier."""
        times_s, before = self.times_s, at - self._pulses_per_rev
        if before < 1:
            return False
        usual_s = times_s[before] - times_s[before - 1]
        return times_s[at] - times_s[at - 1] > factor * usual_s + _LATE_STAMP_S

    def last_speed(self, at_s: float, span_s: float) -> tuple[float, float]:
        """The rpm over about `span_s` up to the last edge before `at_s`, and that edge's age."""
        times_s, numbers = self.times_s, self.numbers
        last = bisect_right(times_s, at_s) - 1
        if 0 <= last < len(numbers) - 1 and numbers[last + 1] - numbers[last] > 1:
            last += 1  # the edges just before `at_s` were dropped, not absent
        if last < 0:
            return 0.0, math.inf
        silent_s = max(0.0, at_s - times_s[last])
        oldest = bisect_left(times_s, times_s[last] - STOPPED_AFTER_S)
        first = bisect_left(times_s, times_s[last] - span_s)
        turns = 1 + (numbers[last] - numbers[first]) // self._pulses_per_rev
        first = bisect_right(numbers, numbers[last] - turns * self._pulses_per_rev) - 1
        first = max(first, oldest)
        if first == last:
            return 0.0, silent_s
        turned = (numbers[last] - numbers[first]) / self._pulses_per_rev
        return 60 * turned / (times_s[last] - times_s[first]), silent_s

    def turns(self, times_s: Floats) -> Floats:
        """The angle in turns at the latest of `times_s`, as far back as the shaft was turning."""
        begin = bisect_left(self.times_s, times_s[0] - STOPPED_AFTER_S / 2)
        end = bisect_right(self.times_s, times_s[-1] + STOPPED_AFTER_S / 2)
        numbers = self.numbers[begin:end]
        if not numbers or numbers[-1] - numbers[0] < self._pulses_per_rev:
            return np.empty(0)
        marks = np.arange(numbers[-1], numbers[0] - 1, -self._pulses_per_rev)[::-1]
        marks_s = np.interp(marks, numbers, self.times_s[begin:end]).tolist()
        # The last turn is still under way: take it, and the next, at the speed of the one before.
        turn_s = marks_s[-1] - marks_s[-2]
        marks_s += [marks_s[-1] + turn_s, marks_s[-1] + 2 * turn_s]
        if times_s[-1] > marks_s[-1]:
            return np.empty(0)
        turning_s = times_s[times_s.searchsorted(marks_s[0]) :]
        return np.asarray(np.interp(turning_s, marks_s, np.arange(len(marks_s))))
