"""A profile's table of settled means."""

from nicegui import ui

from daq.dashboard.feed import Feed
from daq.dashboard.layout import heading
from daq.dashboard.tables import paged_table
from daq.errors import InputError
from daq.service import wording
from daq.text import number_text, units_text


async def show_means(feed: Feed) -> None:
    rows, status = (await feed.request("table"))["rows"], feed.status
    if not rows or status is None:
        raise InputError("No step of a profile has settled yet.")
    units = {name: channel["units"] for name, channel in status["channels"].items()}
    heading("Settled means")
    ui.label(wording.progress_text(status["safety"]["profile"])).classes("hint")
    labels = (f"{name} ({units_text(each)})" if each else name for name, each in units.items())
    numbers = ["Set throttle (%)", "Passes", *labels]
    await paged_table(
        ["Step", *numbers],
        rows,
        lambda row: [
            f"{row['step']} {row['name']}",
            f"{row['throttle']:g}",
            f"{row['passes']:,}",
            *(number_text(row["means"].get(name), each) for name, each in units.items()),
        ],
        numbers=numbers,
    )
