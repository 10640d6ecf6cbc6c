"""An encoder's edges as the kernel would queue them."""

import numpy as np

from daq.sim.sensors.trajectory import Trajectory

_QUEUE = 1024
_LATENCY_S = 4e-6
_UNEVEN_PITCH = 0.02


class EdgeModel:
    """The marks are not quite evenly spaced, and each stamp is a random interrupt latency late."""

    def __init__(
        self, trajectory: Trajectory, pulses_per_rev: int, now_s: float, rng: np.random.Generator
    ) -> None:
        self._trajectory, self._pulses_per_rev, self._rng = trajectory, pulses_per_rev, rng
        self._pitch_error = rng.uniform(0, _UNEVEN_PITCH, pulses_per_rev)
        self._read_s = now_s
        self._next_mark: int | None = None
        self.sequence = 0

    def read(self, now_s: float, connected: bool) -> list[tuple[int, int]]:
        # Long enough ago to cover a mark whose pitch error put it after the last read.
        borders_s, turns, _ = self._trajectory.span(self._read_s - 0.01, now_s)
        self._read_s = now_s
        pulses = turns * self._pulses_per_rev
        reached = float(np.interp(now_s, borders_s, pulses))
        first = int(reached) + 1 if self._next_mark is None else self._next_mark
        marks = np.arange(max(first, int(reached) - _QUEUE), int(reached) + 1)
        places = marks + self._pitch_error[marks % self._pulses_per_rev]
        passed = places <= reached
        marks, places = marks[passed], places[passed]
        self._next_mark = int(marks[-1]) + 1 if len(marks) else first
        if not connected:
            return []
        numbers = (self.sequence + 1 + marks - first) % (1 << 32)
        self.sequence += self._next_mark - first
        times_s = np.interp(places, pulses, borders_s)
        times_s = np.sort(times_s + self._rng.exponential(_LATENCY_S, len(marks)))
        edges = zip((1e9 * times_s).astype(np.int64).tolist(), numbers.tolist(), strict=True)
        return list(edges)[-_QUEUE:]
