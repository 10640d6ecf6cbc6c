"""Confidence intervals by resampling units, since the rows of one unit are not independent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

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


def bootstrap(statistic: Callable[[Floats], Floats], units: int) -> Measured:
    """`statistic` takes how often each unit was drawn (resamples × units), and gives a figure each.

    The mean of one value per unit is `bootstrap(lambda drawn: drawn @ values / units, units)`.
    A resample whose figure is 0 ÷ 0, such as one without a failure, is passed over.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(np.ones((1, units)))[0])
        if units < LEAST_UNITS or not np.isfinite(value):
            return Measured(value)
        figures = statistic(_draws(units))
    return Measured(value, *np.quantile(figures[np.isfinite(figures)], [0.025, 0.975]).tolist())


@lru_cache(maxsize=2)
def _draws(units: int) -> Floats:
    chances = np.full(units, 1 / units)
    return np.random.default_rng(0).multinomial(units, chances, RESAMPLES).astype(float)
