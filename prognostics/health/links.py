"""From a degradation score z to a health index between 0 and 1 (Eq. 17–19)."""

import math
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.health.settings import FAILURE_INDEX, HEALTHY_INDEX, LinkName


@dataclass(frozen=True)
class Link:
    """`rate` is the paper's κ or α₁, and `offset` its α₀."""

    name: LinkName
    offset: float
    rate: float

    @classmethod
    def through(cls, name: LinkName, healthy_z: float, failure_z: float) -> "Link":
        """The link through the failure anchor. Only the logistic meets the healthy one too."""
        rate = _straightened(name, FAILURE_INDEX) / failure_z
        if name != "logistic":
            return cls(name, 0.0, rate)
        healthy = _straightened(name, HEALTHY_INDEX)
        rate = (_straightened(name, FAILURE_INDEX) - healthy) / (failure_z - healthy_z)
        return cls(name, healthy - rate * healthy_z, rate)

    def index(self, z: Floats | float) -> Floats:
        line = self.offset + self.rate * np.asarray(z)
        if self.name == "linear":
            return np.asarray(np.maximum(1 - line, 0))
        return np.asarray(np.exp(-line if self.name == "exponential" else -np.logaddexp(0, line)))

    def score(self, index: float) -> float:
        """The z at which the index has this value."""
        return (_straightened(self.name, index) - self.offset) / self.rate


def _straightened(name: LinkName, index: float) -> float:
    """The function of the index that is a straight line in z."""
    if name == "linear":
        return 1 - index
    return -math.log(index) if name == "exponential" else math.log(1 / index - 1)
