"""The columns that a dialect knows as standard channels, and the choice among rivals."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daq import units
from daq.errors import InputError
from daq.exchange.dialects import EXPORTED, PULSE, UNSTATED, Dialect, Rule
from daq.exchange.log import ReadOptions
from daq.exchange.mapped import Mapped, convert, stored_as
from daq.exchange.table import Column, Table

_POSITIONS = {"a": "1", "l": "1", "b": "2", "r": "2"}
# A speed probe that saw fewer of the turning records than this was not connected, or lost its mark.
_CONNECTED_SHARE = 0.9
_RUNNING_ABOVE = {"engine": ("egt_1", 300.0), "motor": ("current", 1.0)}


class _Candidate(NamedTuple):
    """`units` are the column's. `is_assumed` says that nobody stated them."""

    column: Column
    rule: Rule
    units: str
    is_assumed: bool
    position: str | None


def as_known(
    table: Table, columns: list[Column], dialect: Dialect, options: ReadOptions
) -> tuple[list[Mapped], str | None, set[Column]]:
    candidates = list(_candidates(table, columns, dialect, options))
    position = _position(candidates, table, options)
    by_name: dict[str, list[_Candidate]] = {}
    for name, candidate in candidates:
        if candidate.position in (None, position) and name not in options.channels:
            by_name.setdefault(name, []).append(candidate)
    mapped, also_kept, assumed = [], set(), {}
    for name, rivals in by_name.items():
        best = _connected(rivals)
        found = convert(best.column, name, best.units)
        if best.rule.within and found.values is not best.column.numbers:
            low, high = best.rule.within
            if not low <= np.nanmin(found.values) <= np.nanmax(found.values) <= high:
                continue
            also_kept.add(best.column)
        elif best.is_assumed and name == "throttle" and np.nanmax(found.values) > PULSE[1]:
            table.remarks.notes.append(
                f"{best.column.label!r} is too large for %, so it is not stored as throttle. "
                f"For a servo pulse, give --map 'throttle={best.column.label}:us'."
            )
            continue
        mapped.append(found)
        if best.is_assumed and found.channel.units not in ("rpm", "V", "A", "deg"):
            assumed[name] = best.units
    _check_assumed(mapped, assumed, table, dialect)
    if dialect.kind and _ran_without_speed(mapped, dialect.kind):
        table.remarks.notes.append("It ran while its speed read 0, so no probe was connected.")
        mapped = [each for each in mapped if each.channel.name != "rpm"]
    return mapped, position, also_kept


def known_units(table: Table, column: Column, dialect: Dialect, options: ReadOptions) -> list[str]:
    """The units in which the dialect would read the column."""
    return [each.units for _, each in _candidates(table, [column], dialect, options)]


def _candidates(
    table: Table, columns: list[Column], dialect: Dialect, options: ReadOptions
) -> Iterator[tuple[str, _Candidate]]:
    columns = sorted(columns, key=lambda column: column.key)
    for rule in dialect.rules:
        for column in columns:
            found, suffix = _match(rule, column)
            if not found or not (dialect is EXPORTED or column.is_numeric()):
                continue
            groups = found.groupdict()
            name = rule.channel.format(n=int(groups.get("n") or 1))
            stored = stored_as(name)
            assert stored is not None
            stated = column.units or suffix or units_in_title(name, table.title, dialect)
            stated = stated or (options.degrees if stored.units == "degC" else "") or ""
            spelling = stated or rule.units or stored.units
            if units.is_convertible(spelling, stored.units):
                yield name, _Candidate(column, rule, spelling, not stated, position_of(found))
            elif not suffix and name not in options.channels:
                why = "states no units" if spelling == UNSTATED else f"is in {spelling!r}"
                table.remarks.notes.append(
                    f"{column.label!r} {why}, so it is not stored as {name} ({stored.units}); "
                    "see --map."
                )


def _match(rule: Rule, column: Column) -> tuple[re.Match[str] | None, str]:
    """The match of the column's key, which may end in its units, as `thrust_n` does."""
    found = re.fullmatch(rule.pattern, column.key)
    if found or column.units:
        return found, ""
    for cut in (cut.start() for cut in re.finditer("_", column.key)):
        if found := re.fullmatch(rule.pattern, column.key[:cut]):
            return found, column.key[cut + 1 :]
    return None, ""


def position_of(found: re.Match[str]) -> str | None:
    position = found.groupdict().get("position")
    return _POSITIONS.get(position or "", position)


def units_in_title(name: str, title: str, dialect: Dialect) -> str:
    for channels, pattern in dialect.title_units.items():
        if re.fullmatch(channels, name) and (found := re.search(pattern, title, re.IGNORECASE)):
            return found[1]
    return ""


def _position(
    candidates: list[tuple[str, _Candidate]], table: Table, options: ReadOptions
) -> str | None:
    """The engine or motor that the unit is: the one asked for, or the first that ran."""
    present = sorted({each.position for _, each in candidates if each.position})
    if options.position is not None:
        if str(options.position) not in (present or ["1"]):
            raise InputError(f"It has no engine or motor {options.position} for --position.")
        return str(options.position)
    turning = sorted(
        {each.position or "" for name, each in candidates if name == "rpm" and _readings(each)}
        - {""}
    )
    if len(turning or present) > 1:
        table.remarks.notes.append(
            f"It has {len(present)} engines or motors, and this unit is the first. "
            "Import it again with another --unit and --position 2 for the second."
        )
    return next(iter(turning or present), None)


def _readings(candidate: _Candidate) -> int:
    return int(np.count_nonzero(np.abs(candidate.column.numbers) > 0))


def _connected(rivals: list[_Candidate]) -> _Candidate:
    if len(rivals) == 1:
        return rivals[0]
    least = _CONNECTED_SHARE * max(map(_readings, rivals))
    return next(each for each in rivals if _readings(each) >= least)


def _ran_without_speed(mapped: list[Mapped], kind: str) -> bool:
    values = {each.channel.name: each.values for each in mapped}
    if "rpm" not in values or (np.abs(values["rpm"]) > 0).any():
        return False
    name, least = _RUNNING_ABOVE[kind]
    return name in values and bool(np.mean(values[name] > least) > 0.1)


def _check_assumed(
    mapped: list[Mapped], assumed: dict[str, str], table: Table, dialect: Dialect
) -> None:
    exhausts = [
        each.values
        for each in mapped
        if each.channel.name in assumed and each.channel.name[:3] == "egt"
    ]
    if (
        dialect.least_egt_degc
        and exhausts
        and max(map(np.nanmax, exhausts)) < dialect.least_egt_degc
    ):
        raise InputError(
            "It does not say whether its temperatures are in °F or °C, and its exhaust is cool "
            "enough for either. Say which with --degrees F or --degrees C."
        )
    if assumed:
        by_units: dict[str, list[str]] = {}
        for name, spelling in assumed.items():
            by_units.setdefault(spelling, []).append(name)
        listed = "; ".join(f"{', '.join(names)} in {each}" for each, names in by_units.items())
        table.remarks.notes.append(f"Units were assumed: {listed}. --map states others.")
