"""A fitted health index, and its values along a life."""

from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.health.departures import departures_of
from prognostics.health.filters import lagged, moving_average, moving_slope
from prognostics.health.limits import Limits
from prognostics.health.links import Link
from prognostics.health.scores import Score
from prognostics.health.settings import FAILURE_INDEX
from prognostics.lives.track import Track

SUSTAINED_STEPS = 4
MEAN_STEPS = 10
TREND_STEPS = 30


@dataclass(frozen=True)
class Health:
    """One value for each row of a track, from that row and earlier ones only.

    `index` is 1 when new and FAILURE_INDEX at the failure anchor. `monotone` is the lowest index
    that has been sustained since the last service. `slope` is that of `z`, per life unit, and
    `drift` is how far `mean_index` fell over the last TREND_STEPS. `moved` holds each signal's
    departure from its baseline, and `parts` its part in `z`.
    """

    age: Floats
    z: Floats
    index: Floats
    mean_index: Floats
    monotone: Floats
    slope: Floats
    drift: Floats
    moved: Floats
    parts: Floats
    stretches: list[slice]

    def first_passage(self, level: float = FAILURE_INDEX) -> float | None:
        """The age at which the index first stayed at or below `level` (Eq. 20)."""
        passed = np.flatnonzero(self.monotone <= level)
        return float(self.age[passed[0]]) if len(passed) else None

    def retrospective(self) -> Floats:
        """The nearest index that never rises between services. It looks ahead: for plots only."""
        from scipy.optimize import isotonic_regression

        fits = [isotonic_regression(self.index[rows], increasing=False) for rows in self.stretches]
        return np.concatenate([fit.x for fit in fits])


@dataclass(frozen=True)
class HealthModel:
    """A unit is warned of once its `monotone` index is at or below `threshold`.

    `failures` is the number of failed lives that set the failure anchor. With none, the
    engineering limits set it.
    """

    limits: Limits
    score: Score
    link: Link
    threshold: float
    failures: int

    def along(self, track: Track) -> Health:
        """The track has at least one row."""
        departures = departures_of(track)
        aligned = self.limits.aligned(departures.smooth, departures)
        z = self.score.z(aligned)
        # Averaging stretches a burst out, so a decline must also show in the unaveraged signals.
        present = np.minimum(z, self.score.z(self.limits.aligned(departures.quick, departures)))
        index = self.link.index(z)
        sustained, mean_index, slope, drift = np.zeros((4, len(track)))
        for rows in departures.stretches:
            sustained[rows] = _sustained(present[rows], sustained[: rows.start][-1:].sum())
            mean_index[rows] = moving_average(index[rows], MEAN_STEPS)
            slope[rows] = moving_slope(z[rows], track.age[rows], TREND_STEPS)
            drift[rows] = lagged(mean_index[rows], TREND_STEPS + 1)[:, -1] - mean_index[rows]
        return Health(
            track.age,
            z,
            index,
            mean_index,
            self.link.index(sustained),
            slope,
            drift,
            departures.smooth,
            self.score.parts(aligned),
            departures.stretches,
        )


def _sustained(z: Floats, before: float) -> Floats:
    """The highest z that has lasted. Until any can have, it is no higher than it was `before`."""
    lasted = lagged(z, SUSTAINED_STEPS).min(axis=1)
    early, later = np.split(lasted, [SUSTAINED_STEPS - 1])
    return np.concatenate([np.minimum(early, before), np.maximum.accumulate(later)])
