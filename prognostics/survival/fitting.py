"""Calling lifelines so that a fit which fails becomes a sentence.

The fitters take a second to import, so each is imported only once a fleet can support its fit.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from prognostics.survival.lifetimes import UnsupportedError


@contextmanager
def converging(what: str) -> Iterator[None]:
    from lifelines.exceptions import ConvergenceError, StatError

    # lifelines warns, with advice for a statistician, at trial steps that it then recovers from.
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (ConvergenceError, StatError, np.linalg.LinAlgError) as error:
            raise UnsupportedError(
                f"{what} has no solution for these lives: too few were watched at some ages, "
                "or they are too much alike."
            ) from error
