"""The measures of a window of acceleration. Each combines the three axes as a root sum of squares,
so none depends on how the sensor is turned."""

import math

import numpy as np

from daq.channels import Quality
from daq.sources.sensors.sensor import Measured
from daq.store.records import Floats

_FEWEST_TURNS = 2
_ORDERS = np.array([[1.0], [2.0]])


def rms_and_peak(acceleration_g: Floats) -> tuple[float, float]:
    """Of one row per axis, without gravity, which is the mean."""
    samples = acceleration_g.shape[1]
    moving = acceleration_g - acceleration_g.sum(axis=1, keepdims=True) / samples
    squares = (moving * moving).sum(axis=0)
    return math.sqrt(squares.sum() / samples), math.sqrt(squares.max())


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
    turns = turns[turns.searchsorted(turns[-1] - whole_turns, "right") :]
    steps = np.empty(len(turns))
    steps[1:] = turns[1:] - turns[:-1]
    steps[0] = steps[1]
    orders = min(2, int(bandwidth_hz * period_s * len(steps) / steps.sum()))
    if not orders:
        return amplitudes
    order = _ORDERS[:orders]
    gain = _filter_gain(order / (period_s * bandwidth_hz) * steps)
    angle = (math.tau * order * (turns - np.floor(turns))).astype(np.float32)
    basis = np.empty((2 * orders + 1, len(turns)))
    basis[:orders], basis[orders:-1], basis[-1] = gain * np.cos(angle), gain * np.sin(angle), 1
    fitted = np.linalg.solve(basis @ basis.T, basis @ acceleration_g[:, -len(turns) :].T).tolist()
    for index in range(orders):
        amplitudes[index] = math.hypot(*fitted[index], *fitted[orders + index])
    return amplitudes


def _filter_gain(share_of_bandwidth: Floats) -> Floats:
    """The maker states only the 3 dB point. The shape is taken as a second-order Butterworth."""
    square = share_of_bandwidth * share_of_bandwidth
    return np.asarray(1 / np.sqrt(1 + square * square))
