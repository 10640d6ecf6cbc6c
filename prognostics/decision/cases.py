"""The moments at which a model is asked for an estimate, and the doubts that go with each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.intervals.estimates import Estimates, Outcomes
from prognostics.lives.track import BASELINE_STEPS, Track
from prognostics.models.interface import Model

_ROWS_PER_LIFE = 80
_USED_WEIGHT = 0.1


@dataclass(frozen=True)
class Cases:
    """Chosen rows of some tracks. `used` marks the tracks that were cut to look used."""

    tracks: list[Track]
    rows: list[np.ndarray]
    used: list[bool]

    @classmethod
    def through_life(cls, tracks: Sequence[Track], seed: int) -> "Cases":
        """Evenly spread rows of each failed life, and of a copy first seen part-way through."""
        random = np.random.default_rng(seed)
        failed = [track for track in tracks if track.failed]
        late = [
            track.first_seen_at(
                int(random.uniform(0.3, 0.8) * len(track)), hours_entered=i % 2 == 0
            )
            for i, track in enumerate(failed)
        ]
        rows = [even_rows(track, _ROWS_PER_LIFE) for track in failed]
        rows += [even_rows(track, _ROWS_PER_LIFE // 4) for track in late]
        return cls(failed + late, rows, [False] * len(failed) + [True] * len(late))

    def predictions(self, models: Sequence[Model]) -> Floats:
        """The mean over models, with the tracks' rows end to end."""
        each = [np.concatenate(model.predict(self.tracks, self.rows)) for model in models]
        return np.asarray(np.mean(each, axis=0, dtype=float))

    def column(self, per_track: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([v[rows] for v, rows in zip(per_track, self.rows, strict=True)])

    def repeated(self, per_track: Sequence[object]) -> np.ndarray:
        return np.repeat(np.array(per_track), [len(rows) for rows in self.rows])

    def estimates(self, members: Floats, weights: Floats, rul_cap: float | None) -> Estimates:
        """Blend `members`, which has one row of predictions for each."""
        members = np.clip(members, 0, rul_cap)
        rul = weights @ members
        scale = rul + 10 * self.tracks[0].step
        disagreement = np.minimum(np.ptp(members, axis=0) / scale, 1)
        doubts = self.column([_doubts(track) for track in self.tracks])
        return Estimates(
            rul,
            self.column([track.age for track in self.tracks]),
            np.exp(-(np.concatenate(self.rows) + 1) / (2 * BASELINE_STEPS)),
            np.column_stack([disagreement, doubts]),
            self.column(
                [np.c_[track.conditions, np.zeros(len(track))][:, 0] for track in self.tracks]
            ),
        )

    def outcomes(self, estimates: Estimates, rul_cap: float | None) -> Outcomes:
        _, unit = np.unique(self.repeated([t.unit for t in self.tracks]), return_inverse=True)
        shares = zip(self.used, self.rows, strict=True)
        weight = self.repeated([(_USED_WEIGHT if used else 1) / len(rows) for used, rows in shares])
        return Outcomes(
            **vars(estimates),
            truth=self.column([track.labels(rul_cap) for track in self.tracks]),
            unit=unit,
            weight=weight / np.bincount(unit, weight)[unit],
            used=self.repeated(self.used),
        )

    def __add__(self, other: "Cases") -> "Cases":
        return Cases(self.tracks + other.tracks, self.rows + other.rows, self.used + other.used)


def even_rows(track: Track, count: int) -> np.ndarray:
    """At most `count` rows from the first to the last."""
    return np.unique(np.linspace(0, len(track) - 1, count).round().astype(int))


def _doubts(track: Track) -> Floats:
    """A late arrival, and an opening unlike a new unit's."""
    strange_opening = np.log1p(np.square(track.opening).mean(axis=1))
    return np.column_stack([np.full(len(track), track.arrived_used), strange_opening])
