"""Inertia and noise for equations that take either one moment or a whole run at once."""

import math
from typing import Any, TypeAlias

import numpy as np

# A float, or an array with one value per step. The physics uses only arithmetic that suits both.
Values: TypeAlias = Any

_NEGLIGIBLE = 1e-5


class Dynamics:
    """The memory of a simulated unit: each named quantity goes on from where it was left."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._state: dict[str, float] = {}
        self._step_s = 0.0
        self._steps: int | None = None

    def begin(self, step_s: float, like: Values) -> None:
        """Set the length of the coming steps, of which there is one per value of `like`."""
        self._step_s = step_s
        self._steps = len(like) if isinstance(like, np.ndarray) else None

    def rest(self) -> None:
        """Stand until everything has stopped and cooled."""
        self._state.clear()

    def lag(self, name: str, target: Values, time_constant_s: float) -> Values:
        """A first-order approach to `target`, from zero at rest."""
        kept = math.exp(-self._step_s / time_constant_s)
        return self._accumulate(name, (1 - kept) * target, kept, self._state.get(name, 0.0))

    def wander(self, name: str, spread: float, time_constant_s: float) -> Values:
        """A slow random drift about zero, with the standard deviation `spread`."""
        kept = math.exp(-self._step_s / time_constant_s)
        before = self._state[name] if name in self._state else self._rng.normal(0, spread)
        return self._accumulate(name, self.noise(spread * math.sqrt(1 - kept**2)), kept, before)

    def noise(self, spread: Values) -> Values:
        if self._steps is None:
            return spread * self._rng.standard_normal()
        return spread * self._rng.standard_normal(self._steps, np.float32)

    def _accumulate(self, name: str, gained: Values, kept: float, before: float) -> Values:
        """Solve y[n] = kept * y[n - 1] + gained[n]."""
        if self._steps is None:
            self._state[name] = kept * before + float(gained)
            return self._state[name]
        total = np.full(self._steps, gained, np.float32)
        total[0] += kept * before
        reach = 1
        while reach < self._steps and kept > _NEGLIGIBLE:  # each pass doubles the steps summed
            total[reach:] += kept * total[:-reach]
            reach, kept = 2 * reach, kept * kept
        self._state[name] = float(total[-1])
        return total


def air_density(ambient_c: Values) -> Values:
    """Relative to the standard day's, at sea level."""
    return 288.15 / (273.15 + ambient_c)
