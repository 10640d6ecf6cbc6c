"""The registers of the INA226 and INA228, used to read a shunt and a bus voltage."""

from typing import NamedTuple

from daq.sources.sensors.backend import I2cDevice
from daq.sources.sensors.sensor import SensorError

# Both chips are set to finish a pair of conversions in under 9 ms, so each read is a new one.
SAMPLE_EVERY_S = 0.01
_TEXAS_INSTRUMENTS = 0x5449


class InaModel(NamedTuple):
    """The bus register follows the shunt's, and the device ID the maker's."""

    name: str
    maker_register: int
    device_id: int
    configuration: dict[int, int]
    shunt_register: int
    bits: int
    shunt_step_v: float
    bus_step_v: float
    rated_v: float


_MODELS = (
    # Continuous; 588 µs for the bus and 8.244 ms for the shunt.
    InaModel("INA226", 0xFE, 0x226, {0: 0x40FF}, 1, 16, 2.5e-6, 1.25e-3, 36),
    # Continuous; four times 150 µs and 2.074 ms. ADCRANGE stays as a dip in the supply would leave
    # it, so that one cannot change the scale unnoticed.
    InaModel("INA228", 0x3E, 0x228, {0: 0, 1: 0xB581}, 4, 20, 312.5e-9, 195.3125e-6, 85),
)


def identify(device: I2cDevice) -> InaModel:
    answered = False
    for model in _MODELS:
        try:
            maker = int.from_bytes(device.read(model.maker_register, 2))
        except OSError:  # a chip may refuse a register that it does not have
            if model is _MODELS[-1] and not answered:
                raise
            continue
        answered = True
        if maker == _TEXAS_INSTRUMENTS:
            device_id = int.from_bytes(device.read(model.maker_register + 1, 2))
            if device_id >> 4 == model.device_id:
                return model
    raise SensorError("wrong chip", "this is no INA226 or INA228. Check the address.")


class Ina:
    """Making one configures the chip. Its first result is ready after `SAMPLE_EVERY_S`."""

    def __init__(self, device: I2cDevice) -> None:
        self._device = device
        model = self.model = identify(device)
        self.shunt_range_v = model.shunt_step_v * ((1 << model.bits - 1) - 1)
        self._length, self._unused_bits = (model.bits + 7) // 8, -model.bits % 8
        for register, value in model.configuration.items():
            device.write(register, value.to_bytes(2))

    def shunt_v(self) -> float:
        return self._result(self.model.shunt_register) * self.model.shunt_step_v

    def bus_v(self) -> float:
        return self._result(self.model.shunt_register + 1) * self.model.bus_step_v

    def _result(self, register: int) -> int:
        data = self._device.read(register, self._length)
        return int.from_bytes(data, signed=True) >> self._unused_bits
