"""Current, its variance and the supply voltage, from a power monitor read 100 times a second."""

import math
from collections import deque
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
    """Current and voltage are means since the record before. A clipped sample is kept as NaN."""

    stream = "current"
    chip: Ina
    _sample_every_s = SAMPLE_EVERY_S

    def __init__(
        self, settings: PowerSettings, backend: Backend, raw: RawSettings | None = None
    ) -> None:
        super().__init__("power monitor", POWER_NAMES, settings, backend, raw)
        self._shunt_ohm = settings.shunt_ohm
        self._samples: deque[tuple[float, float, float]] = deque(maxlen=_KEPT_SAMPLES)
        self._raw_until_s = -math.inf

    def _set_up(self) -> None:
        self.chip = Ina(self._device)
        self._samples.clear()
        self._backend.sleep(SAMPLE_EVERY_S)
        self._sample()

    def _sample(self) -> None:
        model, time_s = self.chip.model, self._backend.now()
        if self._samples and time_s - self._samples[-1][0] < SAMPLE_EVERY_S / 4:
            return  # catching up would count one conversion many times
        shunt_v, bus_v = self.chip.shunt_v(), self.chip.bus_v()
        current_a = shunt_v / self._shunt_ohm if abs(shunt_v) < model.shunt_range_v else math.nan
        self._samples.append((time_s, current_a, bus_v if bus_v <= model.rated_v else math.nan))

    def _measure(self, due_s: float, period_s: float) -> Sequence[Measured]:
        if self._raw:
            self._keep_new_samples()
        until_s = due_s + period_s / 2
        window = [sample for sample in self._samples if due_s - _VARIANCE_S < sample[0] < until_s]
        since_s = due_s - period_s + SAMPLE_EVERY_S / 2
        latest = [sample for sample in window if sample[0] > since_s]
        currents_a = [current_a for _, current_a, _ in window]
        return [
            _mean([current_a for _, current_a, _ in latest]),
            _variance(currents_a) if len(currents_a) >= _FEWEST_FOR_VARIANCE else Quality.MISSED,
            _mean([bus_v for _, _, bus_v in latest]),
        ]

    def _keep_new_samples(self) -> None:
        if new := [sample for sample in self._samples if sample[0] > self._raw_until_s]:
            self._raw_until_s = new[-1][0]
            time_s, current_a, bus_v = np.array(new).T
            self._keep_raw(time=time_s, current=current_a.astype("f4"), voltage=bus_v.astype("f4"))


def _mean(values: list[float]) -> Measured:
    if not values:
        return Quality.MISSED
    mean = sum(values) / len(values)
    return Quality.CLIPPED if math.isnan(mean) else mean


def _variance(values: list[float]) -> Measured:
    mean = _mean(values)
    if isinstance(mean, Quality):
        return mean
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)
