"""A run's records in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daq.channels import Quality

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Records:
    """Consecutive records: one time each, and one value and one flag per channel."""

    time: Floats
    values: Mapping[str, Floats]
    quality: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)

    def flags(self, name: str) -> NDArray[np.uint8]:
        """The channel's flags. Where none were given, each NaN counts as missed."""
        if name in self.quality:
            return self.quality[name]
        return np.isnan(self.values[name]).view(np.uint8) * np.uint8(Quality.MISSED)
