"""Values that change slowly or never: the kernel's sysfs files, and the stated payload."""

import math
from pathlib import Path

from daq.channels import Quality
from daq.sources.sensors.backend import Backend
from daq.sources.sensors.sensor import Sensor, SensorError
from daq.sources.sensors.settings import SysfsSettings

_LONGEST_READ_S = 1.0  # a DS18B20 converts for 750 ms
_LONGEST_NUMBER_BYTES = 64
_POWER_ON_READING, _PLAUSIBLE_CHANGE = 85_000.0, 10_000.0


class SysfsValue(Sensor):
    def __init__(self, settings: SysfsSettings, backend: Backend) -> None:
        super().__init__(settings.name, [settings.channel])
        self.poll_hz = 1 / settings.every_s
        self.hold_s = settings.every_s + 2 * _LONGEST_READ_S
        self._settings, self._pattern = settings, backend.sysfs(settings.path)
        self._before = math.inf
        self._path: Path | None = None

    def poll(self, due_s: float, next_due_s: float) -> None:
        try:
            value = self._settings.stored(self._read())
        except SensorError as error:
            self._fail(error.kind, str(error))
            self._deliver(due_s, [Quality.SENSOR_FAULT])
        else:
            self._recover()
            self._deliver(due_s, [value])

    def _read(self) -> float:
        # A sensor's folder goes with its plug, and its replacement has another name.
        path = self._path = self._path if self._path and self._path.exists() else self._find()
        try:
            with path.open("rb", buffering=0) as file:
                number = float(file.read(_LONGEST_NUMBER_BYTES))
        except OSError as error:
            raise SensorError("read error", f"{path}: {error.strerror}. Check it.") from error
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            hint = "Use the file `temperature`." if path.name == "w1_slave" else "Check its wires."
            raise SensorError("garbled", f"{path} does not hold a number. {hint}")
        # A 1-Wire thermometer that lost its supply says 85 °C, and so does a hot motor.
        jumped = abs(number - self._before) > _PLAUSIBLE_CHANGE
        if "w1" in path.parts and number == _POWER_ON_READING and jumped:
            raise SensorError("power-on value", "85 °C is its power-on value. Check its supply.")
        self._before = number
        return number

    def _find(self) -> Path:
        found = sorted(Path("/").glob(str(self._pattern.relative_to("/"))))
        if len(found) > 1:
            raise SensorError("ambiguous", f"{found[0]} and {found[1]} both match. Name one.")
        if not found:
            one_wire = ", its 4.7 kΩ pull-up and dtoverlay=w1-gpio" * ("w1" in self._pattern.parts)
            raise SensorError("absent", f"there is no {self._pattern}. Check its wires{one_wire}.")
        return found[0]


class Payload(Sensor):
    poll_hz = 0.1
    hold_s = math.inf

    def __init__(self, mass_kg: float) -> None:
        super().__init__("payload", ["payload"])
        self.links = []
        self._mass_kg = mass_kg

    def poll(self, due_s: float, next_due_s: float) -> None:
        self._deliver(due_s, [self._mass_kg])
