"""How a run is named: in a heading, in a list and in an address."""

from urllib.parse import urlencode

from daq.dashboard.layout import date_text
from daq.store.history import ListedRun
from daq.store.lookup import listed_run
from daq.store.store import Store
from daq.store.wording import time_text

MAX_OVERLAID = 6


def run_title(listed: ListedRun) -> str:
    if listed.start is None:
        return f"{listed.unit} {listed.standing} run {listed.run.header.run_id[:6]}"
    return f"{listed.unit} start {listed.start}"


def run_facts(listed: ListedRun) -> dict[str, str]:
    header = listed.run.header
    return {
        "Date": date_text(header.started_at),
        "Length": time_text(listed.run, listed.run.last_time),
        "Records": f"{listed.run.records:,}",
        "Origin": header.origin,
        "Ended": header.end_reason,
    }


def address(page: str, *runs: ListedRun) -> str:
    names = ",".join(f"{listed.unit}/{listed.run.header.run_id}" for listed in runs)
    return f"{page}?{urlencode({'runs': names}, safe='/,')}"


def named_run(store: Store, name: str) -> ListedRun:
    """The run that an address names as `UNIT/RUNID`."""
    unit, _, run_id = name.partition("/")
    return listed_run(store, store.known_unit(unit), run_id)
