"""Putting a log's rows in time order, without losing their own times."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daq.channels import MAX_RATE_HZ
from daq.errors import InputError
from daq.exchange.dates import DAY_S
from daq.exchange.log import Remarks
from daq.exchange.table import Column, Numbers
from daq.store.header import Event, TimeUnits

_JITTER_S = 0.5
_JITTER_STEPS = 2.5
_MOST_STRAYS = 3
_MOST_BEFORE_CLOCK_SET = 120
# With more steps back than this, the rows were sorted by something else.
_SHUFFLED_SHARE = 0.1


@dataclass
class RowTimes:
    """`times` is NaN for a row without one. `unix_s` is each row's date, where rows state it."""

    times: Numbers
    used: list[Column] = field(default_factory=list)
    units: TimeUnits = "s"
    unix_s: Numbers | None = None


class Timeline(NamedTuple):
    """The `rows` to keep, in order, or None for all as they are; and their rising `times`."""

    rows: NDArray[np.intp] | None
    times: Numbers
    events: list[Event]


def straighten(times: Numbers, remarks: Remarks) -> Timeline:
    """Jitter is sorted out, a stray row is dropped, and a clock that is set back is bridged."""
    count = len(times)
    rows = np.flatnonzero(~np.isnan(times))
    remarks.drop("no readable time", count - len(rows))
    if 2 * len(rows) < count or not len(rows):
        raise InputError(
            f"Only {len(rows)} of its {count} rows have a readable time. "
            "Name the time column with --time, or give --rate."
        )
    times = times[rows] if len(rows) < count else times
    step = usual_step(np.abs(np.diff(times)))
    jump = max(_JITTER_S, _JITTER_STEPS * step)
    events = []
    if not _is_shuffled(times, jump):
        strays = _strays(times, jump, step)
        remarks.drop("a time from outside the run", strays.sum())
        if strays.any():
            rows, times = rows[~strays], times[~strays]
        events = _bridge(times, jump, step, remarks)
    if late := np.count_nonzero(times < np.maximum.accumulate(times)):
        remarks.repair("put in time order", late)
        order = np.argsort(times, kind="stable")
        rows, times = rows[order], times[order]
    return Timeline(rows if late or len(rows) < count else None, times, events)


def with_seconds(times: Numbers, remarks: Remarks) -> Numbers:
    """Rising times from which a spreadsheet cut the seconds, with each minute's rows spread out."""
    steps = np.diff(times)
    if 2 * np.count_nonzero(steps) > len(steps) or (steps % 60).any() or 60 not in steps:
        return times
    minutes, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    follows = np.diff(minutes, prepend=-np.inf) == 60
    leads = np.append(follows[1:], False)
    is_whole = follows & leads
    usual = np.median(counts[is_whole]) if is_whole.any() else counts.max()
    step = 60 / np.where(is_whole, counts, np.maximum(counts, usual))
    begin = minutes + np.where(leads & ~follows, 60 - step * counts, 0)
    remarks.repair("spread over the minute that they share", len(times))
    place = np.arange(len(times)) - firsts.repeat(counts)
    return np.asarray(begin.repeat(counts) + place * step.repeat(counts))


def since_first(seconds: Numbers) -> Numbers:
    """To the microsecond, so that the same times agree however their dates were spelled."""
    return np.asarray(np.round(seconds - seconds[np.argmax(~np.isnan(seconds))], 6))


def usual_step(steps: Numbers) -> float:
    """The median step, or the mean where a coarse clock gives most rows their neighbour's time."""
    sample = steps[:: len(steps) // 50_000 + 1]
    if not steps.any():
        return 0.0
    if median := float(np.quantile(sample, 0.5, method="lower")):
        return median
    return float(steps[steps <= 10 * np.median(steps[steps > 0])].mean())


def nominal_rate_hz(times: Numbers) -> float:
    step = usual_step(np.diff(times))
    if len(times) == 1:
        return 1.0
    if not step:
        raise InputError("All its rows have the same time. Give --rate, or another --time.")
    mean_rate_hz = (len(times) - 1) / (times[-1] - times[0])
    if min(1 / step, mean_rate_hz) > 1.05 * MAX_RATE_HZ:
        raise InputError(
            f"It has {1 / step:.0f} rows a second, and a run has up to {MAX_RATE_HZ:.0f}. "
            "Resample it, or give the time's units with --time COLUMN:UNITS."
        )
    return min(MAX_RATE_HZ, float(f"{1 / step:.4g}"))


def _is_shuffled(times: Numbers, jump: float) -> bool:
    return bool(np.count_nonzero(np.diff(times) < -jump) > max(2, _SHUFFLED_SHARE * len(times)))


def _strays(times: Numbers, jump: float, step: float) -> NDArray[np.bool_]:
    """A few rows between two jumps, where the run goes on as if they were not there."""
    strays, steps = np.zeros(len(times), bool), np.diff(times)
    cuts = np.flatnonzero(np.abs(steps) > jump) + 1
    begins, ends = np.append(0, cuts), np.append(cuts, len(times))
    set_back = np.concatenate([[False], steps[cuts - 1] < 0, [False]])
    suspect = (ends - begins <= _MOST_STRAYS) & (set_back[:-1] | set_back[1:])
    for begin, end in zip(begins[suspect], ends[suspect], strict=True):
        before = times[begin - 1] if begin and not strays[begin - 1] else None
        after = times[end] if end < len(times) else None
        if before is not None and after is not None:
            strays[begin:end] = before <= after + jump and not before <= times[begin] <= after
        elif begin == 0 or before is not None:
            # At either end of the log, it takes a much longer rest to prove the few rows wrong.
            gap = times[end - 1] - times[end] if before is None else before - times[begin]
            strays[begin:end] = gap > 10 * jump and len(times) > 3 * (end - begin)
    # A logger may write some rows before its clock has been set, days or years away.
    far = np.flatnonzero(np.abs(steps) > max(DAY_S, 1000 * step)) + 1
    if len(far) and far[0] <= min(_MOST_BEFORE_CLOCK_SET, len(times) / 10) and not strays[far[0]]:
        strays[: far[0]] = True
    return strays


def _bridge(times: Numbers, jump: float, step: float, remarks: Remarks) -> list[Event]:
    """Carry `times` on, in place, from where the clock was set back."""
    steps = np.diff(times)
    set_back = np.flatnonzero(steps < -jump)
    if not len(set_back):
        return []
    shifts = np.zeros(len(times))
    shifts[set_back + 1] = step - steps[set_back]
    times += np.cumsum(shifts)
    remarks.repair("timed on from where the clock was set back", len(times) - set_back[0] - 1)
    return [
        Event(float(times[row + 1]), "clock step", f"The log's time went back {-steps[row]:g} s")
        for row in set_back
    ]
