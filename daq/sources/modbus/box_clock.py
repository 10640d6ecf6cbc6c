"""A device's own clock, fitted to the host's."""

import math

# Until the clocks have parted by more than a slow reply could explain, they run at one rate.
_SAME_RATE_WITHIN_S = 0.15
_BASELINE_S = 1800.0
_PULL = 0.05


class ClockFit:
    """Follows the earliest arrivals, since a reply can be delayed but never early."""

    def __init__(self) -> None:
        self._box_s = self._host_s = math.nan
        self._host_per_box = 1.0
        self._marks: list[tuple[float, float]] = []

    def observe(self, box_s: float, host_s: float) -> None:
        if not self._marks or host_s - self._marks[-1][1] > _BASELINE_S:
            self._marks = [*self._marks[-1:], (box_s, host_s)]
        mark_box_s, mark_host_s = self._marks[0]
        box_span_s, host_span_s = box_s - mark_box_s, host_s - mark_host_s
        if box_span_s > 0 and abs(box_span_s - host_span_s) > _SAME_RATE_WITHIN_S:
            self._host_per_box = host_span_s / box_span_s
        else:
            self._host_per_box = 1.0
        late_s = host_s - self.to_host(box_s)
        self._box_s = box_s
        self._host_s = host_s - (1 - _PULL) * late_s if 0 < late_s < _SAME_RATE_WITHIN_S else host_s

    def to_host(self, box_s: float) -> float:
        return self._host_s + (box_s - self._box_s) * self._host_per_box
