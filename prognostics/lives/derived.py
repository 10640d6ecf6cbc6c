"""Features worked out from several channels: efficiency and temperature rise."""

import math
from dataclasses import replace

import numpy as np

from daq.channels import STANDARD, Channel
from daq.store.records import Floats
from prognostics.lives.life import Life

_WATTS_PER_KGF_CM_RPM = 0.0980665 * math.tau / 60
_PETROL_WATTS_PER_L_H = 32e6 / 3600
_RISES = {"temperature_rise": ["temperature"], "cht_rise": ["cht_1", "cht_2"]}


def with_derived(life: Life) -> Life:
    """The life with each feature that its channels allow. A recorded channel is never replaced."""
    values = {
        name: column
        for name, column in life.values.items()
        if name in STANDARD and life.channels[name].units == STANDARD[name].units
    }
    found = _efficiency(values, life.kind) | _temperature_rise(values)
    new = {channel: column for channel, column in found.items() if channel.name not in life.values}
    return replace(
        life,
        values=life.values | {channel.name: column for channel, column in new.items()},
        channels=life.channels | {channel.name: channel for channel in new},
    )


def _efficiency(values: dict[str, Floats], kind: str) -> dict[Channel, Floats]:
    if "rpm" not in values:
        return {}
    if "fuel_flow" in values:
        input_w = values["fuel_flow"] * _PETROL_WATTS_PER_L_H
    elif kind != "engine" and {"voltage", "current"} <= values.keys():
        input_w = values["voltage"] * values["current"]
    else:
        return {}
    input_w = np.where(input_w > 0, input_w, np.nan)
    if "torque" in values:
        shaft_w = np.abs(values["torque"]) * values["rpm"] * _WATTS_PER_KGF_CM_RPM
        return {Channel("efficiency", "", "response"): shaft_w / input_w}
    # A propeller absorbs power as the cube of its speed, so this is efficiency times a constant.
    proxy = (values["rpm"] / 1000) ** 3 / input_w
    return {Channel("efficiency_proxy", "krpm^3/W", "response"): proxy}


def _temperature_rise(values: dict[str, Floats]) -> dict[Channel, Floats]:
    rises = {}
    for name, sensors in _RISES.items():
        hot = [values[sensor] for sensor in sensors if sensor in values]
        if hot and "ambient_temperature" in values:
            rise = np.mean(hot, axis=0) - values["ambient_temperature"]
            rises[Channel(name, "degC", "response")] = rise
    return rises
