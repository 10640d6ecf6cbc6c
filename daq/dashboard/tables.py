"""Tables and facts. Every cell is shown as text."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from nicegui import ui

_PAGE_ROWS = 25


def paged_table(
    columns: Sequence[str],
    count: int,
    cells: Callable[[int], Sequence[str]],
    on_click: Callable[[int], object] | None = None,
    *,
    numbers: Sequence[str] = (),
    prose: Sequence[str] = (),
    selectable: bool = False,
) -> ui.table:
    """`count` rows, of which the browser gets one page at a time. A row's `id` is its index."""
    table = ui.table(
        rows=[],
        columns=[
            {
                "name": f"c{index}",
                "field": f"c{index}",
                "label": label,
                "align": "right" if label in numbers else "left",
                "classes": "prose" if label in prose else "",
            }
            for index, label in enumerate(columns)
        ],
        selection="multiple" if selectable else None,
    )
    table.props["rows-per-page-options"] = [_PAGE_ROWS]
    table.props["hide-bottom"] = count <= _PAGE_ROWS

    def show_page(page: int) -> None:
        first = (page - 1) * _PAGE_ROWS
        rows: list[dict[str, Any]] = [
            {"id": row, **{f"c{index}": text for index, text in enumerate(cells(row))}}
            for row in range(first, min(first + _PAGE_ROWS, count))
        ]
        table.rows = rows
        table.pagination = {"page": page, "rowsPerPage": _PAGE_ROWS, "rowsNumber": count}

    show_page(1)
    table.on("request", lambda event: show_page(event.args["pagination"]["page"]), ["pagination"])
    if on_click:
        table.on("row-click", lambda event: on_click(event.args[1]["id"]), [[], ["id"]])
    return table


def facts(values: Mapping[str, str]) -> None:
    with ui.element().classes("facts"):
        for name, value in values.items():
            with ui.element():
                ui.label(name).classes("hint")
                ui.label(value).classes("fact")


def date_text(iso: str | None) -> str:
    """In the time zone of the machine that serves the page."""
    return f"{datetime.fromisoformat(iso).astimezone():%Y-%m-%d %H:%M}" if iso else "undated"
