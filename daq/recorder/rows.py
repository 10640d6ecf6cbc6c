"""A record on its way from the grid into a run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from daq.channels import Quality
from daq.sources.base import BoxStamp

MISSED = int(Quality.MISSED)


class Row(NamedTuple):
    """`tick` counts records, missing ones too. `clock_s` is the time that a run stores, up to an
    offset; it is the box's where there is one. `host_s` is the same moment on the host's clock.
    """

    tick: int
    clock_s: float
    host_s: float
    values: Sequence[float]
    flags: bytes | bytearray
    box: BoxStamp | None = None


def missed(width: int) -> tuple[list[float], bytearray]:
    """The values and flags of a record of which nothing is known yet."""
    return [math.nan] * width, bytearray([MISSED]) * width
