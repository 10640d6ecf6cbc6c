"""What to train."""

from dataclasses import dataclass

from prognostics.models.names import ENSEMBLE, IntervalMethod


@dataclass(frozen=True)
class Recipe:
    """`rul_cap` is in the fleet's life unit.

    Each member is fitted `folds` times, each time without one share of the units.
    `calibration_units` failed units are kept out of all fitting, for a guaranteed interval.
    """

    model: str = ENSEMBLE
    rul_cap: float | None = None
    seed: int = 0
    folds: int = 5
    interval: IntervalMethod = "cqr"
    calibration_units: int = 0
