"""The dashboard's addresses. They share one document, so Cut stays in place between them."""

from nicegui import ui

from daq.dashboard.frame import Frame
from daq.dashboard.live_page import show_live
from daq.dashboard.means_page import show_means
from daq.dashboard.replay_page import show_replay
from daq.dashboard.run_list import show_all_runs
from daq.dashboard.run_page import show_runs
from daq.dashboard.site import Site
from daq.dashboard.unit_pages import show_one_unit, show_units


def build_page(site: Site) -> None:
    frame = Frame(site.feed)

    def live() -> None:
        with frame.content("Live"):
            show_live(site, frame)

    async def means() -> None:
        with frame.content("Live"), ui.element().classes("sheet"):
            await show_means(site.feed)

    async def units() -> None:
        with frame.content("Units"):
            await show_units(site.store)

    async def one_unit(unit: str) -> None:
        with frame.content("Units"):
            await show_one_unit(site.store, unit)

    async def all_runs() -> None:
        with frame.content("Runs") as waiting:
            await show_all_runs(site.store, waiting)

    async def view(runs: str = "") -> None:
        with frame.content("Runs"):
            await show_runs(site.store, runs)

    async def replay(runs: str = "") -> None:
        with frame.content("Runs"):
            await show_replay(site.store, frame, runs)

    with frame.body:
        # It makes the browser load the chart library now, and not when a run is opened.
        ui.echart({}).set_visibility(False)
        ui.sub_pages(
            {
                "/": live,
                "/means": means,
                "/units": units,
                "/units/{unit}": one_unit,
                "/runs": all_runs,
                "/view": view,
                "/replay": replay,
            }
        )
