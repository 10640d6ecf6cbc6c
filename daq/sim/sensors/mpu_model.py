"""The MPU-6050 and MPU-6500 as their register maps describe them, accelerometer only."""

import math

import numpy as np

from daq.sim.sensors.trajectory import Trajectory
from daq.store.records import Floats

# By part: WHO_AM_I, FIFO bytes, noise in g/√Hz, and the bandwidth in Hz of each filter setting.
_PARTS = {
    "MPU-6050": (0x68, 1024, 400e-6, (260, 184, 94, 44, 21, 10, 5, 5)),
    "MPU-6500": (0x70, 512, 300e-6, (218, 218, 99, 45, 21, 10, 5, 420)),
}
_SMPLRT_DIV, _CONFIG, _ACCEL_CONFIG, _ACCEL_CONFIG_2, _FIFO_EN = 0x19, 0x1A, 0x1C, 0x1D, 0x23
_INT_ENABLE, _INT_STATUS, _USER_CTRL, _PWR_MGMT_1 = 0x38, 0x3A, 0x6A, 0x6B
_FIFO_COUNT, _FIFO_DATA, _WHO_AM_I = 0x72, 0x74, 0x75
_RESET_S = 0.05
_GRAVITY_G = np.array([0.03, -0.02, 1.0])
# An imbalance shakes the two axes across the shaft in turn; 2× also has a part along it.
_DIRECTIONS = (np.array([0.8, -0.6j, 0]), np.array([0.48j, 0.64, 0.6]))


class MpuModel:
    def __init__(
        self, part: str, trajectory: Trajectory, clock_error: float, rng: np.random.Generator
    ) -> None:
        self._identity, self._fifo_bytes, self._noise_density, self._bandwidths_hz = _PARTS[part]
        self._is_6500 = part == "MPU-6500"
        self._trajectory, self._rng = trajectory, rng
        self.clock_error = clock_error
        self._last_noise = np.zeros((1, 3))
        self._sampled_s = self._resetting_until_s = -math.inf
        self.power_on()

    def power_on(self) -> None:
        self._registers = bytearray(256)
        self._registers[_WHO_AM_I] = self._identity
        self._registers[_PWR_MGMT_1] = 0x01 if self._is_6500 else 0x40
        self._fifo = bytearray()

    def read(self, now_s: float, register: int, length: int) -> bytes:
        if register == _FIFO_DATA:
            if len(self._fifo) + 6 * (now_s - self._sampled_s) / self._period_s > self._fifo_bytes:
                self._run(now_s)
            data = bytes(self._fifo[:length])
            del self._fifo[:length]
            return data.ljust(length, b"\xff")
        self._run(now_s)
        self._registers[_FIFO_COUNT : _FIFO_COUNT + 2] = len(self._fifo).to_bytes(2)
        data = bytes(self._registers[register : register + length]).ljust(length, b"\0")
        if register <= _INT_STATUS < register + length:
            self._registers[_INT_STATUS] = 0
        return data

    def write(self, now_s: float, register: int, data: bytes) -> None:
        if now_s < self._resetting_until_s:
            return
        self._run(now_s)
        for place, value in enumerate(data, register):
            if place == _PWR_MGMT_1 and value & 0x80:
                self.power_on()
                self._resetting_until_s = now_s + _RESET_S
            elif place == _USER_CTRL:
                if value & 0x04 and not self._registers[_USER_CTRL] & 0x40:
                    self._fifo.clear()
                self._registers[place] = value & ~0x04
            elif place != _WHO_AM_I:
                self._registers[place] = value

    @property
    def _period_s(self) -> float:
        unfiltered = self._registers[_CONFIG] & 7 in (0, 7)
        divider = 1 if unfiltered and self._is_6500 else 1 + self._registers[_SMPLRT_DIV]
        return divider / (8000 if unfiltered else 1000) / (1 + self.clock_error)

    def _run(self, now_s: float) -> None:
        registers, period_s = self._registers, self._period_s
        asleep = registers[_PWR_MGMT_1] & 0x40
        if asleep or not (registers[_USER_CTRL] & 0x40 and registers[_FIFO_EN] & 0x08):
            self._sampled_s = now_s
            return
        due = int((now_s - self._sampled_s) / period_s)
        if due < 1:
            return
        self._sampled_s += due * period_s
        made = min(due, self._fifo_bytes // 6 + 1)
        acceleration_g = self._sense(self._sampled_s - period_s * np.arange(made)[::-1])
        counts = np.rint(acceleration_g * (16384 >> (registers[_ACCEL_CONFIG] >> 3 & 3)))
        self._fifo += np.maximum(np.minimum(counts, 32767), -32768).astype(">i2").tobytes()
        if len(self._fifo) > self._fifo_bytes:  # the oldest bytes go, whole frames or not
            del self._fifo[: -self._fifo_bytes]
            registers[_INT_STATUS] |= registers[_INT_ENABLE] & 0x10

    def _sense(self, times_s: Floats) -> Floats:
        setting = self._registers[_ACCEL_CONFIG_2 if self._is_6500 else _CONFIG] & 7
        bandwidth_hz = self._bandwidths_hz[setting]
        borders_s, turns, states = self._trajectory.span(times_s[0], times_s[-1])
        steps = np.searchsorted(borders_s[1:-1], times_s, "right")
        rpm, first_g, second_g, broadband_g = np.array(
            [(s.rpm, s.first_harmonic_g, s.second_harmonic_g, s.broadband_rms_g) for s in states]
        )[steps].T
        rotor = np.exp(math.tau * 1j * (np.interp(times_s, borders_s, turns) % 1))
        spread_g = np.sqrt(broadband_g**2 / 3 + self._noise_density**2 * bandwidth_hz)
        sensed_g = _GRAVITY_G + spread_g[:, None] * self._noise(len(times_s), bandwidth_hz)
        for order, amplitude_g in ((1, first_g), (2, second_g)):
            # The maker does not publish the filter's shape. This is a second-order Butterworth.
            s = 1j * order * rpm / 60 / bandwidth_hz
            filtered = amplitude_g * rotor**order / (s * s + math.sqrt(2) * s + 1)
            sensed_g += (filtered[:, None] * _DIRECTIONS[order - 1]).real
        return np.asarray(sensed_g)

    def _noise(self, samples: int, bandwidth_hz: float) -> Floats:
        """Of unit variance, and 3 dB down at the bandwidth where two taps can reach that."""
        mixed = 0.25 / (1 - math.cos(math.tau * bandwidth_hz / 1000))
        older = (1 - math.sqrt(max(0.0, 1 - 4 * mixed))) / 2
        white = np.concatenate([self._last_noise, self._rng.standard_normal((samples, 3))])
        self._last_noise = white[-1:]
        shaped = (1 - older) * white[1:] + older * white[:-1]
        return np.asarray(shaped / math.hypot(older, 1 - older))
