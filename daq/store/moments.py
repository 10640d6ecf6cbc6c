"""Dates and durations as a user types them."""

import math
import re
from datetime import UTC, datetime

from daq.errors import InputError

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}


def parse_moment(text: str, option: str) -> datetime:
    """ISO 8601, in UTC unless it states an offset."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{option}: {text!r} is not a date. Write it as 2024-03-14, 2024-03-14T10:30 (UTC) "
            "or 2024-03-14T10:30+01:00."
        ) from error


def parse_end(text: str, option: str) -> datetime:
    """As `parse_moment`, but a bare date means the end of that day."""
    moment = parse_moment(text, option)
    is_bare_date = re.fullmatch(r"\d{4}-?\d\d-?\d\d", text.strip())
    return moment.replace(hour=23, minute=59, second=59) if is_bare_date else moment


def parse_duration(text: str) -> float:
    """`90`, `90s`, `1.5min`, `2h`, `1:30` or `0:01:30`, in seconds. A bare number may be cycles."""
    text = text.strip().lower()
    if re.fullmatch(r"\d+(:[0-5]\d){1,2}(\.\d+)?", text):
        return float(sum(float(part) * 60**n for n, part in enumerate(text.split(":")[::-1])))
    found = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?([a-z]*)", text)
    if not found or found[2] not in _SECONDS or math.isinf(float(found[1])):
        raise InputError(f"{text!r} is not a time. Write it as 90, 90s, 1.5min, 2h or 0:01:30.")
    return float(found[1]) * _SECONDS[found[2]]
