"""One stored run, or several overlaid, with zoom and events."""

import asyncio
from collections.abc import Sequence
from typing import Any

from nicegui import ui

from daq.dashboard import run_chart
from daq.dashboard.layout import QUIET, ErrorLine, facts, heading, line
from daq.dashboard.opened_run import OpenedRun, open_run
from daq.dashboard.run_names import MAX_OVERLAID, address, run_facts, run_title
from daq.dashboard.tables import paged_table
from daq.errors import InputError
from daq.store.header import Event
from daq.store.history import ListedRun
from daq.store.spool_reader import RUNNING
from daq.store.store import Store
from daq.store.wording import time_text

_LEAST_RECORDS_SHOWN = 10
_RECORDS_AROUND_AN_EVENT = 200


async def show_runs(store: Store, runs: str) -> None:
    names = list(dict.fromkeys(runs.split(",")))
    if len(names) > MAX_OVERLAID:
        raise InputError(f"At most {MAX_OVERLAID} runs can be overlaid.")
    opened = [await open_run(store, name) for name in names]
    if len({run.listed.run.header.time_units for run in opened}) > 1:
        raise InputError("Runs counted in cycles cannot be overlaid on runs in seconds.")
    _heading(opened)
    chart = _ZoomableChart(opened)
    await chart.build()
    await _events(opened, chart)


def _heading(runs: Sequence[OpenedRun]) -> None:
    with line():
        heading(" · ".join(run_title(run.listed) for run in runs)).classes("grow")
        if len(runs) == 1:
            replay = address("/replay", runs[0].listed)
            ui.button("Replay", icon="play_arrow").props(QUIET).props["href"] = replay
    if len(runs) == 1:
        with ui.element().classes("card"):
            facts(run_facts(runs[0].listed))
    for run in runs:
        if run.listed.run.header.end_reason == RUNNING:
            ui.label(
                f"{run_title(run.listed)} is still being recorded, and is shown up to "
                f"{time_text(run.listed.run, run.last)}. Reload the page for more."
            ).classes("hint")


async def _events(runs: Sequence[OpenedRun], chart: "_ZoomableChart") -> None:
    def cells(row: tuple[ListedRun, Event]) -> list[str]:
        listed, event = row
        return [run_title(listed), time_text(listed.run, event.time), event.type, event.text]

    if events := [(run.listed, event) for run in runs for event in run.events]:
        heading("Events")
        await paged_table(
            ["Run", "Time", "Type", "Text"],
            events,
            cells,
            lambda row: chart.show_moment(row[1].time),
            prose=["Text"],
        )


class _ZoomableChart:
    """Each zoom is thinned afresh from the store, so detail appears down to single records."""

    def __init__(self, runs: Sequence[OpenedRun]) -> None:
        self._runs = runs
        self._first = min(run.first for run in runs)
        self._last = max(*(run.last for run in runs), self._first + 1)
        self._period = (self._last - self._first) / max(run.listed.run.records for run in runs)
        self._window = self._drawn = self._first, self._last
        self._reading = asyncio.Lock()

    async def build(self) -> None:
        options = await asyncio.to_thread(run_chart.chart_options, self._runs, *self._window)
        with ui.element().classes("stack"):
            with ui.element().classes("card zoom"):
                self._build_zoom()
            with ui.element().classes("card"):
                self._chart = ui.echart(options).classes("run-chart")
        self._chart.style(f"height: {run_chart.height_px(self._runs)}px")
        self._chart.on("chart:brushEnd", lambda event: self._brushed(event.args), ["areas"])
        self._chart.on("mouseenter", self._take_drags, [])
        self._show_window()

    def _build_zoom(self) -> None:
        with line().classes("wrapping"):
            for icon, name, factor in (("zoom_in", "Zoom in", 0.25), ("zoom_out", "Zoom out", 4)):
                button = ui.button(icon=icon, on_click=lambda f=factor: self._scale(f))
                button.props(QUIET).props["aria-label"] = name
            whole = self._window
            ui.button("Whole run", on_click=lambda: self._show(*whole)).props(QUIET)
            self._stretch = ui.label()
            self._range = ui.range(min=self._first, max=self._last, step=0)
            self._range.props("drag-range").classes("track")
            self._range.on("change", lambda e: self._show(e.args["min"], e.args["max"]))
            ui.label("Or drag across a chart.").classes("hint for-mouse")
        self._error = ErrorLine()

    async def show_moment(self, time: float) -> None:
        half = _RECORDS_AROUND_AN_EVENT * self._period / 2
        await self._show(time - half, time + half)

    def _take_drags(self) -> None:
        brush = {"brushType": "lineX", "brushMode": "single"}
        action = {"type": "takeGlobalCursor", "key": "brush", "brushOption": brush}
        self._chart.run_chart_method("dispatchAction", action)

    async def _brushed(self, selection: dict[str, Any]) -> None:
        self._chart.run_chart_method("dispatchAction", {"type": "brush", "areas": []})
        if selection["areas"]:
            await self._show(*selection["areas"][0]["coordRange"])

    async def _scale(self, factor: float) -> None:
        begin, end = self._window
        middle, half = (begin + end) / 2, (end - begin) * factor / 2
        await self._show(middle - half, middle + half)

    async def _show(self, begin: float, end: float) -> None:
        span = min(max(end - begin, _LEAST_RECORDS_SHOWN * self._period), self._last - self._first)
        begin = max(min(begin, self._last - span), self._first)
        self._window = window = begin, begin + span
        async with self._reading:
            if window != self._window:
                return
            with self._error.attempt():
                options = await asyncio.to_thread(run_chart.chart_options, self._runs, *window)
                self._chart.options.update(options)
                self._drawn = window
            self._show_window()

    def _show_window(self) -> None:
        """What is drawn, which after a failed reading is not what was asked for."""
        run, (begin, end) = self._runs[0].listed.run, self._drawn
        self._range.value = {"min": begin, "max": end}
        self._stretch.text = f"{time_text(run, begin)} to {time_text(run, end)}"
