"""Large values over rolling charts, one card for each quantity. Live and replay both use them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from nicegui import ui

from daq.dashboard.layout import show_level
from daq.quantities import Quantity, colour, quantities
from daq.store.records import Records
from daq.text import number_text

CHART_BINS = 120
CHART_PERIOD_S = 0.5
_AXIS = {
    "font": "11px Roboto, sans-serif",
    "stroke": "#667085",
    "ticks": {"show": False},
    "grid": {"stroke": "#edf0f4", "width": 1},
}


class Readouts:
    def __init__(self, units: Mapping[str, str]) -> None:
        self._units = units
        self._values: dict[str, tuple[ui.element, ui.label, ui.label]] = {}
        self._charts: list[tuple[Quantity, ui.uplot]] = []
        with ui.element().classes("readouts"):
            for quantity in quantities(units):
                self._build_card(quantity)

    def show_value(self, name: str, value: float | None, level: str, fault: str = "") -> None:
        box, caption, number = self._values[name]
        number.text = number_text(value, self._units[name])
        caption.text = name.replace("_", " ") + (f": {fault}" if fault else "")
        show_level(box, "old" if fault else level)

    def show_history(self, thinned: Records, end: float, span: float) -> None:
        """Draw the `span` of time before `end`. Blank points at both edges hold the axis still."""
        past = thinned.time <= end
        time = np.r_[-span, np.maximum(thinned.time[past] - end, -span), 0]
        for quantity, chart in self._charts:
            lines = (
                np.r_[np.nan, thinned.values[name][past], np.nan] for name in quantity.channels
            )
            chart.data = np.array([time, *lines], dtype=np.float32)

    def blank(self) -> None:
        for name in self._values:
            self.show_value(name, None, "old")
        nothing = np.empty(0)
        self.show_history(Records(nothing, dict.fromkeys(self._units, nothing)), 0, 1)

    def _build_card(self, quantity: Quantity) -> None:
        count = len(quantity.channels)
        with ui.element("section").classes("card quantity").style(f"--count: {count}") as card:
            card.classes("several" if count > 1 else "")
            with ui.element().classes("card-title"):
                ui.label(quantity.title)
                ui.label(quantity.units).classes("units")
            with ui.element().classes("values"):
                for index, name in enumerate(quantity.channels):
                    with ui.element().classes("value") as box:
                        box.props["data-channel"] = name
                        number = ui.label().classes("number")
                        caption = ui.label().classes("caption").style(f"--line: {colour(index)}")
                    self._values[name] = box, caption, number
            chart = ui.uplot(_chart_options(count), [[] for _ in range(count + 1)], keep_zoom=False)
            self._charts.append((quantity, chart))


def _chart_options(lines: int) -> dict[str, Any]:
    line = {"width": 1.5, "points": {"show": False}}
    return {
        "legend": {"show": False},
        "cursor": {"show": False},
        "padding": [6, 6, 0, 0],
        "scales": {"x": {"time": False}},
        "axes": [
            {**_AXIS, "size": 22, "gap": 7, "space": 40},
            {**_AXIS, "size": 42, "gap": 3, "space": 22},
        ],
        "series": [{}, *({**line, "stroke": colour(index)} for index in range(lines))],
    }
