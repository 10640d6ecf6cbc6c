"""Members blended into one estimate, inside one calibrated interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.decision.cases import Cases
from prognostics.decision.crossfit import CrossFit, HeldOut
from prognostics.decision.recipe import Recipe
from prognostics.intervals.calibration import Calibration, calibrate
from prognostics.intervals.estimates import Outcomes
from prognostics.intervals.forecast import Forecast
from prognostics.lives.track import Track
from prognostics.models.interface import Model
from prognostics.models.names import members_of

_EQUAL_WEIGHT_UNITS = 3  # how many units' evidence the prior of equal weights is worth
_LAST_SHARE = 0.1
_LATE_SLACK = 0.05


@dataclass(frozen=True)
class Blend:
    """`members` holds each member's fold models, whose predictions are averaged."""

    members: dict[str, list[Model]]
    weights: Floats
    calibration: Calibration

    def forecast(self, cases: Cases, widening: Floats | float = 1.0) -> Forecast:
        """One row for each of the cases' rows, with the tracks end to end."""
        predictions = np.array([cases.predictions(models) for models in self.members.values()])
        return self.combine(cases, predictions, widening)

    def combine(
        self, cases: Cases, predictions: Floats, widening: Floats | float = 1.0
    ) -> Forecast:
        """From one row of predictions for each member."""
        estimates = cases.estimates(predictions, self.weights, self.calibration.rul_cap)
        return self.calibration.forecast(estimates, widening)

    def explain(self, tracks: Sequence[Track]) -> Floats:
        """The life that each signal adds at each track's last row. One fold model is enough."""
        each = [models[0].explain(tracks) for models in self.members.values()]
        return np.asarray(np.tensordot(self.weights, each, axes=1))


def fit_blend(fit: CrossFit, recipe: Recipe) -> Blend:
    """The recipe's model, from a cross-fit that holds its members."""
    names = members_of(recipe.model)
    weights = np.full(len(names), 1 / len(names))
    if fit.crossed and len(names) == 2:
        weights = _weights(fit.crossed, names, recipe.rul_cap)
    crossed, reserved = (
        held_out_outcomes(held_out, names, weights, recipe.rul_cap) if held_out else None
        for held_out in (fit.crossed, fit.reserved)
    )
    typical_life = float(np.median([track.end_age for track in fit.tracks if track.failed]))
    calibration = calibrate(crossed, reserved, recipe.interval, typical_life, recipe.rul_cap)
    return Blend({name: fit.models[name] for name in names}, weights, calibration)


def held_out_outcomes(
    held_out: HeldOut, names: Sequence[str], weights: Floats, rul_cap: float | None
) -> Outcomes:
    members = np.array([held_out.predictions[name] for name in names])
    return held_out.cases.outcomes(held_out.cases.estimates(members, weights, rul_cap), rul_cap)


def _weights(crossed: HeldOut, names: Sequence[str], rul_cap: float | None) -> Floats:
    first, second = (held_out_outcomes(crossed, [name], np.ones(1), rul_cap) for name in names)
    shares = np.linspace(0, 1, 21)
    errors = np.outer(shares, first.rul) + np.outer(1 - shares, second.rul) - first.truth
    mae, mse = (np.average(e, axis=1, weights=first.weight) for e in (abs(errors), errors**2))
    best = shares[np.argmin(mae + np.sqrt(mse))]
    share = 0.5 + (best - 0.5) * first.units / (first.units + _EQUAL_WEIGHT_UNITS)
    if rul_cap is None:
        # Errors early in a life dwarf those near its end, where the decision is made.
        near_end = first.weight * (first.truth <= _LAST_SHARE * (first.age + first.truth))
        late = np.abs(errors) @ near_end
        allowed = shares[late <= min(late[0], late[-1]) * (1 + max(_LATE_SLACK, 1 / first.units))]
        share = np.clip(share, allowed.min(), allowed.max())
    return np.array([share, 1 - share])
