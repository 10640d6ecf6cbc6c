"""The operating condition as regression terms: regimes or curves, and the load just past."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from daq.store.records import Floats
from prognostics.lives.life import BLOCK_S, Life

_MAX_REGIMES = 16
_REGIME_RADIUS = 0.05  # standard deviations of the conditions
_KNOTS = 10
_MAX_CROSSED = 6
_CURVE_CHANGES = 50
# Metal warms and cools over seconds to minutes, so a temperature follows past load.
_LAGS_S = (15.0, 60.0, 240.0, 720.0)
_LOAD_NAMES = ("throttle", "rpm")


@dataclass(frozen=True)
class Basis:
    """Either `regimes` or `knots` is in use. Both are in standardised conditions.

    A condition that has no knots enters as a straight line.
    """

    names: list[str]
    centre: Floats
    spread: Floats
    regimes: Floats
    knots: list[Floats]
    load_name: str
    load_scale: float

    @classmethod
    def fit(cls, columns: dict[str, Floats], rows: int, in_hours: bool) -> "Basis":
        """From each condition's values over `rows` blocks of the fleet."""
        load_name = next((name for name in _LOAD_NAMES if name in columns and in_hours), "")
        load_scale = float(np.nanmax(np.abs(columns[load_name]))) if load_name else 1.0
        varying = {name: v for name, v in columns.items() if np.nanmax(v) > np.nanmin(v)}
        table = np.array(list(varying.values())).reshape(len(varying), rows).T
        centre, spread = np.nanmedian(table, axis=0), np.nanstd(table, axis=0)
        standard = np.nan_to_num((table - centre) / spread)
        regimes = _regimes(standard)
        knots = [
            _knots(column) if name in _LOAD_NAMES or _changes_often(column) else column[:0]
            for name, column in zip(varying, standard.T, strict=True)
            if not len(regimes)
        ]
        return cls(list(varying), centre, spread, regimes, knots, load_name, load_scale or 1.0)

    def standardised(self, life: Life) -> Floats:
        """The life's conditions, with NaN where one was not recorded."""
        return np.asarray((life.table(self.names) - self.centre) / self.spread)

    def terms(self, standard: Floats, past_load: Floats) -> Floats:
        standard = np.nan_to_num(standard)
        if len(self.regimes):
            # One regime's own level inside its radius, and a blend of the nearest between them.
            distance = np.linalg.norm(standard[:, None] - self.regimes, axis=2)
            nearness = np.maximum(distance - 2 * _REGIME_RADIUS, 1e-9) ** -2
            return np.hstack([nearness / nearness.sum(axis=1, keepdims=True), past_load])
        hats = [
            np.interp(column, knots, corner)
            for column, knots in zip(standard.T, self.knots, strict=True)
            for corner in np.eye(len(knots))
        ]
        curved = standard.T[[len(knots) > 0 for knots in self.knots]]
        products = [a * b / 4 for a, b in combinations(curved[:_MAX_CROSSED], 2)]
        return np.column_stack([standard, *hats, *products, past_load])

    def past_load(self, life: Life) -> Floats:
        """Powers of the load, each through first-order lags that see zero before a start."""
        if not self.load_name:
            return np.empty((len(life.age), 0))
        load = np.nan_to_num(life.table([self.load_name])[:, 0] / self.load_scale)
        # Blocks go on a grid of elapsed time, so that a rest within a run cools the unit too.
        elapsed = np.rint(np.diff(life.run_time_s, prepend=0) / BLOCK_S)
        elapsed[np.diff(life.start, prepend=-1) != 0] = np.inf
        lagged = np.empty((3, len(_LAGS_S), len(load)))
        for column, lag_s in enumerate(_LAGS_S):
            kernel = np.exp(-np.arange(int(4 * lag_s / BLOCK_S)) * BLOCK_S / lag_s)
            slot = np.cumsum(np.clip(elapsed, 1, len(kernel))).astype(int) - len(kernel)
            for power in range(3):
                grid = np.bincount(slot, load**power, minlength=1)
                lagged[power, column] = np.convolve(grid, kernel / kernel.sum())[slot]
        return lagged.reshape(3 * len(_LAGS_S), len(load)).T


def _regimes(standard: Floats) -> Floats:
    """The few points that every row lies close to, or none where conditions are continuous."""
    distance = np.full(len(standard), np.inf)
    centres: list[Floats] = []
    while len(centres) < _MAX_REGIMES:
        centres.append(standard[np.argmax(distance)])
        distance = np.minimum(distance, np.linalg.norm(standard - centres[-1], axis=1))
        if distance.max() <= _REGIME_RADIUS:
            return np.array(centres)
    return standard[:0]


def _changes_often(column: Floats) -> bool:
    """The weather changes once a run, and a curve through a few runs would follow their wear."""
    return bool(np.sum(np.diff(column) ** 2) / 2 >= _CURVE_CHANGES)


def _knots(column: Floats) -> Floats:
    """Knots where the data are, never so close together that they would fit noise."""
    candidates = np.quantile(column, np.linspace(0.002, 0.998, _KNOTS))
    knots = [candidates[0]]
    for candidate in candidates[1:]:
        if candidate - knots[-1] > 0.04 * np.ptp(candidates):
            knots.append(candidate)
    return np.array(knots)
