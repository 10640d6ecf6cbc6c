"""Finding each row's time: which columns hold it, and how their dates and clocks combine."""

import calendar
import re

import numpy as np
import pandas as pd

from daq import units
from daq.errors import InputError
from daq.exchange import cells, dates
from daq.exchange.clocks import read_clocks, read_offsets
from daq.exchange.dates import DAY_S, SPREADSHEET_EPOCH_DAY, DateStyle, Stamps
from daq.exchange.dialects import DATE_KEY, OFFSET_KEY, TIME_KEYS, is_time_name
from daq.exchange.elapsed import elapsed_column, from_numbers, is_serial_date
from daq.exchange.log import ReadOptions
from daq.exchange.table import Column, Numbers, Table
from daq.exchange.timeline import RowTimes, since_first

_UNITS_OF_LAST_FIELD = {"mm:ss": "s", "m:ss": "s", "hh:mm": "min", "h:mm": "min"}


def row_times(table: Table, options: ReadOptions, style: DateStyle) -> RowTimes | None:
    """None where the rows are timed only by their rate."""
    chosen, stated = table.choose(options.time, "--time") if options.time else (None, "")
    for column in table.columns:
        if not column.is_stamps and (column is chosen or is_time_name(column.key)):
            dates.respell(column)
    elapsed = chosen if chosen and not chosen.is_stamps else None
    if chosen is None:
        elapsed = elapsed_column(table)
    if elapsed and not is_serial_date(elapsed):
        found = from_numbers(elapsed, stated, options, table)
        if found and found.unix_s is None:
            dated = _from_stamps(table, None, "", style, options, only_dates=True)
            found.unix_s = dated.unix_s if dated else None
        return found
    return _from_stamps(table, chosen, stated, style, options)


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
    return RowTimes(since_first(stamps.seconds), used, unix_s=stamps.base_s + stamps.seconds)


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
        if date or (is_timely and not column.is_stamps and is_serial_date(column)):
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
    stated = stated or _UNITS_OF_LAST_FIELD.get(clock.units.lower(), "")
    if re.fullmatch(r"\d+:\d\d", sample) and not stated:
        raise InputError(
            f"The time {sample} may be hours and minutes, or minutes and seconds. Give the units "
            f"of its last field: --time '{clock.label}:min' or --time '{clock.label}:s'."
        )
    is_seconds = units.conversion(stated or "s", "s").scale == 1
    minutes_first = is_seconds and bool(re.fullmatch(r"\d+:[\d.,]+", sample))
    seconds = read_clocks(clock.texts, minutes_first=minutes_first)
    valid = ~np.isnan(seconds)
    turn_s = 3600.0 if minutes_first else DAY_S
    if valid.any() and seconds[valid].max() < turn_s:
        passed = np.diff(seconds[valid], prepend=0) < -turn_s / 2
        seconds[valid] += turn_s * np.cumsum(passed)
    day_s = calendar.timegm(style.known.timetuple()) if style.known and not minutes_first else None
    unix_s = None if day_s is None else day_s + seconds
    return RowTimes(since_first(seconds), [clock], unix_s=unix_s)


def _in_utc(stamps: Stamps, table: Table, options: ReadOptions) -> Stamps:
    column = next((each for each in table.columns if re.fullmatch(OFFSET_KEY, each.key)), None)
    if stamps.is_zoned:
        return stamps
    if column is not None and column.texts is not None:
        offsets_s = pd.Series(read_offsets(column.texts)).ffill().bfill().to_numpy()
        if not np.isnan(offsets_s).any():
            return stamps._replace(seconds=stamps.seconds - offsets_s, is_zoned=True)
    if not options.started_at:
        table.remarks.notes.append("Its times state no zone, and were taken as UTC.")
    return stamps
