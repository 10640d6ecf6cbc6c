"""Current, its variance and the supply voltage, from a power monitor read 100 times a second."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from daq.channels import Quality
from daq.sources.sensors.backend import Backend
from daq.sources.sensors.i2c_sensor import I2cSensor
from daq.sources.sensors.ina import SAMPLE_EVERY_S, Ina
from daq.sources.sensors.sensor import Measured
from daq.sources.sensors.settings import POWER_NAMES, PowerSettings, RawSettings

_VARIANCE_S = 0.25
_FEWEST_FOR_VARIANCE = 5
_KEPT_SAMPLES = 64


class PowerMonitor(I2cSensor):
    """Current and voltage are means since the record before, over `_VARIANCE_S` at most.

    A clipped sample is kept as NaN.
    """

    stream = "current"
    chip: Ina
    _sample_every_s = SAMPLE_EVERY_S

    def __init__(
        self, settings: PowerSettings, backend: Backend, raw: RawSettings | None = None
    ) -> None:
        super().__init__("power monitor", POWER_NAMES, settings, backend, raw)
        self._shunt_ohm = settings.shunt_ohm
        self._raw_until_s = -math.inf

    def _set_up(self) -> None:
        self.chip = Ina(self._device)
        self._times_s: list[float] = []
        self._currents_a: list[float] = []
        self._buses_v: list[float] = []
        self._backend.sleep(SAMPLE_EVERY_S)
        self._sample()

    def _sample(self) -> None:
        time_s = self._backend.now()
        if self._times_s and time_s - self._times_s[-1] < SAMPLE_EVERY_S / 4:
            return  # catching up would count one conversion many times
        shunt_v, bus_v = self.chip.shunt_v(), self.chip.bus_v()
        self._times_s.append(time_s)
        is_within = abs(shunt_v) < self.chip.shunt_range_v
        self._currents_a.append(shunt_v / self._shunt_ohm if is_within else math.nan)
        self._buses_v.append(bus_v if bus_v <= self.chip.model.rated_v else math.nan)

    def _measure(self, due_s: float, period_s: float) -> Sequence[Measured]:
        times_s, currents_a, buses_v = self._times_s, self._currents_a, self._buses_v
        del times_s[:-_KEPT_SAMPLES], currents_a[:-_KEPT_SAMPLES], buses_v[:-_KEPT_SAMPLES]
        if self._raw:
            self._keep_new_samples()
        begin = bisect_right(times_s, due_s - _VARIANCE_S)
        latest = bisect_right(times_s, due_s - period_s + SAMPLE_EVERY_S / 2, begin)
        end = bisect_left(times_s, due_s + period_s / 2)
        return [
            _mean(currents_a[latest:end]),
            _variance(currents_a[begin:end]),
            _mean(buses_v[latest:end]),
        ]

    def _keep_new_samples(self) -> None:
        new = bisect_right(self._times_s, self._raw_until_s)
        self._raw_until_s = self._times_s[-1]
        self._keep_raw(
            time=np.array(self._times_s[new:]),
            current=np.array(self._currents_a[new:], "f4"),
            voltage=np.array(self._buses_v[new:], "f4"),
        )


def _mean(values: list[float]) -> Measured:
    if not values:
        return Quality.MISSED
    mean = sum(values) / len(values)
    return Quality.CLIPPED if math.isnan(mean) else mean


def _variance(values: list[float]) -> Measured:
    mean = _mean(values) if len(values) >= _FEWEST_FOR_VARIANCE else Quality.MISSED
    if isinstance(mean, Quality):
        return mean
    return math.dist(values, [mean] * len(values)) ** 2 / (len(values) - 1)
