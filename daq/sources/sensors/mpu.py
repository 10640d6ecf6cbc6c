"""The registers of the MPU-6050 and MPU-6500, used as an accelerometer with a 1 kHz FIFO."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daq.sources.sensors.backend import I2cDevice
from daq.sources.sensors.sensor import SensorError

NOMINAL_PERIOD_S = 0.001
FULL_SCALE = 32768
FRAME_BYTES = 6
FIFO_DATA = 0x74
_SMPLRT_DIV, _CONFIG, _ACCEL_CONFIG, _ACCEL_CONFIG_2, _FIFO_EN = 0x19, 0x1A, 0x1C, 0x1D, 0x23
_INT_ENABLE, _INT_STATUS, _USER_CTRL, _PWR_MGMT_1 = 0x38, 0x3A, 0x6A, 0x6B
_FIFO_COUNT, _WHO_AM_I = 0x72, 0x75
_DEVICE_RESET, _GYRO_CLOCK, _ACCEL_TO_FIFO = 0x80, 0x01, 0x08
_FIFO_ENABLE, _FIFO_RESET, _FIFO_OVERFLOW = 0x40, 0x04, 0x10
_RESET_S, _WAKE_S = 0.1, 0.035


class MpuModel(NamedTuple):
    name: str
    fifo_bytes: int
    bandwidth_hz: float
    rate_and_filter: dict[int, int]


_MODELS = {
    0x68: MpuModel("MPU-6050", 1024, 260.0, {_CONFIG: 0, _SMPLRT_DIV: 7}),
    # It ignores the divider at CONFIG = 0. Its filter 0 is 460 Hz in some of the maker's tables
    # and 218 Hz in others, while they nearly agree on filter 7.
    0x70: MpuModel("MPU-6500", 512, 420.0, {_CONFIG: 1, _SMPLRT_DIV: 0, _ACCEL_CONFIG_2: 7}),
}


def identify(device: I2cDevice) -> MpuModel:
    [identity] = device.read(_WHO_AM_I, 1)
    if identity not in _MODELS:
        raise SensorError(
            "wrong chip",
            f"WHO_AM_I is {identity:#04x}, so this is no MPU-6050 or MPU-6500. Check the address.",
        )
    return _MODELS[identity]


class Mpu:
    """Making one resets the chip and starts its FIFO."""

    def __init__(self, device: I2cDevice, range_g: int, sleep: Callable[[float], None]) -> None:
        self._device = device
        self.model = identify(device)
        self._write(_PWR_MGMT_1, _DEVICE_RESET)
        sleep(_RESET_S)
        self._write(_PWR_MGMT_1, _GYRO_CLOCK)
        for register, value in {
            **self.model.rate_and_filter,
            _ACCEL_CONFIG: (2, 4, 8, 16).index(range_g) << 3,
            _INT_ENABLE: _FIFO_OVERFLOW,
            _FIFO_EN: _ACCEL_TO_FIFO,
        }.items():
            self._write(register, value)
            # A write that was lost would leave every reading wrong by a factor.
            if device.read(register, 1)[0] != value:
                raise SensorError("set-up", "it does not keep its settings. Check its supply.")
        sleep(_WAKE_S)
        self.restart_fifo()

    def restart_fifo(self) -> None:
        self._write(_USER_CTRL, 0)  # the reset only acts on a FIFO that is off
        self._write(_USER_CTRL, _FIFO_RESET)
        self._device.read(_INT_STATUS, 1)  # reading clears an earlier overflow
        self._write(_USER_CTRL, _FIFO_ENABLE)

    def waiting(self) -> int:
        """The whole frames in the FIFO."""
        size = int.from_bytes(self._device.read(_FIFO_COUNT, 2))
        if size > self.model.fifo_bytes:
            raise SensorError("garbled", f"its FIFO claims {size} bytes. Shorten the I²C wires.")
        return size // FRAME_BYTES

    def read(self, frames: int) -> NDArray[np.int16] | None:
        """Rows of x, y and z in counts, or None after an overflow, which shifts the bytes."""
        data = self._device.read(FIFO_DATA, frames * FRAME_BYTES)
        # Asked afterwards, since the FIFO can overflow between the count and the read.
        if self._device.read(_INT_STATUS, 1)[0] & _FIFO_OVERFLOW:
            return None
        return np.frombuffer(data, ">i2").reshape(-1, 3)

    def _write(self, register: int, value: int) -> None:
        self._device.write(register, bytes([value]))
