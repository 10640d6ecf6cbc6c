"""A life as the models see it: even steps, corrected for the operating condition."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from daq.store.records import Floats
from prognostics.lives.life import Life

BASELINE_STEPS = 30


@dataclass(frozen=True)
class Track:
    """One row per step of turning time. Row i depends on nothing recorded after `age[i]`.

    `signals` are the responses less what a healthy unit of the fleet shows under the same
    conditions, in healthy standard deviations, with NaN for a gap. `conditions` are standardised
    and never NaN. `services` counts the services so far. `step` is a row's length in life units.
    """

    life: Life
    step: float
    age: Floats
    signals: Floats
    signal_names: tuple[str, ...]
    conditions: Floats
    condition_names: tuple[str, ...]
    services: np.ndarray
    entry_age: float
    end_age: float

    def __len__(self) -> int:
        return len(self.age)

    @property
    def unit(self) -> str:
        return self.life.unit

    @property
    def failed(self) -> bool:
        return self.life.failed

    @property
    def arrived_used(self) -> bool:
        """Whether the ledger says that the opening rows are not those of a new unit."""
        return self.entry_age > BASELINE_STEPS * self.step / 3

    def labels(self, rul_cap: float | None = None) -> Floats:
        """Remaining life at each row. Only a failed life has labels; the others give NaN."""
        remaining = np.maximum(self.end_age - self.age, 0) if self.failed else self.age * np.nan
        return remaining if rul_cap is None else np.minimum(remaining, rul_cap)

    @cached_property
    def opening(self) -> Floats:
        """At each row, every signal's mean over its first BASELINE_STEPS readings so far."""
        valid = ~np.isnan(self.signals)
        counted = valid & (np.cumsum(valid, axis=0) <= BASELINE_STEPS)
        totals = np.cumsum(np.where(counted, self.signals, 0), axis=0)
        return np.asarray(totals / np.maximum(np.cumsum(counted, axis=0), 1), np.float32)

    def until(self, rows: int) -> "Track":
        """The first `rows` rows."""
        return self._cut(slice(rows))

    def first_seen_at(self, row: int, *, hours_entered: bool) -> "Track":
        """This life as if the unit had arrived used at `row`, with or without its true age."""
        late = self._cut(slice(row, None))
        earlier = float(self.age[row - 1]) if row else self.entry_age
        late = replace(late, services=late.services - late.services[0], entry_age=earlier)
        if hours_entered:
            return late
        return replace(late, age=late.age - earlier, end_age=late.end_age - earlier, entry_age=0.0)

    def _cut(self, rows: slice) -> "Track":
        return replace(
            self,
            age=self.age[rows],
            signals=self.signals[rows],
            conditions=self.conditions[rows],
            services=self.services[rows],
        )
