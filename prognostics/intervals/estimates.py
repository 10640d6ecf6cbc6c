"""Point estimates, with what is known at the time about how far to trust each."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from daq.store.records import Floats


@dataclass(frozen=True)
class Estimates:
    """One row per estimate. `doubts` has a column for each sign of a hard case.

    `newness` falls from one to zero as the unit's recorded history grows.
    `condition` is the first operating condition, standardised, by which strata are cut.
    """

    rul: Floats
    age: Floats
    newness: Floats
    doubts: Floats
    condition: Floats

    def where(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Outcomes(Estimates):
    """Estimates for units that the model never saw, beside the truth.

    `unit` numbers the row's unit. The weights of each unit's rows add up to one.
    `used` marks the rows of copies that were cut to look as if the unit had arrived used.
    """

    truth: Floats
    unit: np.ndarray
    weight: Floats
    used: np.ndarray

    @property
    def units(self) -> int:
        return len(np.unique(self.unit))
