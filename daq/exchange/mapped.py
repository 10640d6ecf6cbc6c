"""A column as a channel, in that channel's stored units."""

import re
from typing import NamedTuple

import numpy as np

from daq import units
from daq.channels import STANDARD, Channel
from daq.exchange.table import Column, Numbers

_CYLINDER = re.compile(r"(egt|cht)_\d+")


class Mapped(NamedTuple):
    channel: Channel
    values: Numbers
    column: Column


def stored_as(name: str) -> Channel | None:
    """Further cylinders are stored like the first."""
    if _CYLINDER.fullmatch(name):
        return STANDARD[f"{name[:3]}_1"]._replace(name=name)
    return STANDARD.get(name)


def convert(column: Column, name: str, spelling: str) -> Mapped:
    channel = stored_as(name) or Channel(name, units.tidy(spelling))
    scale, offset = units.conversion(spelling or channel.units, channel.units)
    values = column.numbers
    if (scale, offset) != (1, 0):
        # Taking away the zero first makes 32 °F exactly 0 °C.
        with np.errstate(over="ignore"):
            values = (values + round(offset / scale, 9)) * scale
    return Mapped(channel._replace(label=column.label), values, column)
