"""Quantile regression: how the true remaining life spreads around a point estimate."""

from dataclasses import dataclass, replace

import numpy as np

from daq.store.records import Floats
from prognostics.intervals.estimates import Estimates, Outcomes

LEVELS = np.concatenate([[0.002, 0.01, 0.025], np.linspace(0.05, 0.95, 19), [0.975, 0.99, 0.998]])
LOWER, MIDDLE, UPPER = 3, 12, 21
# Nine in ten lives lie within a factor of 2.5 of the expected one.
PRIOR_LOG_SPREAD = 0.5
_PRIOR_UNITS = 2
_PRIOR_FREEDOM = 8
_KNOTS = 20
_NEWNESS_KNOTS = np.linspace(0, 1, 5)
_OFFSET_LIVES = 0.1
_DOUBT_PENALTY_UNITS = 10.0


@dataclass(frozen=True)
class Spread:
    """Quantiles of log((truth + offset) / (estimate + offset)): newness × knots × LEVELS.

    The offset, `offset + age_share × age`, keeps the ratio finite at the end of a life. With a
    share of one, the ratio is that of whole lives. A case's doubts stretch its quantiles.
    """

    knots: Floats
    table: Floats
    offset: float
    age_share: float
    doubt_slopes: Floats

    def log_ratios(self, estimates: Estimates) -> Floats:
        by_newness = _shares(estimates.newness, np.linspace(0, 1, len(self.table)))
        by_both = by_newness[:, :, None] * _shares(estimates.rul, self.knots)[:, None]
        ratios = np.tensordot(by_both, self.table)
        if not len(self.doubt_slopes):
            return ratios
        stretch = np.clip(estimates.doubts @ self.doubt_slopes[1:] + self.doubt_slopes[0], 0.5, 4)
        return np.asarray(ratios + (ratios - ratios[:, [MIDDLE]]) * (stretch[:, None] - 1))

    def true_ratio(self, outcomes: Outcomes) -> Floats:
        offset = self.offset + self.age_share * outcomes.age
        return np.asarray(np.log((outcomes.truth + offset) / (outcomes.rul + offset)))

    def life(self, estimates: Estimates, log_ratios: Floats) -> Floats:
        """Columns of log ratios as remaining life, not yet clipped at zero or at a cap."""
        offset = (self.offset + self.age_share * estimates.age)[:, None]
        return np.asarray((estimates.rul[:, None] + offset) * np.exp(log_ratios) - offset)


def fit_spread(outcomes: Outcomes, typical_life: float) -> Spread:
    """Local quantile regression, in a neighbourhood that suits the fleet's size.

    A unit with a short history may be new, or used without anyone saying so. Its tails
    therefore reach as far as those of either. The body is a new unit's, as most are.
    """
    ranked, units = np.sort(outcomes.rul), outcomes.units
    knots = np.unique(np.quantile(ranked, np.linspace(0.005, 0.995, _KNOTS)))
    spread = Spread(knots, np.empty(0), _OFFSET_LIVES * typical_life, 0.0, np.empty(0))
    outcomes = outcomes.where(np.argsort(spread.true_ratio(outcomes)))
    ratio = spread.true_ratio(outcomes)
    ranks_apart = np.searchsorted(ranked, outcomes.rul) - np.searchsorted(ranked, knots)[:, None]
    near = outcomes.weight * _kernel(ranks_apart / len(ranked), 1.4 * units**-0.75)
    whole = _quantiles(ratio, near * ~outcomes.used)
    weights = near * np.where(outcomes.used, 5 + 10 * outcomes.newness**2, 1)
    table = np.array(
        [
            _quantiles(ratio, weights * _kernel(outcomes.newness - knot, 0.6 * units**-0.5))
            for knot in _NEWNESS_KNOTS
        ]
    )
    level = np.arange(len(LEVELS))
    side = (level >= UPPER).astype(int) - (level <= LOWER)
    spread = replace(spread, table=whole + side * np.maximum(side * (table - whole), 0))
    return replace(spread, doubt_slopes=_doubt_slopes(spread, outcomes))


def prior_spread(outcomes: Outcomes | None, typical_life: float) -> Spread:
    """For a fleet too small to calibrate on: a Student's t that starts from the stated prior."""
    from scipy.special import stdtrit

    units = outcomes.units if outcomes else 0
    offset = _OFFSET_LIVES * typical_life / 2
    spread = Spread(np.zeros(1), np.empty(0), offset, 1 / max(units, 1), np.empty(0))
    squares = _PRIOR_UNITS * PRIOR_LOG_SPREAD**2
    if outcomes:
        squares += float(outcomes.weight @ spread.true_ratio(outcomes) ** 2)
    scale = np.sqrt(squares / (_PRIOR_UNITS + units))
    return replace(spread, table=scale * stdtrit(_PRIOR_FREEDOM + units, LEVELS)[None, None])


def _shares(values: Floats, knots: Floats) -> Floats:
    """Each knot's share in a linear interpolation at each value."""
    return np.column_stack([np.interp(values, knots, corner) for corner in np.eye(len(knots))])


def _kernel(distance: Floats, bandwidth: float) -> Floats:
    return np.asarray(np.exp(-0.5 * (distance / bandwidth) ** 2) + 1e-6)


def _quantiles(ascending: Floats, weights: Floats) -> Floats:
    """For each row of weights, the values that minimise the pinball loss at LEVELS."""
    totals = np.cumsum(weights, axis=1)
    return np.array([ascending[np.searchsorted(total, LEVELS * total[-1])] for total in totals])


def _doubt_slopes(plain: Spread, outcomes: Outcomes) -> Floats:
    """Ridge regression of an error's size, in interval widths, on the case's doubts."""
    ratios = plain.log_ratios(outcomes)
    width = ratios[:, UPPER] - ratios[:, LOWER] + 1e-9
    error = np.abs(plain.true_ratio(outcomes) - ratios[:, MIDDLE])
    size = error / np.maximum(width, 0.3 * width.mean())
    weight = outcomes.weight * np.minimum(width / width.mean(), 1) * np.where(outcomes.used, 5, 1)
    size /= np.average(size, weights=weight) + 1e-9
    centre = np.average(outcomes.doubts, axis=0, weights=weight)
    scale = outcomes.doubts.std(axis=0) + 1e-6
    terms = (outcomes.doubts - centre) / scale
    gram = (terms.T * weight) @ terms + _DOUBT_PENALTY_UNITS * np.eye(len(scale))
    slopes = np.linalg.solve(gram, (terms.T * weight) @ (size - 1)) / scale
    return np.append(1 - centre @ slopes, slopes)
