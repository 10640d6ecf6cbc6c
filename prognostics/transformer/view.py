"""The life view: a unit's whole history, condensed to a fixed size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.health.filters import latest_row
from prognostics.lives.track import BASELINE_STEPS, Track
from prognostics.transformer.lesson import Inputs

_BLOCKS = 16
_WINDOW_STEPS = 30
# Signals are linear to about this many standard deviations and logarithmic beyond.
_LINEAR_RANGE = 5.0
# A signal that has been silent for longer, while others spoke, counts as missing.
_STALE_STEPS = 10


@dataclass(frozen=True)
class Layout:
    """`edges` bound the blocks, in steps before now, oldest first. Ages go by `life_steps`.

    Without `whole_life` the view holds neither the baseline nor the age.
    """

    edges: Floats
    life_steps: float
    whole_life: bool

    @classmethod
    def of_life(cls, life_steps: float) -> "Layout":
        """Blocks that grow from 2 steps by 29% each, and so reach back 400 steps."""
        widths = 2 * 1.29 ** np.arange(_BLOCKS)
        return cls(np.append(np.cumsum(widths)[::-1], 0), life_steps, whole_life=True)

    @classmethod
    def of_window(cls, life_steps: float) -> "Layout":
        return cls(np.linspace(_WINDOW_STEPS, 0, _BLOCKS + 1), life_steps, whole_life=False)


@dataclass
class Views:
    """Many moments, before scaling. Each has its block means, oldest first, and its summary.

    `signals` depart from the unit's `baseline`, or in a mere window from the fleet's.
    `filled` is the share of a block that was recorded: the padding mask. `services` counts those
    done since a block. `age` and `seen`, the length of the recorded history, are in steps.
    """

    signals: Floats
    conditions: Floats
    services: Floats
    filled: Floats
    baseline: Floats
    missing: np.ndarray
    age: Floats
    seen: Floats

    def inputs(self, layout: Layout) -> Inputs:
        """The network's two inputs, each of about unit size."""
        present = ~self.missing
        signals = self.signals * (present * np.float32(0.5))[:, None]
        blocks = np.dstack([signals, self.conditions, self.services, self.filled])
        blocks *= (self.filled > 0)[..., None]
        summary = [self.missing]
        if layout.whole_life:
            lengths = np.column_stack([self.age, self.seen]) / layout.life_steps
            summary += [
                0.7 * self.baseline * present,
                2 * np.log(0.5 + lengths),
                np.exp(-2 * self.seen / BASELINE_STEPS),
                np.tanh(5 * (lengths[:, 0] - lengths[:, 1])),
            ]
        return blocks.astype(np.float32, copy=False), np.column_stack(summary).astype(np.float32)


class Histories:
    """Tracks end to end as running totals, so that the mean of any block is one subtraction.

    A row is an index into all of them, and `first[row]` is the first row of its track.
    """

    def __init__(self, tracks: Sequence[Track]) -> None:
        lengths = [len(track) for track in tracks]
        self.starts = np.cumsum([0, *lengths[:-1]])
        self.first, self.length = np.repeat(self.starts, lengths), np.repeat(lengths, lengths)
        self.age = np.concatenate([track.age / track.step for track in tracks])
        self._signals = len(tracks[0].signal_names)
        held, missing = zip(*(_held(track.signals) for track in tracks), strict=True)
        self._missing = np.concatenate(missing)
        self._services = np.concatenate([track.services for track in tracks])
        values = np.hstack([np.concatenate(held), np.concatenate([t.conditions for t in tracks])])
        table = np.column_stack(
            [_LINEAR_RANGE * np.arcsinh(values / _LINEAR_RANGE), self._services]
        )
        self._totals = np.vstack([np.zeros(table.shape[1]), np.cumsum(table, 0, np.float64)])

    def views(
        self,
        layout: Layout,
        rows: np.ndarray,
        first: np.ndarray | None = None,
        pace: Floats | float = 1.0,
    ) -> Views:
        """The views at `rows`, as if seen since `first` and aged `pace` times as fast."""
        first = self.first[rows] if first is None else first
        pace = np.broadcast_to(pace, rows.shape)
        edges = rows[:, None] + 1 - np.rint(layout.edges * pace[:, None]).astype(int)
        ends = edges[:, 1:]
        begins = np.minimum(edges[:, :-1], ends - 1)
        filled = np.clip((ends - first[:, None]) / (ends - begins), 0, 1).astype(np.float32)
        means = self._means(
            np.maximum(begins, first[:, None]), np.maximum(ends, first[:, None] + 1)
        )
        opening_end = np.minimum(first + np.rint(BASELINE_STEPS * pace).astype(int), rows + 1)
        baseline = self._means(first, opening_end)[:, : self._signals]
        return Views(
            signals=means[..., : self._signals] - layout.whole_life * baseline[:, None],
            conditions=means[..., self._signals : -1],
            services=np.minimum(self._services[rows, None] - means[..., -1], 2, dtype=np.float32),
            filled=filled,
            baseline=baseline,
            missing=self._missing[rows],
            age=self.age[rows] / pace,
            seen=(rows + 1 - first) / pace,
        )

    def mean_change(self) -> Floats:
        """How each signal differs between the first half of a track and the second, on average."""
        ends = np.append(self.starts[1:], len(self.first))
        middles = (self.starts + ends + 1) // 2
        change = self._means(np.minimum(middles, ends - 1), ends) - self._means(
            self.starts, middles
        )
        return np.asarray(change.mean(axis=0)[: self._signals])

    def _means(self, begins: np.ndarray, ends: np.ndarray) -> Floats:
        sums = (self._totals.take(ends, 0) - self._totals.take(begins, 0)).astype(np.float32)
        return np.asarray(sums / (ends - begins)[..., None].astype(np.float32))


def _held(signals: Floats) -> tuple[Floats, np.ndarray]:
    """The signals with each gap filled by the last reading, and where a signal is missing.

    Rows before the first reading take that one. They are marked missing until it has been made,
    so nothing is seen early.
    """
    valid = np.isfinite(signals)
    if valid.all():
        return signals, ~valid
    latest = latest_row(valid)
    held = np.take_along_axis(signals, np.where(latest < 0, valid.argmax(0), latest), 0)
    missing = (latest < 0) | (latest.max(1, keepdims=True) - latest > _STALE_STEPS)
    return np.where(np.isfinite(held), held, 0), missing
