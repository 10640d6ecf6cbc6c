"""Fewer points for a chart, with no spike lost."""

import numpy as np
from numpy.typing import NDArray

from daq.store.records import Floats, Records


def envelope(records: Records, bin_width: float) -> Records:
    """Each channel's lowest and highest value in each bin, at the bin's first and last time.

    Bins lie on multiples of their width, so a rolling chart does not shimmer as it moves.
    """
    time = records.time
    if len(time) < 3 or (time[-1] - time[0]) / bin_width >= len(time) / 2:
        return records
    edges = np.arange(time[0] // bin_width + 1, time[-1] // bin_width + 1) * bin_width
    firsts = np.unique(np.r_[0, np.minimum(np.searchsorted(time, edges), len(time) - 1)])
    lasts = np.r_[firsts[1:], len(time)] - 1

    def extremes(values: Floats) -> Floats:
        low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
        falling = values[firsts] > values[lasts]
        return np.where(falling, [high, low], [low, high]).T.ravel()

    thinned = {name: extremes(values) for name, values in records.values.items()}
    return Records(np.c_[time[firsts], time[lasts]].ravel(), thinned)


def lone_readings(values: Floats) -> NDArray[np.bool_]:
    """The readings between two blanks, which no line shows."""
    valid = np.pad(~np.isnan(values), 1)
    alone: NDArray[np.bool_] = valid[1:-1] & ~valid[:-2] & ~valid[2:]
    return alone
