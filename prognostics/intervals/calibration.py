"""From a model's errors on held-out units to intervals for new ones."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from daq.store.records import Floats
from prognostics.intervals.conformal import GUARANTEE_UNITS, conformal_quantile
from prognostics.intervals.estimates import Estimates, Outcomes
from prognostics.intervals.forecast import Forecast
from prognostics.intervals.spread import LOWER, MIDDLE, UPPER, Spread, fit_spread, prior_spread
from prognostics.models.names import IntervalMethod

Basis = Literal["prior", "few units", "cross-validated", "guaranteed"]
_FOLDS = 10
_STRATA = 3
_LEAST_REACH_LIVES = 0.01


@dataclass(frozen=True)
class Calibration:
    """`corrections` holds a conformal score for each stratum that `edges` cut the condition into.

    With `split` it is the interval's half-width. Otherwise it moves each end of the regressed
    interval outward, by that share of the end's distance from the median.
    """

    method: IntervalMethod
    basis: Basis
    units: int
    spread: Spread
    edges: Floats
    corrections: Floats
    typical_life: float
    rul_cap: float | None

    def forecast(self, estimates: Estimates, widening: Floats | float = 1.0) -> Forecast:
        """`widening` stretches the distribution, for data that the calibration does not cover."""
        rul, quantiles = estimates.rul, self.spread.quantiles(estimates)
        correction = self.corrections[np.searchsorted(self.edges, estimates.condition)]
        if self.method == "split":
            lower, upper = rul - correction, rul + correction
        else:
            below, above = self._reach(quantiles)
            lower = np.minimum(quantiles[:, LOWER] - correction * below, rul)
            upper = np.maximum(quantiles[:, UPPER] + correction * above, rul)
        stretched = rul + (np.vstack([lower, upper, quantiles.T]) - rul) * widening
        lower, upper, *levels = np.clip(stretched, 0, self.rul_cap)
        return Forecast(rul, lower, upper, np.array(levels).T)

    def _reach(self, quantiles: Floats) -> tuple[Floats, Floats]:
        least = _LEAST_REACH_LIVES * self.typical_life
        middle = quantiles[:, MIDDLE]
        return middle - quantiles[:, LOWER] + least, quantiles[:, UPPER] - middle + least

    def _scores(self, outcomes: Outcomes) -> Floats:
        if self.method == "split":
            return np.abs(outcomes.truth - outcomes.rul)
        quantiles = self.spread.quantiles(outcomes)
        below, above = self._reach(quantiles)
        early, late = quantiles[:, LOWER] - outcomes.truth, outcomes.truth - quantiles[:, UPPER]
        return np.maximum(early / below, late / above)


def calibrate(
    crossed: Outcomes | None,
    reserved: Outcomes | None,
    method: IntervalMethod,
    typical_life: float,
    rul_cap: float | None,
) -> Calibration:
    """Fit on `crossed`, the cross-validated outcomes, which a fleet of one does not have.

    `reserved` units took no part in fitting or blending, so their scores give a guarantee.
    """
    units = crossed.units if crossed else 1
    few = crossed is None or units < GUARANTEE_UNITS
    spread = (
        fit_spread(crossed, typical_life)
        if crossed and not few
        else prior_spread(crossed, typical_life)
    )
    basis: Basis = "prior" if crossed is None else "few units" if few else "cross-validated"
    plain = Calibration(
        method, basis, units, spread, np.empty(0), np.zeros(1), typical_life, rul_cap
    )
    if reserved and method != "quantile":
        plain = replace(plain, basis="guaranteed", units=reserved.units)
        return _corrected(plain, reserved, plain._scores(reserved))
    if crossed is None or few or method == "quantile":
        return replace(plain, method="quantile")
    scores = np.empty(len(crossed.rul))
    fold = np.unique(crossed.unit, return_inverse=True)[1] % _FOLDS
    for held_out in (fold == number for number in np.unique(fold)):
        without = replace(plain, spread=fit_spread(crossed.where(~held_out), typical_life))
        scores[held_out] = without._scores(crossed.where(held_out))
    return _corrected(plain, crossed, scores)


def _corrected(plain: Calibration, outcomes: Outcomes, scores: Floats) -> Calibration:
    overall = conformal_quantile(scores, outcomes.weight, outcomes.units)
    if plain.method != "stratified":
        return replace(plain, corrections=np.array([overall]))
    edges = np.unique(np.quantile(outcomes.condition, np.arange(1, _STRATA) / _STRATA))
    stratum = np.searchsorted(edges, outcomes.condition)
    corrections = np.full(len(edges) + 1, overall)
    for number in np.unique(stratum):
        inside = outcomes.where(stratum == number)
        if inside.units >= GUARANTEE_UNITS:
            weights = inside.weight / np.bincount(inside.unit, inside.weight)[inside.unit]
            corrections[number] = conformal_quantile(
                scores[stratum == number], weights, inside.units
            )
    return replace(plain, edges=edges, corrections=corrections)
