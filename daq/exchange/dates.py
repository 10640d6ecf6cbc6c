"""Dates and times of day as logs spell them. What cannot be read is NaN."""

import contextlib
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from daq.errors import InputError
from daq.exchange import cells
from daq.exchange.table import Column, Numbers, Texts

DAY_S = 86_400.0
SPREADSHEET_EPOCH_DAY = 25_569  # 1970-01-01

_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(Z|[-+]\d\d:?\d\d)?")
_CLOCK = re.compile(
    r"(?P<first>\d+)[:.](?P<second>\d\d)(?:[:.](?P<third>\d\d))?(?:[.,:](?P<fraction>\d+))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>z|utc|gmt|[a-z]{3,4})?\s*(?P<offset>[-+][\d:]+)?",
    re.IGNORECASE,
)
_DATE_AND_GAP = re.compile(rf"\s*(?P<day>{cells.DATE.pattern})[ T,_]*", re.IGNORECASE)
_OFFSET = re.compile(r"([-+]?)(\d\d?)(?::?(\d\d))?(?::00)?")
_DAY = r"(19|20)\d\d[01]\d[0-3]\d"
_RARE = {
    _DAY: "%Y%m%d",
    _DAY + r"\d{6}": "%Y%m%d%H%M%S",
    _DAY + r"_\d{6}": "%Y%m%d_%H%M%S",
    _DAY + r"T\d{6}.*": "ISO8601",
    r"\w{3} \w{3} +\d+ [\d:]{8} \d{4}": "%a %b %d %H:%M:%S %Y",
}
_EPOCH = date(1970, 1, 1)


class DateStyle(NamedTuple):
    """How to read `01/02/24`: as `stated`, as fits a `known` date, or as is `usual`."""

    stated: str | None = None
    known: date | None = None
    usual: str | None = None


class Stamps(NamedTuple):
    """`seconds` from the Unix time `base_s`, apart so that no fraction of a second is rounded."""

    base_s: float
    seconds: Numbers
    is_zoned: bool


def respell(column: Column) -> None:
    """Rewrite a column of times in a rarer spelling as ISO dates or as seconds."""
    first = column.numbers[np.argmax(~np.isnan(column.numbers))]
    if np.isnan(first) and column.texts is not None:
        texts = pd.Series(column.texts)
        example = next((text for text in column.texts if text), "")
        if re.match(r"\d+ days? ", example):
            seconds = pd.to_timedelta(texts, errors="coerce").dt.total_seconds()
            column.numbers, column.texts, column.units = seconds.to_numpy(copy=True), None, "s"
            return
    else:
        example = f"{first:.0f}" if first > 1e9 or "date" in column.key else ""
        texts = None
    form = next((form for shape, form in _RARE.items() if re.fullmatch(shape, example)), None)
    if form:
        spelled = pd.Series(column.numbers).map("{:.0f}".format) if texts is None else texts
        moments = pd.to_datetime(spelled, format=form, errors="coerce", utc=True)
        column.texts = moments.dt.strftime("%Y-%m-%dT%H:%M:%S.%f").fillna("").to_numpy(object)
        column.numbers, column.is_stamps = np.full(len(moments), np.nan), True


def read_stamps(texts: Texts, style: DateStyle) -> Stamps:
    """Cells that each hold a date, with or without a time of day."""
    first = next((text for text in texts if text), "")
    if iso := _ISO.fullmatch(first):
        index = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if index.isna().sum() <= np.count_nonzero(texts == ""):
            base = index.min().floor("D")
            seconds = ((index - base) / pd.Timedelta(seconds=1)).to_numpy(np.float64)
            return Stamps(base.timestamp(), seconds, bool(iso[1]))
    dates, clocks, day, lead = [], [], "", "\0"
    for text in texts.tolist():
        if not text.startswith(lead):  # most rows have the date of the row before
            found = _DATE_AND_GAP.match(text)
            day, lead = (found["day"], found[0]) if found else ("", "\0")
        dates.append(day)
        clocks.append(text[len(lead) :] or "0:00")
        if lead == day:  # with no gap after it, it may be the start of another date
            lead = "\0"
    return join(read_days(np.array(dates, object), style), np.array(clocks, object))


def join(days: Numbers, clocks: Texts) -> Stamps:
    base = float(np.nanmin(days)) if not np.isnan(days).all() else 0.0
    found = _CLOCK.fullmatch(next((text.strip() for text in clocks if text), ""))
    is_zoned = bool(
        found and (found["offset"] or (found["zone"] or "").lower() in ["z", "utc", "gmt"])
    )
    return Stamps(base * DAY_S, (days - base) * DAY_S + read_clocks(clocks), is_zoned)


def read_days(texts: Texts, style: DateStyle) -> Numbers:
    """Days since 1970."""
    codes, distinct = pd.factorize(texts)
    spellings = [text.strip() for text in distinct]
    readings = {
        order: np.array([_day(text, order) for text in spellings]) for order in ("dmy", "mdy")
    }
    return np.asarray(readings[style.stated or _date_order(spellings, readings, style)][codes])


def read_clocks(texts: Texts, *, minutes_first: bool = False) -> Numbers:
    """Seconds since midnight, in UTC where a cell has an offset."""
    return _each_distinct(texts, lambda text: _clock_s(text, minutes_first))


def read_offsets(texts: Texts) -> Numbers:
    return _each_distinct(texts, _offset_s)


def has_two_fields(text: str) -> bool:
    """`12:30` may be hours and minutes, or minutes and seconds."""
    return bool(re.fullmatch(r"\d+:\d\d", text.strip()))


def full_year(year: int) -> int:
    return year if year > 99 else year + (2000 if year < 70 else 1900)


def iso_utc(unix_s: float) -> str:
    try:
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=unix_s)).isoformat()
    except OverflowError as error:
        raise InputError("Its time column holds no possible date. Check --time.") from error


def _each_distinct(texts: Texts, read: Callable[[str], float]) -> Numbers:
    codes, distinct = pd.factorize(texts)
    return np.asarray(np.array([read(text.strip()) for text in distinct], np.float64)[codes])


def _date_order(spellings: Sequence[str], readings: dict[str, Numbers], style: DateStyle) -> str:
    unread = {order: np.isnan(days).sum() for order, days in readings.items()}
    orders = [order for order in readings if unread[order] == min(unread.values())]
    if len(orders) == 1 or np.array_equal(readings["dmy"], readings["mdy"], equal_nan=True):
        return orders[0]
    if style.known:
        known = (style.known - _EPOCH).days
        near = [order for order in orders if np.nanmin(np.abs(readings[order] - known)) <= 1]
        if len(near) == 1:
            return near[0]
    # A log that passes midnight goes on to the next day, and not to the next month.
    running = [
        order for order in orders if np.nanmax(readings[order]) - np.nanmin(readings[order]) == 1
    ]
    example = spellings[int(np.flatnonzero(np.abs(np.subtract(*readings.values())) > 0)[0])]
    if order := (running[0] if running else "dmy" if "." in example else style.usual):
        return order
    raise InputError(
        f"The date {example} may have the day or the month first. "
        "Say which with --date-order dmy or --date-order mdy."
    )


def _day(text: str, order: str) -> float:
    if not cells.DATE.fullmatch(text):
        return np.nan
    with contextlib.suppress(ValueError):
        if re.search("[A-Za-z]", text):
            return float((pd.to_datetime(text, dayfirst=text[0].isdigit()).date() - _EPOCH).days)
        first, second, third = re.split("[-/.]", text)
        if len(first) == 4:
            year, month, day = first, second, third
        else:
            day, month, year = (first, second, third) if order == "dmy" else (second, first, third)
        return float((date(full_year(int(year)), int(month), int(day)) - _EPOCH).days)
    return np.nan


def _clock_s(text: str, minutes_first: bool) -> float:
    found = _CLOCK.fullmatch(text)
    if not found:
        return np.nan
    first, second, third, fraction = found.group("first", "second", "third", "fraction")
    if text.count(":") == 1 and (minutes_first or third or fraction):
        # A spreadsheet shows a time with a fraction as `mm:ss.f`.
        return float(f"{60 * int(first) + int(second)}.{text.partition(':')[2][3:] or 0}")
    hours = int(first)
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"].lower() == "p")
    if int(second) > 59 or int(third or 0) > 60:
        return np.nan
    whole = 3600 * hours + 60 * int(second) + int(third or 0)
    return float(f"{whole}.{fraction or 0}") - (_offset_s(found["offset"] or "0"))


def _offset_s(text: str) -> float:
    found = _OFFSET.fullmatch(text)
    if not found:
        return np.nan
    return (3600 * int(found[2]) + 60 * int(found[3] or 0)) * (-1.0 if found[1] == "-" else 1.0)
