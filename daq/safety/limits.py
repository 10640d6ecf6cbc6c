"""Watches readings against the thresholds of a bench's limits."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from daq.safety.rules import Limit

Level = Literal["warn", "cut"]

# A noisy reading at a threshold would otherwise raise an alarm on every other poll.
_CLEAR_AFTER_S = 1.0
# Differences of times on a grid are inexact, and a hold must not last one record longer for it.
TIME_TOLERANCE_S = 1e-6


@dataclass(slots=True)
class Threshold:
    """One side of a limit at one level, and what the readings have done to it so far."""

    limit: Limit
    level: Level
    sign: int
    bound: float
    raised: bool = False
    value: float = math.nan
    beyond_since_s: float | None = None
    last_beyond_s: float = -math.inf

    def describe(self, value: float, units: str) -> str:
        side = "above" if self.sign > 0 else "below"
        reading = f"{value:.6g} {units}".rstrip()
        return f"{self.limit.channel} {reading} is {side} the {self.level} limit of {self.bound:g}"

    def update(self, time_s: float, value: float, running: bool) -> bool:
        """Take a valid reading. True where it raises or clears the alarm."""
        applies = running or self.limit.active == "always"
        if applies and self.sign * (value - self.bound) > 0:
            self.value, self.last_beyond_s = value, time_s
            if self.beyond_since_s is None:
                self.beyond_since_s = time_s
            if self.raised or not self.exceeded:
                return False
            self.raised = True
            return True
        self.beyond_since_s = None
        if self.raised and time_s - self.last_beyond_s >= _CLEAR_AFTER_S:
            self.raised = False
            return True
        return False

    @property
    def exceeded(self) -> bool:
        """Whether the latest readings have been beyond the bound for the whole hold time."""
        return (
            self.beyond_since_s is not None
            and self.last_beyond_s - self.beyond_since_s >= self.limit.hold_s - TIME_TOLERANCE_S
        )


def thresholds(limits: Iterable[Limit]) -> Iterator[Threshold]:
    for limit in limits:
        sides: tuple[tuple[Level, int, float | None], ...] = (
            ("warn", 1, limit.warn_above),
            ("warn", -1, limit.warn_below),
            ("cut", 1, limit.cut_above),
            ("cut", -1, limit.cut_below),
        )
        for level, sign, bound in sides:
            if bound is not None:
                yield Threshold(limit, level, sign, bound)


class LimitWatch:
    def __init__(self, limits: Iterable[Limit]) -> None:
        self.thresholds = list(thresholds(limits))

    def update(self, time_s: float, values: Mapping[str, float], running: bool) -> list[Threshold]:
        """The thresholds that these readings raise or clear.

        A NaN changes nothing, so a flickering sensor cannot restart a hold time.
        """
        changed = []
        for threshold in self.thresholds:
            value = values.get(threshold.limit.channel, math.nan)
            if value == value and threshold.update(time_s, value, running):
                changed.append(threshold)
        return changed
