"""Health for a terminal: one row for each unit, or for each step of its life."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from daq.program import print_json
from daq.text import printable
from prognostics.health.index import Health
from prognostics.health.monitor import Reading
from prognostics.health.summary import EXTRAPOLATION, UnitHealth

_HEADER = ("unit", "age", "health", "status", "warned at", "to limit", "channels behind it")
_STEP_COLUMNS = (
    *("age", "z", "health", "mean_health", "monotone_health", "retrospective_health"),
    *("slope", "drift"),
)
_MOST_CHANNELS = 3


def print_readings(readings: Sequence[Reading], *, history: bool, as_json: bool) -> None:
    if as_json:
        print_json([_as_plain(reading, history) for reading in readings])
    else:
        (_print_steps if history else _print_units)(readings)


def _as_plain(reading: Reading, with_history: bool) -> dict[str, object]:
    history = {"history": _steps(reading.history)} if with_history else {}
    return asdict(reading.summary) | history


def _print_steps(readings: Sequence[Reading]) -> None:
    lines = [",".join(["unit", *_STEP_COLUMNS])]
    for reading in readings:
        for row in zip(*_steps(reading.history).values(), strict=True):
            lines.append(",".join([reading.summary.unit, *(f"{value:.7g}" for value in row)]))
    click.echo("\n".join(lines))


def _print_units(readings: Sequence[Reading]) -> None:
    units = [reading.summary for reading in readings]
    rows = [_HEADER, *map(_row, units)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row, notes in zip(rows, [[], *(unit.notes for unit in units)], strict=True):
        lines.append("  ".join(map(str.ljust, row, widths)).rstrip())
        lines += [f"    {printable(note)}" for note in notes if note != EXTRAPOLATION]
    lines += ["", "Health is 1 when new and 0.2 when worn out. Changes are at equal load."]
    lines += [EXTRAPOLATION] * any(EXTRAPOLATION in unit.notes for unit in units)
    click.echo("\n".join(lines))


def _steps(health: Health | None) -> dict[str, list[float]]:
    if health is None:
        return {name: [] for name in _STEP_COLUMNS}
    indices = health.index, health.mean_index, health.monotone, health.retrospective()
    columns = health.age, health.z, *indices, health.slope, health.drift
    return {name: column.tolist() for name, column in zip(_STEP_COLUMNS, columns, strict=True)}


def _row(unit: UnitHealth) -> tuple[str, ...]:
    def age(value: float | None, mark: str = "") -> str:
        if value is None:
            return "-"
        return f"{mark}{value:.2f} h" if unit.life_unit == "hours" else f"{mark}{value:.0f} cycles"

    remarks = ["simulated"] * unit.simulated + [unit.outcome] * (unit.outcome != "running")
    causes = ", ".join(f"{each.channel} {each.change}" for each in unit.channels[:_MOST_CHANNELS])
    return (
        unit.unit + f" ({', '.join(remarks)})" * bool(remarks),
        age(unit.age),
        "-" if unit.health is None else f"{unit.health:.2f}",
        unit.status,
        age(unit.warned_at),
        age(unit.extrapolated_time_to_limit, "~"),
        printable(causes),  # a channel's units are the user's text
    )
