"""How the load sets the pace of wear: an accelerated-life model, for forecasts under a load."""

from collections.abc import Sequence

import numpy as np

from daq.store.records import Floats
from prognostics.health.filters import mean_so_far
from prognostics.lives.track import Track

# A condition that hardly differs between lives is taken to have hardly any effect.
_PENALTY = 1.0
_MOST_PACE = 10.0


def load_effect(failed: Sequence[Track]) -> Floats:
    """The change in the logarithm of life for one standard deviation of each condition."""
    loads = np.array([track.conditions.mean(axis=0) for track in failed], float)
    loads -= loads.mean(axis=0)
    gram = loads.T @ loads + _PENALTY * np.eye(loads.shape[1])
    return np.asarray(np.linalg.solve(gram, loads.T @ np.log([track.end_age for track in failed])))


def pace(effect: Floats, track: Track, rows: np.ndarray, conditions: Floats) -> Floats:
    """How many times faster the unit wears under `conditions` than under its use up to each row."""
    usual = mean_so_far(track.conditions)[rows]
    return np.asarray(np.clip(np.exp((usual - conditions) @ effect), 1 / _MOST_PACE, _MOST_PACE))
