"""Spells under observation, each ending in a failure or in censoring."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from daq.errors import RefusedError
from daq.store.records import Floats
from prognostics.lives.life import Life

LEAST_FAILURES = 9


class UnsupportedError(RefusedError):
    """The data do not support a figure. The message is the sentence that takes its place."""


@dataclass(frozen=True)
class Lifetimes:
    """Each row was watched from age `entry` to age `end`. A unit may have several rows."""

    entry: Floats
    end: Floats
    failed: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, lives: Sequence[Life]) -> "Lifetimes":
        columns = ((life.entry_age, life.end_age, life.failed, life.unit) for life in lives)
        return cls(*map(np.array, zip(*columns, strict=True)))

    @classmethod
    def joined(cls, parts: Sequence["Lifetimes"]) -> "Lifetimes":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.end)

    def where(self, rows: np.ndarray) -> "Lifetimes":
        return Lifetimes(self.entry[rows], self.end[rows], self.failed[rows], self.unit[rows])

    @property
    def remaining(self) -> Floats:
        return self.end - self.entry

    def failures(self, within: float = np.inf) -> int:
        """How many units failed no later than `within` after an entry."""
        return len(np.unique(self.unit[self.failed & (self.remaining <= within)]))

    def require_failures(self, least: int = LEAST_FAILURES, within: float = np.inf) -> None:
        if (count := self.failures(within)) < least:
            raise UnsupportedError(
                f"This needs {least} failed units, and it would rest on {count}."
            )
