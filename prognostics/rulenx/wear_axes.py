"""The few directions in which a fleet's signals move as it wears."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.health.filters import held, moving_average, moving_median
from prognostics.lives.track import Track

_MODES = 3
_WEAR_LIVES = 0.2
_RIDGE = 0.02
_RIDGE_UNITS = 1.0
_SPIKE_DEVIATIONS = 6.0


@dataclass(frozen=True)
class WearAxes:
    """`weights` has a column for each axis, scaled so that noise along it is one.

    The first two axes are learnt health indices, which rise towards failure: one for the signals
    as they are, and one for their departures from the unit's opening. The others are the
    principal directions of wear. New units lie at `new_level`, give or take `new_variance`.
    """

    weights: Floats
    new_level: Floats
    new_variance: Floats
    covariance: Floats

    @classmethod
    def fit(cls, failed: Sequence[Track], typical_life: float) -> "WearAxes":
        each = [without_spikes(held(track.signals.astype(float))) for track in failed]
        signals = np.concatenate(each)
        opening = np.concatenate([track.opening for track in failed])
        worn = np.exp(-np.concatenate([t.labels() for t in failed]) / (_WEAR_LIVES * typical_life))
        weight = np.concatenate([np.full(len(rows), 1 / len(rows)) for rows in each]) / len(each)
        identity = np.eye(signals.shape[1])
        ridge = (_RIDGE + _RIDGE_UNITS / len(failed)) * identity

        def index_weights(table: Floats) -> Floats:
            centred = table - weight @ table
            weighted = centred.T * weight
            return np.asarray(np.linalg.solve(weighted @ centred + ridge, weighted @ worn))

        jumps = np.concatenate([np.diff(rows, axis=0, prepend=rows[:1]) for rows in each])
        noise = (jumps.T * weight) @ jumps / 2
        noise += _RIDGE * (np.trace(noise) / len(noise) + 1e-3) * identity
        variances, directions = np.linalg.eigh(noise)
        whitening = directions / np.sqrt(variances)
        wear = (np.concatenate([moving_average(rows, 8) for rows in each]) - opening) @ whitening
        modes = whitening @ np.linalg.eigh((wear.T * weight) @ wear)[1][:, ::-1][:, :_MODES]
        modes *= np.where(weight * worn @ (signals - opening) @ modes < 0, -1, 1)
        weights = np.column_stack([index_weights(signals), index_weights(signals - opening), modes])
        weights /= np.sqrt(np.sum(weights * (noise @ weights), axis=0)) + 1e-12
        new = [track for track in failed if not track.arrived_used] or failed
        levels = np.array([track.opening[-1] for track in new]) @ weights
        # With few units, the spread of new ones is partly assumed: one deviation of each signal.
        assumed = np.sum(weights**2, axis=0) + 1e-6
        variance = (len(new) * levels.var(axis=0) + assumed) / (len(new) + 1)
        return cls(weights, levels.mean(axis=0), variance, (signals.T * weight) @ signals + ridge)

    def filled(self, signals: Floats) -> Floats:
        """A dead sensor must not read as a healthy one, so its gaps follow the other signals."""
        signals = signals.astype(float)
        gaps = np.isnan(signals)
        partial = gaps.any(axis=1) & ~gaps.all(axis=1)
        for pattern in np.unique(gaps[partial], axis=0) if partial.any() else ():
            rows, known = np.flatnonzero((gaps == pattern).all(axis=1)), self.covariance[~pattern]
            slopes = np.linalg.solve(known[:, ~pattern], known[:, pattern])
            signals[np.ix_(rows, pattern)] = signals[np.ix_(rows, ~pattern)] @ slopes
        return without_spikes(held(signals))


def without_spikes(signals: Floats) -> Floats:
    """A jump counts in full only from its second step."""
    if np.abs(np.diff(signals, axis=0)).max(initial=0) <= _SPIKE_DEVIATIONS:
        return signals
    middle = moving_median(signals, 3)
    return np.clip(signals, middle - _SPIKE_DEVIATIONS, middle + _SPIKE_DEVIATIONS)
