"""How far each signal has moved from the unit's own healthy opening."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from daq.store.records import Floats
from prognostics.health.filters import (
    held,
    kalman,
    moving_average,
    moving_median,
    opening_median_and_spread,
)
from prognostics.lives.track import BASELINE_STEPS, Track

_MEDIAN_STEPS = 3
_AVERAGE_STEPS = 8
_RPM_DRIFT_RATIO = 4 / _AVERAGE_STEPS**2  # smooths as much as the moving average does
# An opening further than this from the fleet's, in its standard deviations, is no healthy one.
_HEALTHY_OPENING = 3.0


@dataclass(frozen=True)
class Departures:
    """Rows × signals, in the track's units. `quick` has passed only the median filter.

    `scatter` is what the unit showed when healthy. `stretches` are the rows between services.
    """

    smooth: Floats
    quick: Floats
    scatter: Floats
    stretches: list[slice]


def departures_of(track: Track) -> Departures:
    signals = track.signals.astype(float)
    baseline, scatter = opening_median_and_spread(signals, BASELINE_STEPS)
    baseline = np.clip(baseline, -_HEALTHY_OPENING, _HEALTHY_OPENING)
    if track.arrived_used:
        # Measured from the fleet's baseline, it is off by as much as healthy units differ.
        baseline, scatter = np.zeros_like(baseline), np.maximum(scatter, 1)
    moved = held(signals - baseline)
    edges = [0, *(np.flatnonzero(np.diff(track.services)) + 1), len(track)]
    stretches = [slice(begin, end) for begin, end in pairwise(edges)]
    smooth, quick = np.empty_like(moved), np.empty_like(moved)
    for rows in stretches:
        if rows.start:
            _take_out_service(moved, signals, rows, smooth[rows.start - 1])
        quick[rows] = moving_median(moved[rows], _MEDIAN_STEPS)
        smooth[rows] = moving_average(quick[rows], _AVERAGE_STEPS)
        if "rpm" in track.signal_names:
            rpm = track.signal_names.index("rpm")
            smooth[rows, rpm] = kalman(quick[rows, rpm], _RPM_DRIFT_RATIO)
    return Departures(smooth, quick, scatter, stretches)


def _take_out_service(moved: Floats, signals: Floats, rows: slice, before: Floats) -> None:
    """A service may undo wear. Any other step that it causes is the new part's own offset."""
    readings = np.where(np.isnan(signals[rows]), np.nan, moved[rows])
    after, _ = opening_median_and_spread(readings, _AVERAGE_STEPS)
    offset = after - np.clip(after, np.minimum(before, 0), np.maximum(before, 0))
    moved[rows] -= offset
    moved[rows.stop :] -= offset[-1]
