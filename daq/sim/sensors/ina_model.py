"""The INA226 and INA228 as their data sheets describe them, in continuous conversion."""

import math

import numpy as np

from daq.sim.sensors.trajectory import Trajectory

_AVERAGES = (1, 4, 16, 64, 128, 256, 512, 1024)
_INA226_US = (140, 204, 332, 588, 1100, 2116, 4156, 8244)
_INA228_US = (50, 84, 150, 280, 540, 1052, 2074, 4120)
_SHUNT_NOISE_V, _BUS_NOISE_V = 2e-6, 1e-3


class InaModel:
    def __init__(
        self, part: str, trajectory: Trajectory, shunt_ohm: float, rng: np.random.Generator
    ) -> None:
        self._is_228 = part == "INA228"
        self._trajectory, self._shunt_ohm, self._rng = trajectory, shunt_ohm, rng
        self._converted_s = -math.inf
        self.power_on()

    def power_on(self) -> None:
        words = {0: 0, 1: 0xFB68, 0x3E: 0x5449, 0x3F: 0x2281}
        if not self._is_228:
            words = {0: 0x4127, 0xFE: 0x5449, 0xFF: 0x2260}
        self._registers = {register: word.to_bytes(2) for register, word in words.items()}
        self._cycle_s = self._configured_cycle_s()

    def read(self, now_s: float, register: int, length: int) -> bytes:
        if self._converted_s == -math.inf:
            self._converted_s = now_s - self._cycle_s
        if cycles := (now_s - self._converted_s) // self._cycle_s:
            self._converted_s += cycles * self._cycle_s
            self._convert(self._converted_s - self._cycle_s / 2)
        return self._registers.get(register, b"\0\0")[:length].ljust(length, b"\xff")

    def write(self, now_s: float, register: int, data: bytes) -> None:
        if register == 0 and data[0] & 0x80:
            self.power_on()
        elif register == 0 or (register == 1 and self._is_228):
            self._registers[register] = data
        self._converted_s, self._cycle_s = now_s, self._configured_cycle_s()

    def _configured_cycle_s(self) -> float:
        """The time from one result to the next, which is endless unless both inputs run on."""
        if self._is_228:
            word = int.from_bytes(self._registers[1])
            cycle_us = _INA228_US[word >> 9 & 7] + _INA228_US[word >> 6 & 7]
            cycle_us += _INA228_US[word >> 3 & 7] if word & 0x4000 else 0
            running, averages = word & 0xB000 == 0xB000, _AVERAGES[word & 7]
        else:
            word = int.from_bytes(self._registers[0])
            cycle_us = _INA226_US[word >> 6 & 7] + _INA226_US[word >> 3 & 7]
            running, averages = word & 7 == 7, _AVERAGES[word >> 9 & 7]
        return 1e-6 * cycle_us * averages if running else math.inf

    def _convert(self, time_s: float) -> None:
        state, normal = self._trajectory.state(time_s), self._rng.standard_normal
        noise_v = math.hypot(state.ripple_rms_a * self._shunt_ohm, _SHUNT_NOISE_V)
        shunt_v = state.current_a * self._shunt_ohm + noise_v * normal()
        bus_v = max(0.0, state.voltage_v + _BUS_NOISE_V * normal())
        if self._is_228:
            shunt_step_v = 78.125e-9 if self._registers[0][1] & 0x10 else 312.5e-9
            self._registers[4] = (_counts(shunt_v / shunt_step_v, 20) << 4).to_bytes(3, signed=True)
            self._registers[5] = (_counts(bus_v / 195.3125e-6, 20) << 4).to_bytes(3)
        else:
            self._registers[1] = _counts(shunt_v / 2.5e-6, 16).to_bytes(2, signed=True)
            self._registers[2] = _counts(bus_v / 1.25e-3, 16).to_bytes(2)


def _counts(value: float, bits: int) -> int:
    limit = 1 << bits - 1
    return max(-limit, min(limit - 1, round(value)))
