"""Training examples for the life view, cut per batch and varied as real units vary."""

from collections.abc import Sequence

import numpy as np

from daq.store.records import Floats
from prognostics.lives.track import Track
from prognostics.transformer.lesson import Batch, Inputs
from prognostics.transformer.view import Histories, Layout, Views

BATCH = 256
_USED_SHARE, _USED_CAUTION = 0.2, 2.5
_LOG_OFFSET = 0.3  # typical labels
_HELD_OUT_BATCHES = 6
# How much examples vary in a fleet of _LARGE_FLEET lives. Noise is in healthy standard deviations.
_LARGE_FLEET = 80
_PACE_SPREAD, _ODD_PACE_SPREAD, _ODD_PACE_SHARE = 0.1, 0.6, 0.05
_BASELINE_NOISE, _OFFSET_NOISE, _BLOCK_NOISE, _CONDITION_NOISE = 0.3, 0.1, 0.25, 0.4
_DISGUISE = 0.4
_DAMAGED_SHARE, _LOST_SIGNALS = 0.15, 0.25


class Examples:
    """The labelled rows of some tracks. Labels are in steps."""

    def __init__(
        self,
        tracks: Sequence[Track],
        rul_cap: float | None,
        labelled: Sequence[np.ndarray] | None = None,
    ) -> None:
        failed = [track for track in tracks if track.failed and len(track)]
        self._histories = Histories(failed)
        self._remaining = np.concatenate([track.labels() / track.step for track in failed])
        self._cap = np.inf if rul_cap is None else rul_cap / failed[0].step
        self._labelled = np.ones(len(self._remaining), bool)
        if labelled is not None:
            masks = zip(labelled, tracks, strict=True)
            self._labelled = np.concatenate([mask for mask, track in masks if track.failed])
        self._rows = np.flatnonzero(self._labelled)
        # The fewer the lives, the more each must be varied.
        self.scarcity = float(np.clip((_LARGE_FLEET / len(failed)) ** (1 / 3), 0.8, 2))
        self._wear_axis = self._histories.mean_change()
        self._wear_axis /= np.linalg.norm(self._wear_axis) or 1
        self.life_steps = max(1.0, float(np.median([t.end_age / t.step for t in failed])))
        labels = np.minimum(self._remaining[self._rows], self._cap)
        self.typical_label = max(1e-3, float(labels.mean()))

    def __len__(self) -> int:
        return len(self._rows)

    def varied(self, layout: Layout, scale: float, random: np.random.Generator) -> Batch:
        """Without noise a network knows a training unit by its baseline, and recites its life."""
        scarcity = self.scarcity
        odd = random.random(BATCH) < _ODD_PACE_SHARE * scarcity
        spread = np.where(odd, _ODD_PACE_SPREAD, _PACE_SPREAD * scarcity)
        pace = np.exp(spread * random.standard_normal(BATCH)).clip(0.25, 4)
        views, remaining, used = self._drawn(layout, random, pace)

        def noise(size: float, *shape: int) -> Floats:
            return np.float32(size * scarcity) * random.standard_normal(shape, np.float32)

        signals = views.baseline.shape[1]
        views.signals += noise(_OFFSET_NOISE, BATCH, 1, signals)
        views.signals += noise(_BLOCK_NOISE, *views.signals.shape)
        views.conditions += noise(_CONDITION_NOISE, BATCH, 1, views.conditions.shape[2])
        views.conditions += noise(_BLOCK_NOISE, *views.conditions.shape)
        views.baseline += noise(_BASELINE_NOISE, BATCH, signals)
        # Along the direction of wear a baseline tells how used a unit came. The rest names it.
        disguise = noise(_DISGUISE * scarcity**2, BATCH, signals)
        views.baseline += disguise - np.outer(disguise @ self._wear_axis, self._wear_axis)
        damaged = random.random((BATCH, 1)) < _DAMAGED_SHARE * scarcity**2
        views.missing |= damaged & (random.random((BATCH, signals)) < _LOST_SIGNALS)
        return self._batch(views.inputs(layout), remaining, used, scale)

    def plain(self, layout: Layout, scale: float) -> list[Batch]:
        """A fixed sample without noise, by which to judge each epoch."""
        random = np.random.default_rng(0)
        drawn = (self._drawn(layout, random, np.ones(BATCH)) for _ in range(_HELD_OUT_BATCHES))
        return [self._batch(views.inputs(layout), left, used, scale) for views, left, used in drawn]

    def _batch(self, inputs: Inputs, remaining: Floats, used: np.ndarray, scale: float) -> Batch:
        target = np.minimum(remaining, self._cap) / scale
        # An hour's error matters more near the end. A cap has already seen to that.
        offset = _LOG_OFFSET if self._cap > self.life_steps else self._cap / scale
        return Batch(inputs, target, offset, np.where(used, _USED_CAUTION, 1))

    def _drawn(
        self, layout: Layout, random: np.random.Generator, pace: Floats
    ) -> tuple[Views, Floats, np.ndarray]:
        """Random moments. Some are of a unit that arrived used, half of them without its hours."""
        histories = self._histories
        rows = random.choice(self._rows, BATCH)
        # Every unit is as likely to arrive used, though long lives hold more rows.
        first = random.choice(histories.starts, BATCH)
        length = histories.length[first]
        arrival = first + (random.uniform(0.05, 0.95, BATCH) * length).astype(int)
        later = random.integers(arrival, first + length)
        used = (random.random(BATCH) < _USED_SHARE) & self._labelled[later]
        arrival, rows = np.where(used, arrival, histories.first[rows]), np.where(used, later, rows)
        views = histories.views(layout, rows, arrival, pace)
        views.age = np.where(used & (random.random(BATCH) < 0.5), views.seen, views.age)
        return views, self._remaining[rows] / pace, used
