"""Confidence intervals by resampling units, since the rows of one unit are not independent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats

RESAMPLES = 1000
# Fewer units have so few distinct resamples that the percentiles mean nothing.
LEAST_UNITS = 5


@dataclass(frozen=True)
class Measured:
    """A figure with its 95% interval, whose ends are NaN where too few units support one."""

    value: float
    low: float = float("nan")
    high: float = float("nan")


def bootstrap(statistic: Callable[[Floats], float], unit: np.ndarray, seed: int = 0) -> Measured:
    """`statistic` is given, for each row, how many times the row's `unit` was drawn.

    For example: `bootstrap(lambda drawn: rmse(truth, rul, drawn * unit_weights(unit)), unit)`.
    A resample for which it returns NaN, such as one without a failure, is passed over.
    """
    names, number = np.unique(unit, return_inverse=True)
    value = statistic(np.ones(len(unit)))
    if len(names) < LEAST_UNITS or not np.isfinite(value):
        return Measured(value)
    chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(seed).multinomial(len(names), chances, RESAMPLES).astype(float)
    resampled = [statistic(drawn[number]) for drawn in draws]
    return Measured(value, *np.nanquantile(resampled, [0.025, 0.975]).tolist())
