"""Vibration from an IMU's 1 kHz samples, over a window that ends at each record's time."""

import math
from collections.abc import Sequence

import numpy as np

from daq.channels import Quality
from daq.sources.sensors.backend import Backend
from daq.sources.sensors.clock_fit import ClockFit
from daq.sources.sensors.encoder import Encoder
from daq.sources.sensors.i2c_sensor import I2cSensor
from daq.sources.sensors.mpu import FRAME_BYTES, FULL_SCALE, NOMINAL_PERIOD_S, Mpu
from daq.sources.sensors.sensor import Measured, SensorError
from daq.sources.sensors.settings import VIBRATION_NAMES, ImuSettings, RawSettings
from daq.sources.sensors.vibration import rms_and_peak, shaft_harmonics
from daq.store.records import Floats

_KEPT_SAMPLES = 1000  # the longest window, and all that a late poll can find in the FIFO
_SILENT_S = 0.02
_FIT_SLACK_SAMPLES = 5


class Imu(I2cSensor):
    stream = "acceleration"
    chip: Mpu

    def __init__(
        self,
        settings: ImuSettings,
        encoder: Encoder | None,
        backend: Backend,
        raw: RawSettings | None = None,
    ) -> None:
        super().__init__("IMU", VIBRATION_NAMES[: 4 if encoder else 2], settings, backend, raw)
        self._encoder, self._range_g = encoder, settings.range_g
        self._window = round(settings.window_s / NOMINAL_PERIOD_S)
        self._raw_until_s = -math.inf
        self.clock = ClockFit(NOMINAL_PERIOD_S)

    def _set_up(self) -> None:
        self.chip = Mpu(self._device, self._range_g, self._backend.sleep)
        self._sample_every_s = self.chip.model.fifo_bytes / FRAME_BYTES * NOMINAL_PERIOD_S / 3
        self._begin()

    def _begin(self) -> None:
        self.clock.restart()
        self._recent_g = np.empty((3, 0))
        self._produced = 0
        self._sampled_s = self._backend.now()

    def _sample(self) -> None:
        before_s = self._backend.now()
        frames = self.chip.waiting()
        after_s = self._backend.now()
        if not frames:
            if before_s - self._sampled_s > _SILENT_S:
                raise SensorError("silent", "it stopped sampling, as after a dip in its supply.")
            return
        counts = self.chip.read(frames)
        if counts is None:
            self._fail("overflow", "its FIFO overflowed. Check that the bus runs at 400 kHz.")
            self.chip.restart_fifo()
            self._begin()
            return
        self._produced += frames
        self._sampled_s = self._backend.now()
        self.clock.observe(self._produced, before_s, after_s)
        new_g = counts.T * (self._range_g / FULL_SCALE)
        self._recent_g = np.concatenate([self._recent_g[:, frames - _KEPT_SAMPLES :], new_g], 1)
        if self._raw:
            times_s = self._times_s(self._produced, frames)
            if times_s[0] <= self._raw_until_s:  # a fit that is still young has moved back
                times_s += self._raw_until_s + NOMINAL_PERIOD_S / 2 - times_s[0]
            self._raw_until_s = times_s[-1]
            x, y, z = new_g.astype(np.float32)
            self._keep_raw(time=times_s, x=x, y=y, z=z)

    def _measure(self, due_s: float, period_s: float) -> Sequence[Measured]:
        measured = self._vibration(due_s)
        if self._encoder and measured is not Quality.CLIPPED:
            self._encoder.felt(0.0 if isinstance(measured, Quality) else measured[0])
        return [measured] * len(self.channels) if isinstance(measured, Quality) else measured

    def _vibration(self, due_s: float) -> list[Measured] | Quality:
        end = self.clock.produced_by(due_s)
        if end > self._produced + _FIT_SLACK_SAMPLES:
            return Quality.MISSED
        end = min(end, self._produced)
        begin = end - self._window - (self._produced - self._recent_g.shape[1])
        if begin < 0:
            return Quality.MISSED
        window_g = self._recent_g[:, begin : begin + self._window]
        if np.abs(window_g).max() >= self._range_g * (1 - 1 / FULL_SCALE):
            return Quality.CLIPPED
        return [*rms_and_peak(window_g), *self._harmonics(window_g, end)]

    def _harmonics(self, window_g: Floats, end: int) -> list[Measured]:
        if self._encoder is None:
            return []
        turns = self._encoder.turns(self._times_s(end, self._window))
        if turns is None:
            return [0.0, 0.0]
        if isinstance(turns, Quality) or not self.clock.settled:
            return [Quality.MISSED] * 2
        return shaft_harmonics(window_g, turns, self.clock.period_s, self.chip.model.bandwidth_hz)

    def _times_s(self, end: int, samples: int) -> Floats:
        return self.clock.times_s(np.arange(end - samples, end, dtype=float))

    def _fail(self, kind: str, problem: str) -> None:
        super()._fail(kind, problem)
        if self._encoder:
            self._encoder.felt(0.0)
