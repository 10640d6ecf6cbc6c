"""How a model did on units that it had not seen, beside the baseline that sees only age."""

from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.decision.blend import Blend, held_out_outcomes
from prognostics.decision.crossfit import HeldOut
from prognostics.measures import metrics
from prognostics.models.names import BASELINE


@dataclass(frozen=True)
class Validation:
    """One row per held-out estimate; `unit` indexes `units`.

    The interval was calibrated on these same rows, so only `prognostics evaluate` can tell how
    often it covers. `members` holds each member's own estimates, and the baseline's.
    `folds[k]` names the units that each member's k-th model never saw.
    """

    units: list[str]
    unit: np.ndarray
    age: Floats
    truth: Floats
    rul: Floats
    lower: Floats
    upper: Floats
    quantiles: Floats
    members: dict[str, Floats]
    folds: list[list[str]]

    @classmethod
    def of(cls, blend: Blend, crossed: HeldOut, shares: list[set[str]]) -> "Validation":
        cases, rul_cap = crossed.cases, blend.calibration.rul_cap
        whole = ~cases.repeated(cases.used)
        with_copies = held_out_outcomes(crossed, list(blend.members), blend.weights, rul_cap)
        outcomes = with_copies.where(whole)
        forecast = blend.calibration.forecast(outcomes)
        members = {
            name: np.clip(rul[whole], 0, rul_cap) for name, rul in crossed.predictions.items()
        }
        return cls(
            sorted({track.unit for track in cases.tracks}),
            outcomes.unit,
            outcomes.age,
            outcomes.truth,
            forecast.rul,
            forecast.lower,
            forecast.upper,
            forecast.quantiles.astype(np.float32),
            members,
            list(map(sorted, shares)),
        )

    def errors(self, member: str | None = None) -> dict[str, float]:
        """Of one member, or of the blend, with each unit weighing the same."""
        rul, weights = self.members[member] if member else self.rul, metrics.unit_weights(self.unit)
        return {
            "rmse": metrics.rmse(self.truth, rul, weights),
            "mae": metrics.mae(self.truth, rul, weights),
        }

    @property
    def beats_baseline(self) -> bool:
        return self.errors()["rmse"] < self.errors(BASELINE)["rmse"]
