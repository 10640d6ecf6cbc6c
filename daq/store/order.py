"""The order of a unit's runs.

A run comes after the one that it names, because clocks jump. Dates then merge the chains.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from daq.store.header import StoredRun

FIRST = "start"
"""In place of a run ID: before every other run."""

# A computer with no clock battery wakes up in 1970, or in the year that it was built.
_CLOCK_UNSET_BEFORE_S = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
_CLOCKS_DIFFER_S = 2.0


class Placement(NamedTuple):
    """Directly after run `after`. Of two runs placed there, the later `placed_at` is nearer."""

    after: str
    placed_at: str


def started_s(run: StoredRun) -> float | None:
    """The run's start as a Unix time, unless it is unknown or plainly wrong."""
    if run.header.started_at is None:
        return None
    seconds = datetime.fromisoformat(run.header.started_at).timestamp()
    is_unset = run.header.origin == "recorded" and seconds < _CLOCK_UNSET_BEFORE_S
    return None if is_unset else seconds


def in_order(runs: Sequence[StoredRun], moves: Mapping[str, Placement]) -> list[StoredRun]:
    """`runs` have distinct IDs. Each of the `moves` takes one run out of its chain."""
    placed = {run.header.run_id: place for run in runs if (place := _placement(run))}
    ordered = _by_headers(runs, placed)
    if not moves:
        return list(ordered.values())
    # An import made after a move was placed in the order as it was by then.
    since = min(place.placed_at for place in moves.values())
    later = [(key, place) for key, place in placed.items() if place.placed_at > since]
    ids = list(ordered)
    for run_id, (after, _) in sorted([*moves.items(), *later], key=lambda each: _when(each[1])):
        if run_id in ordered and after != run_id and (after in ordered or after == FIRST):
            ids.remove(run_id)
            ids.insert(0 if after == FIRST else ids.index(after) + 1, run_id)
    return [ordered[run_id] for run_id in ids]


def _by_headers(runs: Sequence[StoredRun], placed: dict[str, Placement]) -> dict[str, StoredRun]:
    ids = {run.header.run_id for run in runs}
    followers: dict[str, list[StoredRun]] = defaultdict(list)
    for run in runs:
        after = run.header.previous_run_id
        followers[after if after in ids or after == FIRST else ""].append(run)
    dates = _chain_dates(runs, followers)
    recency = {place: rank for rank, place in enumerate(sorted(set(placed.values()), key=_when))}

    ordered: dict[str, StoredRun] = {}
    ready: list[tuple[float, int, int, str, str, StoredRun]] = []

    def release(after: str) -> None:
        for run in followers.pop(after, ()):
            run_id = run.header.run_id
            if after and run_id in placed:
                key = (-math.inf, -len(ordered), -recency[placed[run_id]] - 1)
            else:
                key = (dates[run_id], 0, 0)
            heapq.heappush(ready, (*key, run.header.imported_at or "", run_id, run))

    release(FIRST)
    release("")
    while ready or followers:
        if ready:
            *_, run_id, run = heapq.heappop(ready)
            ordered[run_id] = run
            release(run_id)
        else:  # a ring of runs, each naming another
            release(min(followers))
    return ordered


def _when(place: Placement) -> tuple[str, str]:
    return place.placed_at, place.after


def _placement(run: StoredRun) -> Placement | None:
    header = run.header
    if header.imported_at and header.previous_run_id:
        return Placement(header.previous_run_id, header.imported_at)
    return None


def _chain_dates(
    runs: Sequence[StoredRun], followers: Mapping[str, list[StoredRun]]
) -> dict[str, float]:
    """A date for each run that is no later than that of any recording that follows it."""
    dates = {}
    for run in runs:
        header, seconds = run.header, started_s(run)
        is_first_log = header.started_at is None and not header.previous_run_id
        unknown = -math.inf if is_first_log else math.inf
        dates[header.run_id] = unknown if seconds is None else seconds
    parents_first = [*followers.get("", ()), *followers.get(FIRST, ())]
    for run in parents_first:
        parents_first.extend(followers.get(run.header.run_id, ()))
    for run in reversed(parents_first):
        run_id = run.header.run_id
        if not run.header.clock_synchronized and not run.header.imported_at:
            later = [dates[each.header.run_id] for each in followers.get(run_id, ())]
            dates[run_id] = min([dates[run_id], *later])
    return dates


def overlapping(runs: Sequence[StoredRun]) -> Iterator[tuple[StoredRun, StoredRun]]:
    """Pairs of runs whose dates, where they can be trusted, say that they ran at once."""
    trusted = [
        (began_s, run)
        for run in runs
        if (run.header.clock_synchronized or run.header.imported_at)
        and run.header.time_units == "s"
        and (began_s := started_s(run)) is not None
    ]
    ended_s, longest = -math.inf, None
    for began_s, run in sorted(trusted, key=lambda pair: pair[0]):
        # A recording begins with the seconds before its trigger, and is chained to the one before.
        is_chained = longest and run.header.previous_run_id == longest.header.run_id
        if longest and not is_chained and min(ended_s - began_s, run.last_time) > _CLOCKS_DIFFER_S:
            yield longest, run
        if began_s + run.last_time > ended_s:
            ended_s, longest = began_s + run.last_time, run
