"""Fitting `baseline + wear × exp(time / growth time)` to all of a history up to each row."""

from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats

# In steps, of which a typical life has 200. The longest is nearly a straight line.
GROWTH_STEPS = np.array([6.0, 12.0, 20.0, 30.0, 45.0, 70.0, 120.0, 300.0])
_WEAR_VARIANCE = 25.0
_CHUNK_ROWS = 1024  # short enough for the exponentials not to overflow
_GAINS = np.exp(np.arange(1, _CHUNK_ROWS + 1)[:, None] / GROWTH_STEPS)[:, :, None]


@dataclass(frozen=True)
class Growth:
    """Rows × growth times × series. `chance` is each growth time's posterior probability."""

    baseline: Floats
    wear: Floats
    chance: Floats

    def expected(self, values: Floats) -> Floats:
        return np.asarray((self.chance * values).sum(axis=1))


def fit_growth(series: Floats, baseline_variance: Floats, rows: np.ndarray) -> Growth:
    """Bayesian least squares at the given rows, for series with unit noise.

    The baseline's prior is that of a new unit, around zero. So a unit that arrives worn is seen
    to be worn, and one with a long healthy opening is measured against that.
    """
    count = (rows + 1.0)[:, None, None]
    decay = np.exp(-1 / GROWTH_STEPS)[:, None]
    shape_sum = (1 - decay**count) / (1 - decay)
    shape_squares = (1 - decay ** (2 * count)) / (1 - decay**2) + 1 / _WEAR_VARIANCE
    level_squares = count + 1 / baseline_variance
    total, recent = np.cumsum(series, axis=0)[rows, None], _decayed_sums(series)[rows]
    determinant = level_squares * shape_squares - shape_sum**2
    baseline = (shape_squares * total - shape_sum * recent) / determinant
    wear = (level_squares * recent - shape_sum * total) / determinant
    evidence = (baseline * total + wear * recent - np.log(determinant)) / 2
    chance = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    return Growth(baseline, wear, chance / chance.sum(axis=1, keepdims=True))


def _decayed_sums(series: Floats) -> Floats:
    """For each growth time, the sum of rows so far, each weighted by exp(-steps ago / time)."""
    sums = np.zeros((len(series) + 1, len(GROWTH_STEPS), series.shape[1]))
    for first in range(0, len(series), _CHUNK_ROWS):
        chunk = series[first : first + _CHUNK_ROWS, None]
        gains = _GAINS[: len(chunk)]
        sums[first + 1 :][: len(chunk)] = (sums[first] + np.cumsum(chunk * gains, axis=0)) / gains
    return sums[1:]
