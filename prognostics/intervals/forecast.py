"""Remaining life as a distribution."""

from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.intervals.spread import LEVELS


@dataclass(frozen=True)
class Forecast:
    """One row per estimate: the 90% interval, and the quantiles at LEVELS."""

    rul: Floats
    lower: Floats
    upper: Floats
    quantiles: Floats

    def chance_of_lasting(self, mission: float | Floats) -> Floats:
        """The probability that more than `mission` remains. It is never quite 0 or 1."""
        pairs = zip(np.broadcast_to(mission, self.rul.shape), self.quantiles, strict=True)
        return np.array([1 - np.interp(length, row, LEVELS) for length, row in pairs])
