"""The conformal quantile where the independent samples are units, each with many rows."""

import numpy as np

from daq.store.records import Floats

COVERAGE = 0.9
GUARANTEE_UNITS = 9
# With no guarantee to keep, a whole extra unit made fleets of nine cover 99% at thrice the width.
_AIMING_UNITS = 0.3


def conformal_quantile(
    scores: Floats, weights: Floats, units: int, *, guarantee: bool = True
) -> float:
    """The score that a new unit's row stays within with probability COVERAGE.

    Each unit weighs the same, and the new one counts as one more with an infinite score (Lee,
    Barber and Willett, arXiv 2306.06342). Under GUARANTEE_UNITS, a guarantee is infinitely wide.
    """
    if guarantee and units < GUARANTEE_UNITS:
        return float("inf")
    level = min(1.0, COVERAGE * (units + (1 if guarantee else _AIMING_UNITS)) / units)
    return float(np.quantile(scores, level, weights=weights, method="inverted_cdf"))
