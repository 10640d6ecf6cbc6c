"""Finding the run that an address names, and reading any stretch of it in bounded memory."""

from urllib.parse import urlencode

import numpy as np

from daq.dashboard.tables import date_text
from daq.errors import InputError
from daq.store.history import ListedRun
from daq.store.records import Records
from daq.store.store import Store
from daq.store.thinning import envelope
from daq.text import duration_text

MAX_OVERLAID = 6
_BLOCK_VALUES = 1 << 22


def run_title(listed: ListedRun) -> str:
    if listed.start is None:
        return f"{listed.unit} {listed.standing} run {listed.run.header.run_id[:6]}"
    return f"{listed.unit} start {listed.start}"


def time_text(listed: ListedRun, time: float) -> str:
    return duration_text(time) if listed.run.header.time_units == "s" else f"cycle {time:,.0f}"


def run_facts(listed: ListedRun) -> dict[str, str]:
    header = listed.run.header
    return {
        "Date": date_text(header.started_at),
        "Length": time_text(listed, listed.run.last_time),
        "Records": f"{listed.run.records:,}",
        "Origin": header.origin,
        "Ended": header.end_reason,
    }


def address(page: str, *runs: ListedRun) -> str:
    names = ",".join(f"{listed.unit}/{listed.run.header.run_id}" for listed in runs)
    return f"{page}?{urlencode({'runs': names}, safe='/,')}"


class OpenedRun:
    """The run named `UNIT/RUNID`, with its times and events in memory."""

    def __init__(self, store: Store, name: str) -> None:
        unit, _, run_id = name.partition("/")
        listing = store.history(store.known_unit(unit), partial=True).listing
        listed = next((each for each in listing if each.run.header.run_id == run_id), None)
        if listed is None or not listed.run.records:
            raise InputError(f"{unit} has no records under the run ID {run_id!r}.")
        self._store = store
        self.listed = listed
        self.units = {channel.name: channel.units for channel in listed.run.header.channels}
        self.time = store.records(listed.run, channels=()).time
        self.events = sorted(store.events(listed.run), key=lambda event: event.time)

    def record_at(self, time: float) -> Records:
        """The latest record at or before `time`."""
        row = max(int(np.searchsorted(self.time, time, side="right")) - 1, 0)
        return self._store.records(self.listed.run, rows=slice(row, row + 1))

    def thinned(self, begin: float, end: float, bins: int) -> Records:
        """That stretch, with one more record on each side so that its lines reach the edges."""
        first, last = np.searchsorted(self.time, [begin, end]).tolist()
        first, last = max(first - 1, 0), min(last + 1, len(self.time))
        step = _BLOCK_VALUES // max(len(self.units), 1)
        blocks = [
            envelope(
                self._store.records(self.listed.run, rows=slice(row, min(row + step, last))),
                (end - begin) / bins,
            )
            for row in range(first, last, step)
        ]
        values = {name: np.concatenate([b.values[name] for b in blocks]) for name in self.units}
        return Records(np.concatenate([block.time for block in blocks]), values)
