"""The chart of one run or several, with its controls."""

import asyncio
from collections.abc import Sequence
from typing import Any

from nicegui import ui

from daq.dashboard.layout import QUIET, ErrorLine, line
from daq.dashboard.opened_run import OpenedRun
from daq.dashboard.run_chart import chart_options, height_px, panel_pages
from daq.quantities import Quantity
from daq.store.wording import time_text

_LEAST_RECORDS_SHOWN = 10
_RECORDS_AROUND_AN_EVENT = 200


class ZoomableChart:
    """Each zoom is thinned afresh, so detail appears down to single records."""

    def __init__(self, runs: Sequence[OpenedRun]) -> None:
        self._runs = runs
        self._first = min(run.first for run in runs)
        self._last = max(*(run.last for run in runs), self._first + 1)
        self._period = (self._last - self._first) / max(run.listed.run.records for run in runs)
        self._window = self._drawn = self._first, self._last
        self._pages = panel_pages(runs)
        self._panels = self._pages[0]
        self._charted: list[Quantity] = []
        self._reading = asyncio.Lock()

    async def build(self) -> None:
        with ui.element().classes("stack"):
            with ui.element().classes("card zoom"):
                self._build_zoom()
            if len(self._pages) > 1:
                pager = ui.pagination(1, len(self._pages)).props("max-pages=7")
                pager.on_value_change(lambda event: self._turn_to(event.value or 1))
            self._box = ui.element().classes("card")
        await self._draw()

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
        self._window = begin, begin + span
        await self._draw()

    async def _turn_to(self, page: int) -> None:
        self._panels = self._pages[page - 1]
        await self._draw()

    async def _draw(self) -> None:
        panels, window = wanted = self._panels, self._window
        async with self._reading:
            if wanted != (self._panels, self._window):  # a later request waits behind this one
                return
            with self._error.attempt():
                options = await asyncio.to_thread(chart_options, self._runs, panels, *window)
                if panels == self._charted:
                    self._chart.options.update(options)
                else:
                    self._replace_chart(options, panels)
                self._drawn = window
            # After a failed reading, what is drawn is not what was asked for.
            run, (begin, end) = self._runs[0].listed.run, self._drawn
            self._range.value = {"min": begin, "max": end}
            self._stretch.text = f"{time_text(run, begin)} to {time_text(run, end)}"

    def _replace_chart(self, options: dict[str, Any], panels: list[Quantity]) -> None:
        """ECharts would merge these panels with the ones before."""
        with self._box.clear():
            self._chart = ui.echart(options).classes("run-chart")
        self._chart.style(f"height: {height_px(panels)}px")
        self._chart.on("chart:brushEnd", lambda event: self._brushed(event.args), ["areas"])
        self._chart.on("mouseenter", self._take_drags, [])
        self._charted = panels
