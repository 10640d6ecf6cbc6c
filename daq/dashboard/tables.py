"""A table of any length. Every cell is shown as text."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from nicegui import ui

from daq.dashboard.layout import ErrorLine

Row = TypeVar("Row")

_PAGE_ROWS = 25


async def paged_table(
    columns: Sequence[str],
    rows: Sequence[Row],
    cells: Callable[[Row], Sequence[str]],
    on_click: Callable[[Row], object] | None = None,
    *,
    numbers: Sequence[str] = (),
    prose: Sequence[str] = (),
    selectable: bool = False,
) -> ui.table:
    """`cells` may read the store: it is called in a thread, and only for the page in view.

    The `id` of a row in the browser is its index in `rows`.
    """
    fields = [f"c{index}" for index in range(len(columns))]
    turning = asyncio.Lock()

    async def read_page(page: int) -> list[dict[str, Any]]:
        # A row at a time, so that leaving the page, or Ctrl-C, ends the reading.
        return [
            {"id": row, **dict(zip(fields, await asyncio.to_thread(cells, rows[row]), strict=True))}
            for row in range(len(rows))[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS]
        ]

    def place(page: int) -> dict[str, int]:
        return {"page": page, "rowsPerPage": _PAGE_ROWS, "rowsNumber": len(rows)}

    async def turn_to(page: int) -> None:
        async with turning:
            with error.attempt():
                table.rows, table.pagination = await read_page(page), place(page)

    table = ui.table(
        rows=await read_page(1),
        columns=[
            {
                "name": field,
                "field": field,
                "label": label,
                "align": "right" if label in numbers else "left",
                "classes": "prose" if label in prose else "",
            }
            for field, label in zip(fields, columns, strict=True)
        ],
        pagination=place(1),
        selection="multiple" if selectable else None,
    )
    error = ErrorLine()
    table.props["rows-per-page-options"] = [_PAGE_ROWS]
    table.props["hide-bottom"] = len(rows) <= _PAGE_ROWS
    table.on("request", lambda event: turn_to(event.args["pagination"]["page"]), ["pagination"])
    if on_click:
        table.on("row-click", lambda event: on_click(rows[event.args[1]["id"]]), [[], ["id"]])
    return table
