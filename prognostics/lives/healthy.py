"""What a healthy unit's sensors show under each operating condition, and how they scatter."""

from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats

HEALTHY_SHARE = 0.3
_STRETCHES = 20
_LAST_STRETCH = 17
_MIDDLE_WEIGHT = 0.3
_LATE_WEIGHT = 0.01
_MIN_EXPLAINED = 0.03
_SCATTER_PENALTY = 30.0
_LEAST_SCATTER = 0.3


@dataclass(frozen=True)
class Sample:
    """Blocks of the fleet: their terms, their life's number, and the share of it that has run."""

    terms: Floats
    life: np.ndarray
    progress: Floats

    def where(self, rows: np.ndarray) -> "Sample":
        return Sample(self.terms[rows], self.life[rows], self.progress[rows])


@dataclass(frozen=True)
class Healthy:
    """Regression coefficients, the intercept last, with a column for each signal."""

    level: Floats
    scatter: Floats
    typical_scatter: Floats

    def expected(self, terms: Floats) -> Floats:
        return _apply(self.level, terms)

    def departure(self, terms: Floats, values: Floats) -> Floats:
        scatter = np.maximum(_apply(self.scatter, terms), _LEAST_SCATTER * self.typical_scatter)
        return np.asarray((values - self.expected(terms)) / scatter)

    @property
    def uses_conditions(self) -> bool:
        return bool(self.level[:-1].any())


def fit_healthy(sample: Sample, values: Floats, by_regime: bool) -> tuple[Healthy, np.ndarray]:
    """The fit, and which columns it holds: one that the conditions settle exactly is no sensor.

    Scatter follows the condition only `by_regime`. Under a continuous load it mostly reflects
    transients, and dividing by it would make a worn unit look worse whenever it runs quietly.
    """
    fits = {}
    shared = _Regression(sample)
    for index, column in enumerate(values.T):
        valid = ~np.isnan(column)
        regression = shared if valid.all() else _Regression(sample.where(valid))
        if (fit := regression.fit(column[valid], by_regime)) is not None:
            fits[index] = fit
    level, scatter, typical = (
        np.array([fit[part] for fit in fits.values()]).T for part in range(3)
    )
    return Healthy(level, scatter, typical), np.array(list(fits), int)


def _apply(coefficients: Floats, terms: Floats) -> Floats:
    return np.asarray(terms @ coefficients[:-1] + coefficients[-1])


class _Regression:
    """Ridge regression in which neither a unit's own offset nor its wear bends the curve.

    Each life's opening has a random intercept. Each later stretch has a free one and less
    weight: it teaches only the shape, at loads and in weather that no opening met.
    """

    def __init__(self, sample: Sample) -> None:
        self._terms = sample.terms
        early = sample.progress <= HEALTHY_SHARE
        self._early = early if early.any() else ~early
        stretch = np.where(self._early, 0, np.ceil(sample.progress * _STRETCHES)).astype(int)
        self._group = np.unique(sample.life * (_STRETCHES + 1) + stretch, return_inverse=True)[1]
        self._size = np.bincount(self._group)[self._group]
        self._pull = np.where(self._early, 1 - (1 + self._size) ** -0.5, 1)
        later_weight = np.where(stretch <= _LAST_STRETCH, _MIDDLE_WEIGHT, _LATE_WEIGHT)
        self._weight = np.sqrt(np.where(self._early, 1, later_weight))
        self._middle = sample.terms[self._early].mean(axis=0)
        self._opening = sample.terms[self._early] - self._middle
        self._opening_gram = self._opening.T @ self._opening
        self._design = np.subtract(sample.terms, self._middle, order="F")
        for column in self._design.T:
            column[:] = self._within(column)
        self._gram = self._design.T @ self._design

    def fit(self, values: Floats, by_regime: bool) -> tuple[Floats, Floats, float] | None:
        if len(values) < 2 or np.ptp(values) == 0:
            return None
        level = self._level(values)
        residual = values - _apply(level, self._terms)
        if residual.std() < 1e-6 * values.std():
            return None
        size = np.abs(residual[self._early])
        typical = max(float(size.mean()), 0.02 * float(residual.std()))
        slopes = _ridge(self._opening_gram, self._opening.T @ size, _SCATTER_PENALTY)
        scatter = np.append(slopes * (by_regime and level[:-1].any()), typical)
        scatter[-1] -= self._middle @ scatter[:-1]
        return level, scatter, typical

    def _level(self, values: Floats) -> Floats:
        mean = values[self._early].mean()
        target = self._within(values - mean)
        moment, total = self._design.T @ target, float(target @ target) or 1.0
        unexplained = np.sum((target - self._design @ _ridge(self._gram, moment, 1e-9)) ** 2)
        chance = self._terms.shape[1] / self._early.sum()
        if 1 - unexplained / total < min(_MIN_EXPLAINED + 2 * chance, 0.9):
            return np.append(np.zeros_like(moment), mean)
        # The prior lets each term move the sensor by about its whole spread.
        noise = unexplained / np.sum(self._weight**2)
        slopes = _ridge(self._gram, moment, 1e-9 + noise / values.var())
        return np.append(slopes, mean - self._middle @ slopes)

    def _within(self, column: Floats) -> Floats:
        group_mean = np.bincount(self._group, column)[self._group] / self._size
        return np.asarray((column - self._pull * group_mean) * self._weight)


def _ridge(gram: Floats, moment: Floats, penalty: float) -> Floats:
    return np.asarray(np.linalg.solve(gram + penalty * np.eye(len(gram)), moment))
