"""A straight line through two known loads."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from daq.errors import InputError

# Points closer than this many times the noise would give a gain that is mostly noise.
_LEAST_SPAN_TO_NOISE = 10


class Point(NamedTuple):
    """A known true value, and the uncalibrated readings taken at it."""

    true_value: float
    readings: Sequence[float]


class Line(NamedTuple):
    """True value = uncalibrated × `gain` + `offset`."""

    gain: float
    offset: float


def two_point_line(first: Point, second: Point) -> Line:
    true_span = second.true_value - first.true_value
    if true_span == 0 or not math.isfinite(true_span):
        raise InputError("The two known values must be different numbers. Nothing was changed.")
    low, high = statistics.fmean(first.readings), statistics.fmean(second.readings)
    noise = max(statistics.pstdev(first.readings), statistics.pstdev(second.readings))
    if abs(high - low) <= _LEAST_SPAN_TO_NOISE * noise:
        raise InputError(
            f"The readings ({low:.6g} and {high:.6g}) are too close for their noise ({noise:.3g}). "
            "Use a larger second load, and let it settle. Nothing was changed."
        )
    gain = true_span / (high - low)
    return Line(gain, first.true_value - gain * low)
