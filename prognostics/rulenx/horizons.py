"""What an iterated forecast misses far ahead: a unit that is still running has some life left."""

import numpy as np

from daq.store.records import Floats
from prognostics.rulenx.narx import ridge

FORECAST_STEPS = 200
_KNOT_STEPS = 40
_PENALTY = np.array([1e-5])


def fit_horizons(paths: Floats, truth: Floats, weight: Floats) -> Floats:
    """Both tables are origins × (now, then each step), in typical lives. NaN is after failure."""
    running = ~np.isnan(truth)
    weight = np.broadcast_to(weight[:, None], truth.shape)[running]
    return np.asarray(ridge(_terms(paths)[running], (truth - paths)[running], weight, _PENALTY)[0])


def corrected(paths: Floats, coefficients: Floats) -> Floats:
    return np.asarray(paths + _terms(paths) @ coefficients)


def _terms(paths: Floats) -> Floats:
    """A line in the forecast and in its origin, which varies with the horizon and is zero now."""
    place = np.minimum(np.arange(paths.shape[1]), FORECAST_STEPS)[:, None] / _KNOT_STEPS
    nearness = np.maximum(1 - np.abs(place - np.arange(1, FORECAST_STEPS // _KNOT_STEPS + 1)), 0)
    origin = np.broadcast_to(paths[:, :1], paths.shape)
    parts = np.ones_like(paths), paths, origin
    return np.concatenate([part[:, :, None] * nearness for part in parts], axis=2)
