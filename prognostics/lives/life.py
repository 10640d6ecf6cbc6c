"""One life of one unit, as short block means of what was recorded while it turned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daq.channels import Channel
from daq.store.history import LifeUnit, Outcome, Stint
from daq.store.records import Floats

BLOCK_S = 10.0


@dataclass(frozen=True)
class Life:
    """One row per block: BLOCK_S of turning, or one cycle. Ages and spans are in `life_unit`.

    `age` is the age at each block's end, hours from the ledger included, and `span` is the
    turning time in it. `start` numbers the block's run, and `run_time_s` is its time in that run.
    `values` holds the condition and response channels, with NaN for a gap. `end_age` is the age
    at failure, at censoring or today. `stints` lead back to the records in the store.
    `conflicts` and `damaged` are those of the unit's history.
    """

    unit: str
    kind: str
    unit_type: str
    life_unit: LifeUnit
    simulated: bool
    age: Floats
    span: Floats
    start: np.ndarray
    run_time_s: Floats
    values: dict[str, Floats]
    channels: dict[str, Channel]
    service_ages: tuple[float, ...]
    end_age: float
    outcome: Outcome
    left_out: tuple[str, ...] = ()
    stints: tuple[Stint, ...] = ()
    conflicts: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"

    @property
    def known_age(self) -> float | None:
        """`end_age`, unless a damaged file leaves it unknown."""
        return None if self.damaged else self.end_age

    @property
    def entry_age(self) -> float:
        """The age at which recording began: above zero for a unit known to have arrived used."""
        return max(0.0, float(self.age[0] - self.span[0])) if len(self.age) else self.end_age

    def table(self, names: Sequence[str]) -> Floats:
        """The named channels side by side, with NaN for one that this life does not have."""
        table = np.full((len(self.age), len(names)), np.nan)
        for column, name in zip(table.T, names, strict=True):
            column[:] = self.values.get(name, np.nan)
        return table
