"""Finding each row's time: from elapsed time, dates, a clock, cycles or a stated rate."""

import calendar
import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from daq import units
from daq.errors import InputError
from daq.exchange import cells, dates
from daq.exchange.dates import DAY_S, SPREADSHEET_EPOCH_DAY, DateStyle, Stamps
from daq.exchange.dialects import CYCLE_KEY, DATE_KEY, OFFSET_KEY, TIME_KEYS, is_time_name
from daq.exchange.log import ReadOptions
from daq.exchange.table import Column, Numbers, Table
from daq.store.header import TimeUnits

_UNIX_S = (6e8, 4.2e9)  # 1989 to 2103
_SPREADSHEET_DAYS = (32_000, 74_000)


@dataclass
class RowTimes:
    """`times` is NaN for a row without one. `unix_s` is each row's date, where rows state it."""

    times: Numbers
    used: list[Column] = field(default_factory=list)
    units: TimeUnits = "s"
    unix_s: Numbers | None = None


def row_times(table: Table, options: ReadOptions, style: DateStyle) -> RowTimes | None:
    """None where the rows are timed only by their rate."""
    chosen, stated = table.choose(options.time, "--time") if options.time else (None, "")
    for column in table.columns:
        if not column.is_stamps and (column is chosen or is_time_name(column.key)):
            dates.respell(column)
    elapsed = chosen if chosen and not chosen.is_stamps else None
    if chosen is None:
        elapsed = _elapsed_column(table)
    if elapsed and not _is_serial_date(elapsed):
        found = _from_numbers(elapsed, stated, options, table)
        if found and found.unix_s is None:
            dated = _from_stamps(table, None, "", style, options, only_dates=True)
            found.unix_s = dated.unix_s if dated else None
        return found
    return _from_stamps(table, chosen, stated, style, options)


def _elapsed_column(table: Table) -> Column | None:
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


def _is_serial_date(column: Column) -> bool:
    """A spreadsheet's count of days. As seconds, its steps would be past any rate that we store."""
    sample = column.numbers[:1000][np.isfinite(column.numbers[:1000])]
    if units.is_convertible(_name_and_units(column)[1], "s") or not len(sample):
        return False
    in_range = _SPREADSHEET_DAYS[0] < np.median(sample) < _SPREADSHEET_DAYS[1]
    step = np.ptp(sample) / max(1, len(sample) - 1)
    return bool(in_range and (step < 0.00099 or "date" in column.key))


def _from_numbers(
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
    if not spelling and not unix_units:
        table.remarks.notes.append(
            f"{column.label!r} was taken to be in seconds; --time COLUMN:UNITS says otherwise."
        )
    scale = _scale(spelling or (unix_units[0] if unix_units else "s"))
    is_unix = _UNIX_S[0] < first * scale < _UNIX_S[1]
    if is_unix:
        return RowTimes(_since_first((values - first) * scale), [column], unix_s=values * scale)
    return RowTimes(values / round(1 / scale) if scale < 1 else values * scale, [column])


def _since_first(seconds: Numbers) -> Numbers:
    """To the microsecond, so that the same times agree however their dates were spelled."""
    return np.asarray(np.round(seconds - seconds[np.argmax(~np.isnan(seconds))], 6))


def _scale(spelling: str) -> float:
    return units.conversion(spelling, "s").scale


def _from_stamps(
    table: Table,
    chosen: Column | None,
    stated: str,
    style: DateStyle,
    options: ReadOptions,
    *,
    only_dates: bool = False,
) -> RowTimes | None:
    day, clock = _day_and_clock(table, chosen)
    if options.started_at:  # the rows then give only the time since the first
        style = style._replace(usual=style.usual or "dmy")
    if day is None:
        return None if clock is None or only_dates else _from_clock(clock, stated, style)
    if day.texts is not None and day.is_stamps and clock is None:
        stamps = dates.read_stamps(day.texts, style)
    else:
        days = _days(day, style)
        if clock is None or clock.texts is None:
            base = np.nanmin(np.floor(days))
            stamps = Stamps(base * DAY_S, np.round((days - base) * DAY_S, 3), False)
        else:
            stamps = dates.join(np.floor(days), clock.texts)
    stamps = _in_utc(stamps, table, options)
    used = [column for column in (day, clock) if column]
    return RowTimes(_since_first(stamps.seconds), used, unix_s=stamps.base_s + stamps.seconds)


def _day_and_clock(table: Table, chosen: Column | None) -> tuple[Column | None, Column | None]:
    """The column with the date, and the one with the time of day if that is another."""

    def preference(column: Column) -> tuple[bool, bool, str]:
        is_named = re.fullmatch(f"{TIME_KEYS[0]}|{DATE_KEY}", column.key)
        return column is not chosen, not is_named, column.key

    day = clock = None
    for column in sorted(table.columns, key=preference):
        sample = _first_text(column)
        date = cells.DATE.match(sample)
        has_both = date and sample[date.end() :].strip(" T0:.")
        if has_both and day is None and (clock is None or clock is not chosen):
            return column, None
        is_timely = column is chosen or is_time_name(column.key)
        if date or (is_timely and not column.is_stamps and _is_serial_date(column)):
            day = day or column
        elif sample and sample[0].isdigit() and not re.fullmatch(OFFSET_KEY, column.key):
            clock = clock or column
    return day, clock


def _first_text(column: Column) -> str:
    if not column.is_stamps or column.texts is None:
        return ""
    return next((text.strip() for text in column.texts if cells.is_stamp(text)), "")


def _days(column: Column, style: DateStyle) -> Numbers:
    if column.is_stamps and column.texts is not None:
        # A spreadsheet may add a midnight to a bare date.
        codes, distinct = pd.factorize(column.texts)
        bare = [found[0] if (found := cells.DATE.match(each.strip())) else "" for each in distinct]
        return np.asarray(dates.read_days(np.array(bare, object), style)[codes])
    return column.numbers - SPREADSHEET_EPOCH_DAY


def _from_clock(clock: Column, stated: str, style: DateStyle) -> RowTimes:
    assert clock.texts is not None
    sample = _first_text(clock)
    if dates.has_two_fields(sample) and not stated:
        raise InputError(
            f"The time {sample} may be hours and minutes, or minutes and seconds. Give the units "
            f"of its last field: --time '{clock.label}:min' or --time '{clock.label}:s'."
        )
    minutes_first = sample.count(":") == 1 and (_scale(stated or "s") == 1)
    seconds = dates.read_clocks(clock.texts, minutes_first=minutes_first)
    valid = ~np.isnan(seconds)
    turn_s = 3600.0 if minutes_first else DAY_S
    if valid.any() and seconds[valid].max() < turn_s:
        passed = np.diff(seconds[valid], prepend=0) < -turn_s / 2
        seconds[valid] += turn_s * np.cumsum(passed)
    day_s = calendar.timegm(style.known.timetuple()) if style.known and not minutes_first else None
    unix_s = None if day_s is None else day_s + seconds
    return RowTimes(_since_first(seconds), [clock], unix_s=unix_s)


def _in_utc(stamps: Stamps, table: Table, options: ReadOptions) -> Stamps:
    column = next((each for each in table.columns if re.fullmatch(OFFSET_KEY, each.key)), None)
    if stamps.is_zoned:
        return stamps
    if column is not None and column.texts is not None:
        offsets_s = pd.Series(dates.read_offsets(column.texts)).ffill().bfill().to_numpy()
        if not np.isnan(offsets_s).any():
            return stamps._replace(seconds=stamps.seconds - offsets_s, is_zoned=True)
    if not options.started_at:
        table.remarks.notes.append("Its times state no zone, and were taken as UTC.")
    return stamps
