"""A chip on an I²C bus: sampled between records, and set up again after any fault."""

import math
from abc import abstractmethod
from collections.abc import Sequence

from daq.channels import Quality
from daq.errors import DeviceError
from daq.sources.base import Cursor, Sink
from daq.sources.sensors.backend import Backend, I2cDevice
from daq.sources.sensors.sensor import Measured, Sensor, SensorError
from daq.sources.sensors.settings import ImuSettings, PowerSettings, RawSettings

_RETRY_S = 0.25


class I2cSensor(Sensor):
    catches_up = True
    # The longest that the chip may go unread.
    _sample_every_s: float
    _device: I2cDevice

    def __init__(
        self,
        name: str,
        channels: Sequence[str],
        place: ImuSettings | PowerSettings,
        backend: Backend,
        raw: RawSettings | None,
    ) -> None:
        super().__init__(f"{name} at {place.address:#04x} on i2c-{place.i2c_bus}", channels, raw)
        self._place, self._backend = place, backend
        self._is_open = self._ready = False
        self._tried_s = -math.inf

    @abstractmethod
    def _set_up(self) -> None:
        """Identify and configure the chip, and forget the samples from before."""

    @abstractmethod
    def _sample(self) -> None: ...

    @abstractmethod
    def _measure(self, due_s: float, period_s: float) -> Sequence[Measured]: ...

    def open(self, sink: Sink, resume: Cursor | None) -> None:
        super().open(sink, resume)
        self._take_bus()

    def close(self) -> None:
        if self._is_open:
            self._device.close()

    def poll(self, due_s: float, next_due_s: float) -> None:
        self._try_sample()
        if not self._ready:
            self._deliver(due_s, [Quality.SENSOR_FAULT] * len(self.channels))
            return
        period_s = next_due_s - due_s
        measured = self._measure(due_s, period_s)
        if not isinstance(measured[0], Quality):
            self._recover()
        self._deliver(due_s, measured)
        samples = math.ceil(period_s / self._sample_every_s - 1e-3)
        for index in range(1, samples):
            wait_s = due_s + period_s * index / samples - self._backend.now()
            if wait_s > 0 and self._ready:
                self._backend.sleep(wait_s)
                self._try_sample()

    def _take_bus(self) -> None:
        if not self._is_open:
            self._device = self._backend.i2c(self._place.i2c_bus, self._place.address)
            self._is_open = True

    def _try_sample(self) -> None:
        try:
            if self._ready:
                self._sample()
            elif self._backend.now() >= self._tried_s + _RETRY_S:
                try:
                    self._take_bus()
                    self._set_up()
                finally:
                    self._tried_s = self._backend.now()
                self._ready = True
        except OSError as error:
            self._ready = False
            self._fail("I²C error", f"no answer ({error.strerror}). Check its wires and address.")
        except SensorError as error:
            self._ready = False
            self._fail(error.kind, str(error))
        except DeviceError as error:
            self._fail("absent", str(error))
