"""What the trees see at a row: the growth of wear on each axis, health, age, load and services."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.health.departures import departures_of
from prognostics.health.filters import mean_so_far, moving_average
from prognostics.health.fitting import fit_health
from prognostics.health.index import HealthModel
from prognostics.lives.track import Track
from prognostics.rulenx.growth import GROWTH_STEPS, fit_growth
from prognostics.rulenx.wear_axes import WearAxes

_AHEAD_STEPS = 30
_RECENT_STEPS = 20
_PER_AXIS = 10
_OF_HEALTH = 2


@dataclass(frozen=True)
class Features:
    """Columns come in the order: each measure for every axis, the health score, then context."""

    axes: WearAxes
    health: HealthModel

    @classmethod
    def fit(cls, failed: Sequence[Track], typical_life: float) -> "Features":
        return cls(WearAxes.fit(failed, typical_life), fit_health(failed))

    def at(self, track: Track, rows: np.ndarray) -> tuple[Floats, Floats]:
        """The features of the given rows, and the health index of all rows."""
        series = self.axes.filled(track.signals) @ self.axes.weights - self.axes.new_level
        growth = fit_growth(series, self.axes.new_variance, rows)
        wear, baseline = growth.expected(growth.wear), growth.expected(growth.baseline)
        slope = growth.expected(growth.wear / GROWTH_STEPS[:, None])
        level = moving_average(series, 3)
        per_axis = [
            wear,
            wear + baseline,
            wear + baseline + _AHEAD_STEPS * slope,
            slope,
            growth.wear[:, 2],
            growth.wear[:, 4],
            growth.wear[:, 6],
            (level - np.minimum.accumulate(moving_average(series, 10)))[rows],
            baseline,
            growth.expected(np.log(GROWTH_STEPS)[:, None]),
        ]
        departures = departures_of(track)
        z = self.health.score.z(self.health.limits.aligned(departures.smooth, departures))
        of_health = [z[rows], np.maximum.accumulate(z)[rows]]
        table = np.column_stack([*per_axis, *of_health, *_context(track, rows)])
        return table.astype(np.float32), self.health.link.index(z)

    def wear_signs(self, columns: int) -> tuple[int, ...]:
        """For each column, -1 where more of it can only mean less life, and otherwise 0."""
        signs = np.zeros((_PER_AXIS, self.axes.weights.shape[1]), int)
        signs[:8, :2] = -1
        return (*signs.ravel().tolist(), -1, -1, *[0] * (columns - signs.size - _OF_HEALTH))

    def by_signal(self, track: Track, rows: np.ndarray, effects: Floats) -> Floats:
        """Share each feature's effect among the signals that move it. Context comes last."""
        axes = self.axes.weights.shape[1]
        of_axes, of_health, of_context = np.split(
            effects, [_PER_AXIS * axes, _PER_AXIS * axes + _OF_HEALTH], axis=1
        )
        moved = np.abs(departures_of(track).smooth[rows]) + 1e-9
        pull = moved[:, :, None] * (np.abs(self.axes.weights) + 1e-12)
        pull = np.concatenate([pull, moved[:, :, None] ** 2], axis=2)
        totals = np.column_stack(
            [of_axes.reshape(len(rows), _PER_AXIS, axes).sum(axis=1), of_health.sum(axis=1)]
        )
        signals = np.einsum("rsa,ra->rs", pull, totals / pull.sum(axis=1))
        return np.column_stack([signals, of_context.sum(axis=1)])


def _context(track: Track, rows: np.ndarray) -> list[Floats]:
    last_service = np.searchsorted(track.services, track.services[rows])
    return [
        track.age[rows] / track.step,
        rows + 1.0,
        np.full(len(rows), track.entry_age / track.step),
        track.services[rows],
        rows - last_service,
        moving_average(track.conditions, _RECENT_STEPS)[rows],
        mean_so_far(track.conditions)[rows],
    ]
