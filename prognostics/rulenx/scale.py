"""The scale on which remaining life is learnt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.lives.track import Track

_OFFSET_LIVES = 0.1
_LAST_ROW_EMPHASIS = 3.0


@dataclass(frozen=True)
class Scale:
    """Remaining life in typical lives, or its logarithm.

    Errors grow with the life that is left, and a logarithm evens them out. Under a cap that is
    shorter than a life they are even already.
    """

    typical_life: float
    rul_cap: float | None

    @classmethod
    def of(cls, failed: Sequence[Track], rul_cap: float | None) -> "Scale":
        life = float(np.median([track.end_age for track in failed]))
        return cls(max(life, failed[0].step), rul_cap)

    @property
    def _logarithmic(self) -> bool:
        return self.rul_cap is None or self.rul_cap > self.typical_life

    def emphasis(self, track: Track) -> Floats:
        """Where the sensors leave doubt, a unit is better taken for old than for young."""
        gone = 1 - track.labels() / max(track.end_age, track.step)
        return np.asarray(1 + self._logarithmic * _LAST_ROW_EMPHASIS * gone**4)

    def target(self, rul: Floats) -> Floats:
        lives = np.clip(rul, 0, self.rul_cap) / self.typical_life
        return np.asarray(np.log(lives + _OFFSET_LIVES) / 2 if self._logarithmic else lives)

    def rul(self, target: Floats) -> Floats:
        lives = np.exp(2 * np.minimum(target, 5)) - _OFFSET_LIVES if self._logarithmic else target
        return np.asarray(np.clip(lives * self.typical_life, 0, self.rul_cap), float)
