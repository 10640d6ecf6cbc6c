"""Times that a log gives as numbers: elapsed time, Unix time or cycles."""

import re

import numpy as np

from daq import units
from daq.errors import InputError
from daq.exchange.dialects import CYCLE_KEY, TIME_KEYS
from daq.exchange.log import ReadOptions, Remarks
from daq.exchange.table import Column, Numbers, Table
from daq.exchange.timeline import RowTimes, since_first, usual_step

_UNIX_S = (6e8, 4.2e9)  # 1989 to 2103
_SPREADSHEET_DAYS = (32_000, 74_000)
_LEAST_STEPS = 10
_DOUBTFUL_STEP = 100


def elapsed_column(table: Table) -> Column | None:
    numeric = [column for column in table.columns if not column.is_stamps]
    for pattern in TIME_KEYS:
        for column in numeric:
            name, suffix = _name_and_units(column)
            if re.fullmatch(pattern, name) and column.is_numeric():
                # `T` is as often a temperature or a thrust.
                fits = not suffix or units.is_convertible(suffix, "s") or _counts_cycles(suffix)
                if fits and (name != "t" or _rises(column)):
                    return column
    if any(column.is_stamps for column in table.columns):
        return None
    timed = [
        column
        for column in numeric
        if units.is_convertible(_name_and_units(column)[1], "s")
        and ("time" in column.key or column is table.columns[0])
        and _rises(column)
    ]
    counted = [each for each in numeric if re.fullmatch(CYCLE_KEY, each.key) and _rises(each)]
    return next(iter(timed if len(timed) == 1 else counted), None)


def _name_and_units(column: Column) -> tuple[str, str]:
    name, _, suffix = column.key.rpartition("_")
    if not column.units and name and units.is_convertible(suffix, "s"):
        return name, suffix
    if re.fullmatch(CYCLE_KEY, column.key):
        return column.key, "cycle"
    is_units = not column.units and units.is_convertible(column.key, "s")
    return column.key, column.key if is_units else column.units


def _counts_cycles(spelling: str) -> bool:
    return spelling.lower() in ("cycle", "cycles")


def _rises(column: Column) -> bool:
    steps = np.diff(column.numbers[:1000])
    return bool(np.count_nonzero(steps > 0) > 0.9 * len(steps))


def is_serial_date(column: Column) -> bool:
    """A spreadsheet's count of days. As seconds, its steps would be past any rate that we store."""
    sample = column.numbers[:1000][np.isfinite(column.numbers[:1000])]
    if units.is_convertible(_name_and_units(column)[1], "s") or not len(sample):
        return False
    in_range = _SPREADSHEET_DAYS[0] < np.median(sample) < _SPREADSHEET_DAYS[1]
    step = np.ptp(sample) / max(1, len(sample) - 1)
    return bool(in_range and (step < 0.00099 or "date" in column.key))


def from_numbers(
    column: Column, stated: str, options: ReadOptions, table: Table
) -> RowTimes | None:
    spelling = stated or _name_and_units(column)[1]
    values = np.where(np.isinf(column.numbers), np.nan, column.numbers)
    if np.isnan(values).all():
        raise InputError(f"The column {column.label!r} holds no times. Name another with --time.")
    first = values[np.argmax(~np.isnan(values))]
    unix_units = [
        name for name in ("s", "ms", "us", "ns") if _UNIX_S[0] < first * _scale(name) < _UNIX_S[1]
    ]
    if options.rate_hz and not options.time and not unix_units and spelling in ("", "cycle"):
        return None
    if _counts_cycles(spelling):
        return RowTimes(values, [column], "cycle")
    if not spelling and unix_units in ([], ["s"]):
        values = _as_bare_seconds(column, values, bool(unix_units), table.remarks)
    scale = _scale(spelling or (unix_units[0] if unix_units else "s"))
    is_unix = _UNIX_S[0] < first * scale < _UNIX_S[1]
    if is_unix:
        return RowTimes(since_first((values - first) * scale), [column], unix_s=values * scale)
    return RowTimes(values / round(1 / scale) if scale < 1 else values * scale, [column])


def _as_bare_seconds(column: Column, values: Numbers, is_unix: bool, remarks: Remarks) -> Numbers:
    """A column that states no units. Taking milliseconds for seconds would multiply the age."""
    valid = values[~np.isnan(values)]
    step = usual_step(np.abs(np.diff(valid)))
    # A slow log steps by whole minutes.
    if len(valid) > _LEAST_STEPS and step >= _DOUBTFUL_STEP and round(step) % 60:
        raise InputError(
            f"{column.label!r} states no units, and its steps of {step:g} are long for seconds. "
            f"Give them with --time '{column.label}:ms', or with us or s."
        )
    if _is_packed_clock(valid, step):
        remarks.notes.append(f"{column.label!r} was read as a time of day, hhmmss.")
        return _unpacked(values)
    if not is_unix:
        remarks.notes.append(
            f"{column.label!r} was taken to be in seconds; --time COLUMN:UNITS says otherwise."
        )
    return values


def _is_packed_clock(values: Numbers, step: float) -> bool:
    """A GPS receiver writes 10:59:58 as 105958, which skips from 59 to 100 with each minute."""
    if not 0 < step < 10 or values.max() >= 240_000 or (values % 100 >= 60).any():
        return False
    turns = np.diff(_unpacked(values))[np.diff(values // 100) > 0]
    return bool(len(turns) and np.median(turns) < 2 * step)


def _unpacked(clock: Numbers) -> Numbers:
    return np.round(clock - 40 * (clock // 100) - 2400 * (clock // 10_000), 6)


def _scale(spelling: str) -> float:
    return units.conversion(spelling, "s").scale
