"""Point estimates, with what is known at the time about how far to trust each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from daq.store.records import Floats


@dataclass(frozen=True)
class Estimates:
    """One row per estimate. `doubts` has a column for each sign of a hard case.

    `condition` is the first operating condition, standardised, by which strata are cut.
    """

    rul: Floats
    age: Floats
    doubts: Floats
    condition: Floats

    def where(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Outcomes(Estimates):
    """Estimates for units that the model never saw, beside the truth.

    `unit` numbers the row's unit. The weights of each unit's rows add up to one.
    """

    truth: Floats
    unit: np.ndarray
    weight: Floats

    @property
    def units(self) -> int:
        return len(np.unique(self.unit))
