"""Choosing the warning threshold from failures: by log-rank separation, or by Brier score."""

from collections.abc import Sequence

import numpy as np

from daq.errors import InputError
from daq.store.records import Floats
from prognostics.health.index import Health
from prognostics.health.settings import ThresholdRule
from prognostics.lives.track import Track

_CANDIDATES = np.linspace(0.9, 0.25, 27)
_LEAST_FAILURES = 5
_HORIZON_LIVES = 0.2


def choose_threshold(
    rule: ThresholdRule, tracks: Sequence[Track], healths: Sequence[Health]
) -> float:
    """Of equally good thresholds, the one that warns soonest."""
    lives = [track.end_age for track in tracks if track.failed]
    if len(lives) < _LEAST_FAILURES:
        raise InputError(
            f"The {rule} rule needs {_LEAST_FAILURES} failures, and there are {len(lives)}. "
            "Use the engineering rule, or give the threshold as a number."
        )
    if rule == "log-rank":
        return float(_CANDIDATES[np.argmax(log_rank(tracks, healths, _CANDIDATES))])
    horizon = _HORIZON_LIVES * float(np.median(lives))
    return float(_CANDIDATES[np.argmin(brier(tracks, healths, _CANDIDATES, horizon))])


def log_rank(tracks: Sequence[Track], healths: Sequence[Health], thresholds: Floats) -> Floats:
    """Units at or below each threshold against the rest, regrouped at each failure.

    The statistic is positive where the former fail sooner.
    """
    times = np.unique([track.end_age for track in tracks if track.failed])
    at_risk = np.array([(track.age[0] <= times) & (times <= track.end_age) for track in tracks])
    fails = at_risk & np.array([track.failed & (times == track.end_age) for track in tracks])
    index = np.array([h.monotone[np.searchsorted(h.age, times, "right") - 1] for h in healths])
    units, failures = np.maximum(at_risk.sum(axis=0), 1), fails.sum(axis=0)
    ties = failures * (units - failures) / np.maximum(units - 1, 1)
    statistics = []
    for threshold in thresholds:
        low = at_risk & (index <= threshold)
        share = low.sum(axis=0) / units
        variance = np.sum(share * (1 - share) * ties)
        statistics.append(((low & fails).sum() - share @ failures) / np.sqrt(variance + 1e-12))
    return np.array(statistics)


def brier(
    tracks: Sequence[Track], healths: Sequence[Health], thresholds: Floats, horizon: float
) -> Floats:
    """The Brier score for failure within `horizon`, when each side forecasts its own rate."""
    left = [track.end_age - track.age for track in tracks]
    known = [t.failed | (time > horizon) for t, time in zip(tracks, left, strict=True)]
    weight = np.concatenate([rows / len(rows) for rows in known])
    fails = np.concatenate(left) <= horizon
    index = np.concatenate([health.monotone for health in healths])
    scores = []
    for threshold in thresholds:
        side = (index <= threshold).astype(int)
        rate = np.bincount(side, weight * fails) / np.maximum(np.bincount(side, weight), 1e-12)
        scores.append(np.average((rate[side] - fails) ** 2, weights=weight))
    return np.array(scores)
