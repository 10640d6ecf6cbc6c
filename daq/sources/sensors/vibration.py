"""The measures of a window of acceleration. Each combines the three axes as a root sum of squares,
so none depends on how the sensor is turned."""

import math

import numpy as np

from daq.channels import Quality
from daq.sources.sensors.sensor import Measured
from daq.store.records import Floats

_FEWEST_TURNS = 2


def rms_and_peak(acceleration_g: Floats) -> tuple[float, float]:
    """Of one row per axis, without gravity, which is the mean."""
    moving = acceleration_g - acceleration_g.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->j", moving, moving)
    return math.sqrt(squares.mean()), math.sqrt(squares.max())


def shaft_harmonics(
    acceleration_g: Floats, turns: Floats, period_s: float, bandwidth_hz: float
) -> list[Measured]:
    """The amplitudes at once and twice the shaft's speed, as they were before the chip's filter.

    `turns` is the shaft's angle at the latest samples. Fitting against the angle holds through a
    change of speed, and over whole turns the higher harmonics fall out.
    """
    amplitudes: list[Measured] = [Quality.OUT_OF_RANGE] * 2
    whole_turns = int(turns[-1] - turns[0]) if len(turns) else 0
    if whole_turns < _FEWEST_TURNS:
        return amplitudes
    turns = turns[np.searchsorted(turns, turns[-1] - whole_turns, "right") :]
    shaft_hz = np.diff(turns, prepend=2 * turns[0] - turns[1]) / period_s
    orders = min(2, int(bandwidth_hz / shaft_hz.mean()))
    if not orders:
        return amplitudes
    angle = (math.tau * (turns % 1)).astype(np.float32)
    basis = np.ones((2 * orders + 1, len(turns)))
    for order in range(1, orders + 1):
        gain = _filter_gain(order * shaft_hz, bandwidth_hz)
        basis[2 * order - 2] = gain * np.cos(order * angle)
        basis[2 * order - 1] = gain * np.sin(order * angle)
    fitted = np.linalg.solve(basis @ basis.T, basis @ acceleration_g[:, -len(turns) :].T)
    amplitudes[:orders] = np.sqrt((fitted[:-1].reshape(orders, -1) ** 2).sum(axis=1)).tolist()
    return amplitudes


def _filter_gain(frequency_hz: Floats, bandwidth_hz: float) -> Floats:
    """The maker states only the 3 dB point. The shape is taken as a second-order Butterworth."""
    return np.asarray(1 / np.sqrt(1 + np.square(np.square(frequency_hz / bandwidth_hz))))
