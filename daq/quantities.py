"""Sorting channels into the quantities that share a chart."""

from collections.abc import Mapping
from typing import NamedTuple

from daq.text import units_text

# Told apart by people with any common colour blindness. Red is kept for cuts.
COLOURS = ("#1f5fbf", "#d97a00", "#00897b", "#a04fb0", "#55606e", "#3aa0d8", "#8a7a00", "#c2588a")

_TITLES = {
    "rpm": "Speed",
    "%": "Throttle",
    "kgf": "Thrust",
    "kgf.cm": "Torque",
    "degC": "Temperature",
    "egt": "Exhaust",
    "L/h": "Fuel flow",
    "A": "Current",
    "V": "Voltage",
    "g": "Vibration",
}


class Quantity(NamedTuple):
    title: str
    units: str
    channels: list[str]


def quantities(units: Mapping[str, str]) -> list[Quantity]:
    """Group the channels, given with their units. The most watched quantities come first."""
    groups: dict[str, list[str]] = {key: [] for key in _TITLES}
    for name, unit in units.items():
        # Exhaust is so much hotter than the rest that it would flatten them.
        key = "egt" if name.startswith("egt") and unit == "degC" else unit
        alone = key not in _TITLES or (key == "%" and name != "throttle")
        groups.setdefault(f"channel {name}" if alone else key, []).append(name)
    return [
        Quantity(
            _TITLES.get(key) or names[0].replace("_", " ").capitalize(),
            units_text(units[names[0]]),
            names,
        )
        for key, names in groups.items()
        if names
    ]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]
