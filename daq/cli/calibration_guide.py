"""The questions and measurements of `daq calibrate`."""

import time

import click

from daq.errors import DeviceError, InputError, RefusedError
from daq.safety.calibration import Line, Point, two_point_line
from daq.service.client import Client

_READINGS = 20
_READING_PERIOD_S = 0.1


def choose_channel(client: Client, channel: str | None) -> str:
    names = list(client.status()["channels"])
    if channel is None:
        return str(click.prompt("Channel", type=click.Choice(names)))
    if channel not in names:
        raise InputError(f"This bench has no channel {channel!r}. It has: {', '.join(names)}.")
    return channel


def guide_calibration(client: Client, channel: str) -> Line:
    status = client.status()
    if status["run"] or status["safety"]["holds_throttle"]:
        raise RefusedError("A run has one calibration. Stop the unit before you calibrate.")
    units = status["channels"][channel]["units"]
    points = []
    for instruction in ("Apply the first known value, such as no load", "Now apply the second"):
        click.echo(f"{instruction}, and let it settle.")
        true_value = click.prompt(f"True {channel}{f' in {units}' if units else ''}", type=float)
        points.append(Point(true_value, _measure(client, channel)))
    line = two_point_line(*points)
    click.echo(f"{channel} = uncalibrated × {line.gain:.6g} {line.offset:+.6g}")
    click.confirm("Use this calibration?", default=True, abort=True)
    return line


def _measure(client: Client, channel: str) -> list[float]:
    click.echo(f"Measuring for {_READINGS * _READING_PERIOD_S:g} s...")
    readings = []
    for _ in range(_READINGS):
        time.sleep(_READING_PERIOD_S)
        if (reading := client.status()["channels"][channel]["uncalibrated"]) is not None:
            readings.append(reading)
    if len(readings) < _READINGS / 2:
        raise DeviceError(f"{channel} has too few valid readings. See `daq status`.")
    return readings
