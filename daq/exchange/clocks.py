"""Times of day and UTC offsets as logs spell them. What cannot be read is NaN."""

import functools
import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daq.exchange.table import Numbers, Texts

_Digits = Callable[[str], NDArray[np.int64]]

_HOURS_AHEAD = r"(?P<hours_ahead>\d\d?)(?::?(?P<minutes_ahead>\d\d))?(?::\d\d)?"
_OFFSET = re.compile(rf"\s*(?P<sign>[-+]?){_HOURS_AHEAD}\s*")
# Seconds have up to nine decimals, so that they are whole numbers in a float64 until divided.
_CLOCK = re.compile(
    r"\s*(?P<first>\d{1,6})(?P<mark>[-:.])(?P<second>\d\d?)(?:(?P=mark)(?P<third>\d\d?))?"
    r"(?:(?P<point>[.,:])(?P<fraction>\d{1,9})\d*)?\s*(?:(?P<half>[ap])\.? ?m\.?)?"
    rf"\s*(?P<zone>z|[a-z]{{3,4}})?\s*(?:(?P<sign>[-+]){_HOURS_AHEAD})?\s*",
    re.IGNORECASE,
)
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ROWS_AT_ONCE = 1 << 16


def read_clocks(texts: Texts, *, minutes_first: bool = False) -> Numbers:
    """Seconds since midnight, in UTC where a cell has an offset."""
    seconds, counts, places = np.full(len(texts), np.nan), np.zeros(len(texts)), 0
    for rows, found, digits in _by_shape(texts, _CLOCK):
        first, second, third = map(digits, ("first", "second", "third"))
        if found["half"]:
            first = first % 12 + 12 * (found["half"].lower() == "p")
        elif not found["third"] and found["mark"] == ":" and (minutes_first or found["fraction"]):
            # A spreadsheet shows a time with a fraction as `mm:ss.f`.
            first, second, third = first // 60, first % 60, second
        whole = np.where((second > 59) | (third > 60), np.nan, 3600 * first + 60 * second + third)
        if found["point"] == ":":
            counts[rows], places = digits("fraction"), max(places, len(found["fraction"]))
        else:
            scale = 10 ** len(found["fraction"] or "")
            whole = (whole * scale + digits("fraction")) / scale
        seconds[rows] = whole - _offset_s(found, digits)
    # After a colon comes a count, such as of milliseconds, which may lack its leading zeros.
    seconds += counts / 10**places
    return seconds


def read_offsets(texts: Texts) -> Numbers:
    """Seconds ahead of UTC."""
    seconds = np.full(len(texts), np.nan)
    for rows, found, digits in _by_shape(texts, _OFFSET):
        seconds[rows] = _offset_s(found, digits)
    return seconds


def states_zone(clock: str) -> bool:
    found = _CLOCK.fullmatch(clock)
    return bool(found and (found["sign"] or (found["zone"] or "").lower() in ("z", "utc", "gmt")))


def _offset_s(found: re.Match[str], digits: _Digits) -> NDArray[np.int64]:
    ahead_s = 3600 * digits("hours_ahead") + 60 * digits("minutes_ahead")
    return -ahead_s if found["sign"] == "-" else ahead_s


def _by_shape(
    texts: Texts, pattern: re.Pattern[str]
) -> Iterator[tuple[NDArray[np.intp], re.Match[str], _Digits]]:
    """Rows that differ only in their digits, their one match, and a reader of its groups.

    A million times have a few such shapes, and their digits are then read by numpy.
    """
    for first in range(0, len(texts), _ROWS_AT_ONCE):
        some = texts[first : first + _ROWS_AT_ONCE].tolist()
        text = "\n".join(some)
        if text.count("\n") >= len(some):
            text = "\n".join(cell.replace("\n", " ") for cell in some)
        # Windows and browsers put a space that does not break before AM and PM.
        plain = text.replace("\xa0", " ").replace("\u202f", " ").encode("ascii", "replace")
        chars = np.frombuffer(plain, np.uint8)
        begins = np.append(0, np.flatnonzero(chars == ord("\n")) + 1)
        codes, shapes = pd.factorize(np.array(plain.translate(_ZEROS).decode().split("\n"), object))
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for shape, rows in zip(shapes, groups, strict=True):
            if found := pattern.fullmatch(shape):
                yield first + rows, found, functools.partial(_digits, chars, begins[rows], found)


def _digits(
    chars: NDArray[np.uint8], begins: NDArray[np.intp], found: re.Match[str], group: str
) -> NDArray[np.int64]:
    """Zero for a group that the cells lack."""
    numbers = np.zeros(len(begins), np.int64)
    for place in range(*found.span(group)):
        numbers = 10 * numbers + (chars[begins + place] - ord("0"))
    return numbers
