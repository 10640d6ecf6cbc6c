"""Quantile regression: how the true remaining life spreads around a point estimate."""

from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.intervals.estimates import Estimates, Outcomes

LEVELS = np.concatenate([[0.002, 0.01, 0.025], np.linspace(0.05, 0.95, 19), [0.975, 0.99, 0.998]])
LOWER, MIDDLE, UPPER = 3, 12, 21
# Nine in ten lives lie within a factor of 2.5 of the expected one.
PRIOR_LOG_SPREAD = 0.5
_PRIOR_UNITS = 2
_PRIOR_FREEDOM = 8
_KNOTS = 24
_OFFSET_LIVES = 0.05
_DOUBT_PENALTY_UNITS = 5.0


@dataclass(frozen=True)
class Spread:
    """Quantiles of log((truth + offset) / (estimate + offset)), tabled by the estimate.

    The offset is `offset + age_share × age`. With a share of one, the ratio is that of whole
    lives. A case's doubts stretch its quantiles about their median.
    """

    knots: Floats
    log_ratios: Floats
    offset: float
    age_share: float
    doubt_slopes: Floats

    def quantiles(self, estimates: Estimates) -> Floats:
        """Remaining life at each of LEVELS, not yet clipped at zero or at a cap."""
        ratios = self._ratios(estimates)
        middle = ratios[:, [MIDDLE]]
        ratios = middle + (ratios - middle) * self._stretch(estimates)[:, None]
        offset = (self.offset + self.age_share * estimates.age)[:, None]
        return np.asarray((estimates.rul[:, None] + offset) * np.exp(ratios) - offset)

    def _ratios(self, estimates: Estimates) -> Floats:
        return np.column_stack([np.interp(estimates.rul, self.knots, q) for q in self.log_ratios])

    def _stretch(self, estimates: Estimates) -> Floats:
        if not len(self.doubt_slopes):
            return np.ones(len(estimates.rul))
        return np.asarray(
            np.clip(estimates.doubts @ self.doubt_slopes[1:] + self.doubt_slopes[0], 0.5, 4)
        )


def fit_spread(outcomes: Outcomes, typical_life: float) -> Spread:
    """Local quantile regression on the estimate, in a neighbourhood that suits the fleet's size."""
    offset = _OFFSET_LIVES * typical_life
    ratio = _log_ratio(outcomes, offset)
    ranked = np.sort(outcomes.rul)
    rank = np.searchsorted(ranked, outcomes.rul) / len(ranked)
    knots = np.unique(np.quantile(ranked, np.linspace(0.005, 0.995, _KNOTS)))
    bandwidth = 0.45 * outcomes.units**-0.5
    table = []
    for knot_rank in np.searchsorted(ranked, knots) / len(ranked):
        weights = outcomes.weight * np.exp(-0.5 * ((rank - knot_rank) / bandwidth) ** 2)
        table.append(np.quantile(ratio, LEVELS, weights=weights, method="inverted_cdf"))
    plain = Spread(knots, np.array(table).T, offset, 0.0, np.empty(0))
    return Spread(knots, plain.log_ratios, offset, 0.0, _doubt_slopes(plain, outcomes, ratio))


def _doubt_slopes(plain: Spread, outcomes: Outcomes, ratio: Floats) -> Floats:
    ratios = plain._ratios(outcomes)
    width = ratios[:, UPPER] - ratios[:, LOWER]
    size = np.abs(ratio - ratios[:, MIDDLE]) / np.maximum(width, 0.3 * width.mean() + 1e-9)
    weight = outcomes.weight * np.minimum(width / (width.mean() + 1e-9), 1) + 1e-12
    size = size / (np.average(size, weights=weight) + 1e-9)
    centre = np.average(outcomes.doubts, axis=0, weights=weight)
    scale = outcomes.doubts.std(axis=0) + 1e-6
    terms = (outcomes.doubts - centre) / scale
    gram = (terms.T * weight) @ terms + _DOUBT_PENALTY_UNITS * np.eye(len(scale))
    slopes = np.linalg.solve(gram, (terms.T * weight) @ (size - 1)) / scale
    return np.append(1 - centre @ slopes, slopes)


def prior_spread(outcomes: Outcomes | None, typical_life: float) -> Spread:
    """For a fleet too small to calibrate on: a Student's t that starts from the stated prior."""
    from scipy.special import stdtrit

    units = outcomes.units if outcomes else 0
    offset, age_share = _OFFSET_LIVES * typical_life, 1 / max(units, 1)
    squares = _PRIOR_UNITS * PRIOR_LOG_SPREAD**2
    if outcomes:
        ratio = _log_ratio(outcomes, offset + age_share * outcomes.age)
        squares += float(outcomes.weight @ ratio**2)
    scale = np.sqrt(squares / (_PRIOR_UNITS + units))
    log_ratios = scale * stdtrit(_PRIOR_FREEDOM + units, LEVELS)[:, None]
    return Spread(np.zeros(1), log_ratios, offset, age_share, np.empty(0))


def _log_ratio(outcomes: Outcomes, offset: float | Floats) -> Floats:
    return np.asarray(np.log((outcomes.truth + offset) / (outcomes.rul + offset)))
