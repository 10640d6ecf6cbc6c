"""The position of a replay, at any speed, with pause and seek."""

from collections.abc import Callable


class Playhead:
    def __init__(self, first: float, last: float, clock: Callable[[], float]) -> None:
        self.first, self.last = first, last
        self.speed, self.paused = 1.0, False
        self._clock = clock
        self.seek(first)

    @property
    def position(self) -> float:
        played = 0.0 if self.paused else (self._clock() - self._since_s) * self.speed
        return min(self._from + played, self.last)

    def seek(self, position: float) -> None:
        self._from, self._since_s = min(max(position, self.first), self.last), self._clock()

    def set_speed(self, speed: float) -> None:
        self.seek(self.position)
        self.speed = speed

    def set_paused(self, paused: bool) -> None:
        self.seek(self.position)
        self.paused = paused
