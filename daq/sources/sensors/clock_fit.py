"""A chip's sample clock, fitted to the host's from the counts that its FIFO reports."""

import math

from daq.store.records import Floats

_MEMORY_SAMPLES = 20_000  # short enough to follow an oscillator that warms up
# A count places its newest sample to 0.29 of a period, so this gives the rate to 0.04%.
_SETTLED_SPREAD = 5e5


class ClockFit:
    """A weighted straight line through time against sample number, which slowly forgets."""

    def __init__(self, nominal_period_s: float) -> None:
        self._nominal_s = nominal_period_s
        self._spread = self._covariance = 0.0
        self.restart()

    def restart(self) -> None:
        """Number the samples from zero again. What is known of the rate is kept."""
        self._weight = self._mean_number = self._mean_time_s = 0.0
        self._produced = 0

    @property
    def settled(self) -> bool:
        return self._spread >= _SETTLED_SPREAD

    @property
    def period_s(self) -> float:
        # The nominal rate is good to a percent or so, and counts for that much.
        prior = 1e3
        return (self._covariance + prior * self._nominal_s) / (self._spread + prior)

    def observe(self, produced: int, before_s: float, after_s: float) -> None:
        """At some moment between the two times, the chip had made `produced` samples."""
        kept = math.exp((self._produced - produced) / _MEMORY_SAMPLES)
        self._produced = produced
        # A read during which the thread was preempted says little about the time.
        weight = 1 / (1 + ((after_s - before_s) / self._nominal_s) ** 2)
        number, time_s = produced - 0.5, (before_s + after_s) / 2
        self._weight = kept * self._weight + weight
        offset = number - self._mean_number
        self._mean_number += offset * weight / self._weight
        self._mean_time_s += (time_s - self._mean_time_s) * weight / self._weight
        self._spread = kept * self._spread + weight * offset * (number - self._mean_number)
        self._covariance = kept * self._covariance + weight * offset * (time_s - self._mean_time_s)

    def times_s(self, numbers: Floats) -> Floats:
        return (numbers - self._mean_number) * self.period_s + self._mean_time_s

    def produced_by(self, time_s: float) -> int:
        return math.floor((time_s - self._mean_time_s) / self.period_s + self._mean_number) + 1
