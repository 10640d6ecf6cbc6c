"""When a unit counts as started, and as stopped."""

from typing import NamedTuple

from daq.channels import Kind

# Times on a grid are sums of floats, so "5 s later" can fall short by a rounding error.
ROUNDING_S = 1e-6


class Trigger(NamedTuple):
    channel: str
    start_above: float
    stop_below: float
    stop_after_s: float
    pre_trigger_s: float


DEFAULT_TRIGGER: dict[Kind, Trigger] = {
    "engine": Trigger("rpm", start_above=800, stop_below=300, stop_after_s=5, pre_trigger_s=5),
    "motor": Trigger("rpm", start_above=300, stop_below=100, stop_after_s=5, pre_trigger_s=2),
}


class StopTimer:
    """Says when the unit has stayed slow for long enough. A missing reading proves nothing."""

    def __init__(self, trigger: Trigger, slow_since_s: float | None = None) -> None:
        self._trigger = trigger
        self.slow_since_s = slow_since_s

    def has_stopped(self, time_s: float, value: float) -> bool:
        if value > self._trigger.stop_below:
            self.slow_since_s = None
        elif value == value:
            if self.slow_since_s is None:
                self.slow_since_s = time_s
            return time_s - self.slow_since_s >= self._trigger.stop_after_s - ROUNDING_S
        return False
