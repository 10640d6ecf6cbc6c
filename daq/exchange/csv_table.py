"""A text file as a table, read a block at a time."""

import itertools
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from daq.errors import InputError
from daq.exchange.block_parser import parse_columns
from daq.exchange.column_parts import Part, join_parts, part_of
from daq.exchange.layout import Layout, find_layout
from daq.exchange.log import Remarks
from daq.exchange.rows import TOO_LONG, UNNAMED, fit_rows
from daq.exchange.table import Table
from daq.exchange.text import text_blocks

_THREADS = min(4, os.cpu_count() or 1)
_MOST_MISFITS = 0.2


def csv_table(path: Path, decimal: str | None = None) -> Table:
    blocks = text_blocks(path)
    first = next(blocks, b"")
    layout = find_layout(first, decimal)
    first = first[layout.first_byte :]
    table, parts = Table([], layout.title), [deque[Part]() for _ in layout.headings]
    for block_parts, remarks in _parse_all(itertools.chain([first], blocks), layout):
        table.remarks.add(remarks)
        for column_parts, part in zip(parts, block_parts, strict=True):
            column_parts.append(part)
    for index, heading in enumerate(layout.headings):
        table.columns.append(join_parts(heading, parts[index], index in layout.stamps))
    if table.remarks.dropped[TOO_LONG] > max(1, _MOST_MISFITS * len(table)):
        raise InputError(
            f"{table.remarks.dropped[TOO_LONG]} rows have more cells than the "
            f"{len(layout.headings)} names of its header. Name every column, and save decimal "
            "commas with ; between the cells."
        )
    return table


def _parse_all(blocks: Iterator[bytes], layout: Layout) -> Iterator[tuple[list[Part], Remarks]]:
    """pandas and numpy let other threads run, so blocks are parsed side by side."""
    with ThreadPoolExecutor(_THREADS) as pool:
        parsing: deque[Future[tuple[list[Part], Remarks]]] = deque()
        block = next(blocks)
        for following in blocks:
            parsing.append(pool.submit(_parse, block, layout, False))
            block = following
            if len(parsing) > _THREADS:
                yield parsing.popleft().result()
        last = _parse(block, layout, True)  # so that a small file starts no thread
        yield from (future.result() for future in parsing)
        yield last


def _parse(block: bytes, layout: Layout, is_last: bool) -> tuple[list[Part], Remarks]:
    remarks, named = Remarks(), range(len(layout.headings))
    rows = fit_rows(block, layout, is_last, remarks)
    if not rows.text:
        return [Part(np.empty(0)) for _ in named], remarks
    series = parse_columns(rows, layout)
    parts = [
        part_of(
            series[index],
            heading.units,
            layout.decimal,
            index in layout.stamps,
            index in layout.notes,
        )
        if index in series
        else Part(np.full(len(rows.lengths), np.nan))
        for index, heading in enumerate(layout.headings)
    ]
    unnamed = [each.notna().to_numpy() for index, each in series.items() if index not in named]
    if unnamed and (misfits := np.logical_or.reduce(unnamed)).any():
        if len(named) - 1 in layout.notes and not np.isfinite(parts[-1].numbers[misfits]).any():
            remarks.repair(UNNAMED, misfits.sum())
        else:
            remarks.drop(TOO_LONG, misfits.sum())
            kept = ~misfits
            parts = [Part(n[kept], t if t is None else t[kept], u) for n, t, u in parts]
    return parts, remarks
