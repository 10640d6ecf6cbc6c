"""The recent past of a simulated motor, which all of its sensors look at."""

from collections.abc import Callable

import numpy as np

from daq.sim.motor import MotorState
from daq.store.records import Floats

STEP_S = 0.005
_KEPT_STEPS = 400


class Trajectory:
    """Asks `move` for the state in each step, given the step's beginning, as time is needed."""

    def __init__(self, move: Callable[[float], MotorState], began_s: float) -> None:
        self._move, self._began_s = move, began_s
        self._first_step = 0
        self._states: list[MotorState] = []
        self._turns = [0.0]

    def state(self, time_s: float) -> MotorState:
        index = self._index(time_s)
        return self._states[index]

    def span(self, from_s: float, until_s: float) -> tuple[Floats, Floats, list[MotorState]]:
        """The steps that cover the two times: their borders, the turns there, and their states."""
        end = self._index(until_s) + 1
        begin = self._index(from_s)
        borders_s = self._began_s + STEP_S * (self._first_step + np.arange(begin, end + 1))
        return borders_s, np.array(self._turns[begin : end + 1]), self._states[begin:end]

    def _index(self, time_s: float) -> int:
        step = max(0, int((time_s - self._began_s) / STEP_S))
        for missing in range(self._first_step + len(self._states), step + 1):
            state = self._move(self._began_s + missing * STEP_S)
            self._states.append(state)
            self._turns.append(self._turns[-1] + state.rpm / 60 * STEP_S)
        if len(self._states) > 2 * _KEPT_STEPS:
            self._first_step += len(self._states) - _KEPT_STEPS
            del self._states[:-_KEPT_STEPS], self._turns[: -_KEPT_STEPS - 1]
        return max(0, step - self._first_step)
