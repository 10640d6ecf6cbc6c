"""The ECharts options for one run or several: stacked panels on one time axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daq.dashboard.opened_run import OpenedRun
from daq.dashboard.run_names import run_title
from daq.quantities import Quantity, colour, quantities
from daq.store.header import Event
from daq.store.records import Floats, Records
from daq.store.thinning import lone_readings

_BINS = 600
_PANEL_PX = 150
# A taller canvas is more than a phone can draw, and would freeze the page with its Cut button.
_MOST_PANELS = 20
_MOST_MARKS = 40
_MARK_COLOURS = {"cut": "#d01f2e", "alarm": "#c98a00", "note": "#6b3fa0"}
_GREY = "#667085"


def panel_pages(runs: Sequence[OpenedRun]) -> list[list[Quantity]]:
    """One run has a panel for each quantity. Several have one for each channel."""
    panels = quantities({name: units for run in runs for name, units in run.units.items()})
    if len(runs) > 1:
        panels = [Quantity(name, each.units, [name]) for each in panels for name in each.channels]
    return [panels[first : first + _MOST_PANELS] for first in range(0, len(panels), _MOST_PANELS)]


def height_px(shown: Sequence[Quantity]) -> int:
    return len(shown) * _PANEL_PX + 10


def chart_options(
    runs: Sequence[OpenedRun], shown: Sequence[Quantity], begin: float, end: float
) -> dict[str, Any]:
    names = {name for panel in shown for name in panel.channels}
    tables = [run.thinned(begin, end, _BINS, names) for run in runs]
    series = [
        line for index, panel in enumerate(shown) for line in _lines(runs, tables, panel, index)
    ]
    tops = [index * _PANEL_PX for index in range(len(shown))]
    labels = {"color": _GREY, "fontSize": 11}
    grid_lines = {"lineStyle": {"color": "#edf0f4"}}
    return {
        "animation": False,
        "textStyle": {"fontFamily": "Roboto, sans-serif"},
        "dataset": [
            {
                "sourceHeader": False,
                "source": [np.round(table.time, 4), *map(_rounded, table.values.values())],
            }
            for table in tables
        ],
        "series": series + _marks(runs, begin, end, len(shown)),
        "grid": [
            {"left": 58, "right": 34, "top": top + 30, "height": _PANEL_PX - 54} for top in tops
        ],
        "title": [
            {
                "text": panel.title + (f" ({panel.units})" if panel.units else ""),
                "left": 0,
                "top": top + 2,
                "textStyle": {"fontSize": 13, "fontWeight": 500, "color": "#1a2233"},
            }
            for panel, top in zip(shown, tops, strict=True)
        ],
        "legend": [
            {
                "data": [line["name"] for line in series if line["xAxisIndex"] == index],
                "type": "scroll",
                "width": "70%",
                "right": 30,
                "top": top + 2,
                "icon": "roundRect",
                "itemWidth": 16,
                "itemHeight": 3,
                "textStyle": labels,
            }
            for index, top in enumerate(tops)
        ],
        "xAxis": [
            {
                "gridIndex": index,
                "min": begin,
                "max": end,
                "name": runs[0].listed.run.header.time_units,
                "nameGap": 6,
                "axisLine": {"onZero": False, "lineStyle": {"color": "#aab2c0"}},
                "nameTextStyle": labels,
                "axisLabel": {**labels, "showMinLabel": begin == 0, "showMaxLabel": False},
                "splitLine": grid_lines,
            }
            for index in range(len(shown))
        ],
        "yAxis": [
            {
                "gridIndex": index,
                "scale": True,
                "splitNumber": 3,
                "axisLine": {"show": False},
                "axisTick": {"show": False},
                "axisLabel": labels,
                "splitLine": grid_lines,
            }
            for index in range(len(shown))
        ],
        "tooltip": {"trigger": "axis", "confine": True, "transitionDuration": 0},
        "brush": {"xAxisIndex": "all", "seriesIndex": [], "outOfBrush": {"colorAlpha": 1}},
        "toolbox": {"show": False},
    }


def _lines(
    runs: Sequence[OpenedRun], tables: Sequence[Records], panel: Quantity, index: int
) -> list[dict[str, Any]]:
    overlaid = len(runs) > 1
    return [
        {
            "type": "line",
            "name": run_title(run.listed) if overlaid else name,
            "color": colour(run_index if overlaid else channel_index),
            "datasetIndex": run_index,
            "seriesLayoutBy": "row",
            "encode": {"x": 0, "y": list(tables[run_index].values).index(name) + 1},
            "xAxisIndex": index,
            "yAxisIndex": index,
            "showSymbol": bool(lone_readings(tables[run_index].values[name]).any()),
            "symbol": "circle",
            "symbolSize": 3,
            "lineStyle": {"width": 1},
            "emphasis": {"disabled": True},
        }
        for run_index, run in enumerate(runs)
        for channel_index, name in enumerate(panel.channels)
        if name in run.units
    ]


def _marks(runs: Sequence[OpenedRun], begin: float, end: float, count: int) -> list[dict[str, Any]]:
    """A line through every panel for each event. Routine ones show only where they are few."""
    events = [event for run in runs for event in run.events if begin <= event.time <= end]
    if len(events) > _MOST_MARKS:
        grave = (event for event in events if event.type in _MARK_COLOURS)
        events = sorted(grave, key=lambda event: list(_MARK_COLOURS).index(event.type))
    return [
        {
            "type": "line",
            "data": [],
            "xAxisIndex": index,
            "yAxisIndex": index,
            "markLine": {
                "symbol": "none",
                "silent": True,
                "precision": 4,
                "data": [_mark(event, labelled=index == 0) for event in events[:_MOST_MARKS]],
            },
        }
        for index in range(count)
    ]


def _mark(event: Event, labelled: bool) -> dict[str, Any]:
    shade = _MARK_COLOURS.get(event.type)
    return {
        "xAxis": event.time,
        "lineStyle": {"color": shade or "#c3cad6", "type": "solid" if shade else "dotted"},
        "label": {
            "show": labelled and shade is not None,
            "formatter": event.type if shade else "",
            "color": shade,
            "position": "insideEndBottom" if event.type == "cut" else "insideEndTop",
        },
    }


def _rounded(values: Floats) -> Floats:
    """To a ten-thousandth of their spread or finer, which keeps the tooltips readable."""
    finite = values[np.isfinite(values)].astype(float)
    spread = (np.ptp(finite) or abs(finite[0])) if len(finite) else 0
    return np.round(values.astype(float), 4 - int(np.log10(spread) // 1)) if spread else values
