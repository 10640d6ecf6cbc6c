"""`--preset paper`: the engine paper's literal recipe, as a family of models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from daq.errors import InputError
from daq.store.records import Floats
from prognostics.lives.track import Track
from prognostics.models.interface import Job, State
from prognostics.models.state import from_state, to_state
from prognostics.transformer.lesson import Batch, Lesson, Schedule
from prognostics.transformer.runtime import Graph
from prognostics.transformer.starts import blocks_of
from prognostics.transformer.windows import (
    LENGTH,
    SHORTEST_START_S,
    Windows,
    long_starts,
    shares_left,
)

BATCH = 512
EPOCHS = 50
WINDOWS_AT_ONCE = 16
_HELD_OUT_WINDOWS = 8 * BATCH


@dataclass(frozen=True)
class PaperModel:
    """The network gives the share of life left, which is taken of `life`, the median one seen."""

    graph: Graph
    channels: list[str]
    centre: Floats
    spread: Floats
    life: float
    rul_cap: float | None

    def predict(self, tracks: Sequence[Track], rows: Sequence[np.ndarray]) -> list[Floats]:
        return [
            self._remaining(*self._windows(track, some))
            for track, some in zip(tracks, rows, strict=True)
        ]

    def explain(self, tracks: Sequence[Track]) -> Floats:
        """By occlusion: each estimate, less the one given with a channel at its training mean."""
        effects = np.zeros((len(tracks), len(tracks[0].signal_names)))
        for track, row in zip(tracks, effects, strict=True):
            windows, last = self._windows(track, np.array([len(track) - 1]))
            [whole] = self._remaining(windows, last)
            for column, name in zip(windows.table.T, self.channels, strict=True):
                if name in track.signal_names:
                    recorded, column[:] = column.copy(), 0
                    row[track.signal_names.index(name)] = whole - self._remaining(windows, last)[0]
                    column[:] = recorded
        return effects

    def state(self) -> State:
        return {**to_state(self), "losses": self.graph.losses}

    def _windows(self, track: Track, rows: np.ndarray) -> tuple[Windows, np.ndarray]:
        life, blocks = track.life, blocks_of(track)[rows]
        stints = [stint for stint in life.stints if stint.start in life.start[blocks]]
        windows = Windows(stints, self.channels)
        windows.standardise(self.centre, self.spread)
        numbers = np.zeros(len(rows), int)
        for index, stint in enumerate(stints):
            times = life.run_time_s[blocks]
            own = (life.start[blocks] == stint.start) & (times > stint.begin)
            numbers[own] = windows.ending_at(index, times[own])
        return windows, numbers

    def _remaining(self, windows: Windows, numbers: np.ndarray) -> Floats:
        shares = self.graph.outputs(
            lambda some: (windows.cut(numbers[some]),), len(numbers), WINDOWS_AT_ONCE
        )
        return np.asarray(np.clip(shares * self.life, 0, self.rul_cap))


class _Examples:
    """Every window of the failed lives' long starts, with its label."""

    def __init__(
        self, tracks: Sequence[Track], channels: list[str], labelled: Sequence[np.ndarray] | None
    ) -> None:
        starts = [long_starts(track.life) if track.failed else [] for track in tracks]
        self.windows = Windows([stint for stints in starts for stint in stints], channels)
        numbers: list[np.ndarray] = [np.empty(0, int)]
        shares: list[Floats] = [np.empty(0)]
        read = iter(zip(self.windows.ends, self.windows.times, strict=True))
        for index, (track, stints) in enumerate(zip(tracks, starts, strict=True)):
            if not stints:
                continue
            ends, times = zip(*(next(read) for _ in stints), strict=True)
            wanted: slice | np.ndarray = slice(None)
            if labelled is not None:
                wanted = _records_of(track, labelled[index], [s.start for s in stints], times)
            numbers.append(np.concatenate([np.arange(e.start, e.stop) for e in ends])[wanted])
            shares.append(shares_left([len(each) for each in ends])[wanted])
        self._numbers, self._shares = np.concatenate(numbers), np.concatenate(shares)

    def __len__(self) -> int:
        return len(self._numbers)

    def batch(self, chosen: np.ndarray) -> Batch:
        return Batch((self.windows.cut(self._numbers[chosen]),), self._shares[chosen])

    def sample(self) -> Iterator[Batch]:
        chosen = np.arange(len(self))[:: len(self) // _HELD_OUT_WINDOWS + 1]
        return (self.batch(chosen[first : first + BATCH]) for first in range(0, len(chosen), BATCH))


def fit(job: Job, labelled: Sequence[np.ndarray] | None = None) -> PaperModel:
    """`labelled` marks the rows of each training track that may be learnt: by default all."""
    from prognostics.transformer.network import PaperNetwork
    from prognostics.transformer.training import train

    channels = _recorded_channels(job.train)
    examples = _Examples(job.train, channels, labelled)
    if not len(examples):
        raise InputError(
            f"The paper's recipe drops starts under {SHORTEST_START_S:,} s, which leaves none to "
            "learn from. Train without --preset."
        )
    held_out = _Examples(job.validation, channels, None)
    centre, spread = examples.windows.moments()
    for each in (examples, held_out):
        each.windows.standardise(centre, spread)
    schedule = schedule_for(len(examples))

    @lru_cache(maxsize=1)
    def shuffled(epoch: int) -> list[np.ndarray]:
        order = np.random.default_rng([job.seed, epoch]).permutation(len(examples))
        return np.array_split(order, schedule.steps_per_epoch)

    def batch(step: int) -> Batch:
        epoch, number = divmod(step, schedule.steps_per_epoch)
        return examples.batch(shuffled(epoch)[number])

    life = float(np.median([track.end_age for track in job.train if track.failed]))
    lesson = Lesson(batch, held_out.sample, schedule, life)
    graph = train(lambda: PaperNetwork(LENGTH, len(channels)), lesson, job)
    return PaperModel(graph, channels, centre, spread, life, job.rul_cap)


def schedule_for(windows: int) -> Schedule:
    """Section 3.2 of the paper."""
    steps = math.ceil(windows / BATCH)
    return Schedule(EPOCHS, steps, rate=1e-4, decay="tenfold", weight_decay=1e-4, decoupled=False)


def load(state: State) -> PaperModel:
    return from_state(PaperModel, {key: value for key, value in state.items() if key != "losses"})


def _recorded_channels(tracks: Sequence[Track]) -> list[str]:
    """The inputs of the other models, less the features that were worked out from them."""
    stints = (stint for track in tracks for stint in track.life.stints)
    recorded = {channel.name for stint in stints for channel in stint.run.header.channels}
    names = (*tracks[0].signal_names, *tracks[0].condition_names)
    return [name for name in names if name in recorded]


def _records_of(
    track: Track, rows: np.ndarray, starts: list[int], times: Sequence[Floats]
) -> np.ndarray:
    """A mask over a track's rows, as one over the records of the given starts."""
    life, blocks = track.life, blocks_of(track)
    if len(np.unique(life.start)) > 1:
        return np.repeat(np.isin(starts, life.start[blocks[rows]]), [len(each) for each in times])
    row = np.searchsorted(life.run_time_s[blocks], np.concatenate(times))
    return np.asarray(rows[np.minimum(row, len(rows) - 1)])
