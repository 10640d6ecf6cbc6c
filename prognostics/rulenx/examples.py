"""Training rows: each failed life, and altered copies of it that might as well have happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daq.store.records import Floats
from prognostics.lives.track import Track

_HISTORIES = 320
_COPIES = (3, 24)
_FIRST_SEEN = (0.35, 0.9)
# A small fleet has shown little of how lives and sensors vary, so its copies differ more.
_PACE_SPREAD = 0.8
_MOST_PACE_SPREAD = 0.35
_OFFSET_SPREAD = 1.5
_GAIN_SPREAD = 0.4
_NOISE_SHARE = 0.4


@dataclass(frozen=True)
class History:
    """`group` is shared by the histories that must stay on one side of a split.

    `steps` is the length of the whole life, of which the track may be only the end.
    """

    track: Track
    group: int
    real: bool
    steps: int


def histories_of(failed: Sequence[Track], random: np.random.Generator) -> list[History]:
    """Without the copies, trees would tell the training units apart and recite their lives."""
    units = sorted({track.unit for track in failed})
    copies = int(np.clip(_HISTORIES // len(failed), *_COPIES))
    histories = []
    for track in failed:
        for number in range(copies + 1):
            copy = _altered(track, len(units), random) if number else track
            steps = len(copy)
            if number and number % 2 == 0:
                row = int(random.uniform(*_FIRST_SEEN) * len(copy))
                copy = copy.first_seen_at(row, hours_entered=bool(random.integers(2)))
            group = units.index(track.unit) if len(units) > 1 else number
            histories.append(History(copy, group, not number, steps))
    return histories


def _altered(track: Track, units: int, random: np.random.Generator) -> Track:
    """The same wear at another pace, read by other sensors."""
    doubt = units**-0.5
    stretch = float(np.exp(random.normal(0, min(_PACE_SPREAD * doubt, _MOST_PACE_SPREAD))))
    count = max(1, round(len(track) * stretch))
    source = np.linspace(len(track) - 1, 0, count).round().astype(int)[::-1]
    signals, shape = track.signals[source], track.signals.shape[1]
    opening = track.opening[-1]
    signals = opening + (signals - opening) * np.exp(random.normal(0, _GAIN_SPREAD * doubt))
    signals += random.normal(0, min(_OFFSET_SPREAD * doubt, 1), shape)
    signals += random.normal(0, _NOISE_SHARE, signals.shape) * _noise(track)
    return replace(
        track,
        age=track.age[source] * count / len(track),
        signals=signals,
        conditions=track.conditions[source],
        services=track.services[source],
        entry_age=track.entry_age * count / len(track),
        end_age=track.end_age * count / len(track),
    )


def _noise(track: Track) -> Floats:
    jumps = np.abs(np.diff(track.signals[: len(track) // 2 + 1], axis=0))
    return np.asarray(np.nansum(jumps, axis=0) / np.maximum(np.isfinite(jumps).sum(axis=0), 1))
