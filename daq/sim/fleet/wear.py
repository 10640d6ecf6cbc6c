"""Hidden damage: a gamma process for each way of wearing out, on a clock of load and heat."""

import numpy as np

from daq.sim.fleet.designs import Design, Readings
from daq.store.records import Floats

# Under a known stress, a life still varies by 1 / sqrt(this).
_GAMMA_SHAPE_PER_LIFE = 60.0
_QUALITY_SPREAD = 0.17
_MODE_SPREAD = 0.2
_SYMPTOM_SPREAD = 0.15
_SEEDED_DAMAGE = (0.25, 0.45)


class Wear:
    """The damage of one unit, one row per mode. A mode has run its course at 1.

    Each unit shows its damage with a strength and a curve of its own, so even perfect sensors
    could not tell exactly how far it is from failing.
    """

    def __init__(
        self, design: Design, life_h: float, seeded_fault: bool, rng: np.random.Generator
    ) -> None:
        self._design, self._rng = design, rng
        modes = self.modes = list(design.modes.values())
        self.fatal = np.array([not mode.serviced for mode in modes])
        quality = rng.lognormal(0, _QUALITY_SPREAD) * rng.lognormal(0, _MODE_SPREAD, len(modes))
        self._lasts_s = 3600 * life_h * quality * [mode.lasts for mode in modes]
        self._onset = rng.lognormal(0, _SYMPTOM_SPREAD, len(modes)) * [mode.onset for mode in modes]
        self._strength = rng.lognormal(0, _SYMPTOM_SPREAD, len(modes))
        self.damage = rng.uniform(0, 0.05, len(modes))
        if seeded_fault:
            self.damage[rng.choice(np.flatnonzero(self.fatal))] = rng.uniform(*_SEEDED_DAMAGE)

    def endure(self, readings: Readings, step_s: float) -> Floats:
        """Take the wear of one start; return the damage before it and after each step."""
        stress = np.array([mode.stress(readings) for mode in self.modes])
        expected = np.maximum(stress, 0) * step_s / self._lasts_s[:, None]
        gained = self._rng.gamma(_GAMMA_SHAPE_PER_LIFE * expected, 1 / _GAMMA_SHAPE_PER_LIFE)
        path = np.cumsum(np.column_stack([self.damage, gained]), axis=1)
        self.damage = path[:, -1].copy()
        return path

    def service(self) -> list[str]:
        """Replace the parts that are due, and say which."""
        due = np.flatnonzero(~self.fatal & (self.damage >= 1))
        self.damage[due] = 0
        return [self.modes[index].text for index in due]

    def symptoms(self, damage: Floats) -> Floats:
        """How strongly a path of damage shows: a little from the first, and most near the end."""
        shown = 0.25 * damage + 0.75 * damage ** self._onset[:, None]
        return np.asarray(self._strength[:, None] * shown)
