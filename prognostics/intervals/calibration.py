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
_FOLDS = 8
_STRATA = 3
_LEAST_REACH = 0.02
_NEWCOMER = 0.5
_LONGEST_MARGIN = 1.05


@dataclass(frozen=True)
class Calibration:
    """`corrections` holds a conformal score for each stratum that `edges` cut the condition into.

    With `split` it is the interval's half-width. Otherwise it moves each end of the regressed
    interval outward, by that share of the end's distance from the median. A unit with a short
    history gets at least `newcomer_correction`, which is calibrated on units that arrived used.
    No interval reaches an age past `oldest`, unless the estimate itself points there.
    """

    method: IntervalMethod
    basis: Basis
    units: int
    spread: Spread
    typical_life: float
    rul_cap: float | None
    edges: Floats
    corrections: Floats
    newcomer_correction: float | None = None
    oldest: float | None = None

    def forecast(self, estimates: Estimates, widening: Floats | float = 1.0) -> Forecast:
        """`widening` stretches the distribution, for data that the calibration does not cover."""
        rul, ratios = estimates.rul, self.spread.log_ratios(estimates)
        correction = self.corrections[np.searchsorted(self.edges, estimates.condition)]
        if self.newcomer_correction is not None:
            least = np.where(estimates.newness > _NEWCOMER, self.newcomer_correction, -np.inf)
            correction = np.maximum(correction, least)
        if self.method == "split":
            lower, upper = rul - correction, rul + correction
        else:
            ends = ratios[:, [LOWER, UPPER]] + correction[:, None] * _reach(ratios)
            lower, upper = self.spread.life(estimates, ends).T
            # A few units understate the whole spread, and not just the interval.
            ratios += np.maximum(correction, 0)[:, None] * (ratios - ratios[:, [MIDDLE]])
        if self.oldest is not None:
            ceiling = np.maximum(self.oldest - estimates.age, 2 * rul + self.spread.offset)
            upper = np.minimum(upper, ceiling)
        quantiles = self.spread.life(estimates, ratios).T
        plain = np.vstack([np.minimum(lower, rul), np.maximum(upper, rul), quantiles])
        lower, upper, *levels = np.clip(plain + (plain - rul) * (widening - 1), 0, self.rul_cap)
        return Forecast(rul, lower, upper, np.array(levels).T)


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
    enough = crossed if units >= GUARANTEE_UNITS else None
    plain = Calibration(
        "quantile",
        "cross-validated" if enough else "few units" if crossed else "prior",
        units,
        fit_spread(enough, typical_life) if enough else prior_spread(crossed, typical_life),
        typical_life,
        rul_cap,
        edges=np.empty(0),
        corrections=np.zeros(1),
    )
    if method != "quantile" and reserved:
        plain = replace(plain, method=method, basis="guaranteed", units=reserved.units)
        return _corrected(plain, reserved, _scores(method, plain.spread, reserved))
    if method == "quantile" or not enough:
        return plain
    scores = np.empty(len(enough.rul))
    fold = np.unique(enough.unit, return_inverse=True)[1] % _FOLDS
    for held_out in (fold == number for number in np.unique(fold)):
        spread = fit_spread(enough.where(~held_out), typical_life)
        scores[held_out] = _scores(method, spread, enough.where(held_out))
    return _cross_validated(replace(plain, method=method), enough, scores)


def _reach(ratios: Floats) -> Floats:
    """From the median out to each end of the regressed interval."""
    return np.asarray(
        ratios[:, [LOWER, UPPER]] - ratios[:, [MIDDLE]] + [-_LEAST_REACH, _LEAST_REACH]
    )


def _scores(method: IntervalMethod, spread: Spread, outcomes: Outcomes) -> Floats:
    if method == "split":
        return np.abs(outcomes.truth - outcomes.rul)
    ratios = spread.log_ratios(outcomes)
    beyond = spread.true_ratio(outcomes)[:, None] - ratios[:, [LOWER, UPPER]]
    return np.asarray((beyond / _reach(ratios)).max(axis=1))


def _cross_validated(plain: Calibration, outcomes: Outcomes, scores: Floats) -> Calibration:
    new = outcomes.newness > _NEWCOMER
    if plain.method == "split" or new.all():
        return _corrected(plain, outcomes, scores)
    longest = float(np.max(outcomes.age + outcomes.truth))
    return replace(
        _corrected(plain, outcomes.where(~new), scores[~new]),
        newcomer_correction=_correction(plain, outcomes, scores, new & outcomes.used),
        oldest=None if plain.rul_cap else _LONGEST_MARGIN * longest,
    )


def _corrected(plain: Calibration, outcomes: Outcomes, scores: Floats) -> Calibration:
    strata = _STRATA if plain.method == "stratified" else 1
    edges = np.unique(np.quantile(outcomes.condition, np.arange(1, strata) / strata))
    stratum = np.searchsorted(edges, outcomes.condition)
    corrections = [
        _correction(plain, outcomes, scores, stratum == k) for k in range(len(edges) + 1)
    ]
    return replace(plain, edges=edges, corrections=np.array(corrections))


def _correction(plain: Calibration, outcomes: Outcomes, scores: Floats, rows: np.ndarray) -> float:
    """From the given rows, or from all where those come from too few units."""
    if outcomes.where(rows).units >= GUARANTEE_UNITS:
        outcomes, scores = outcomes.where(rows), scores[rows]
    weights = outcomes.weight / np.bincount(outcomes.unit, outcomes.weight)[outcomes.unit]
    return conformal_quantile(
        scores, weights, outcomes.units, guarantee=plain.basis == "guaranteed"
    )
