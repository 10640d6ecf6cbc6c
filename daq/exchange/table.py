"""A log's columns as numbers and text, each number exactly as it was written."""

import importlib.util
import io
import itertools
import os
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daq.errors import InputError
from daq.exchange import cells
from daq.exchange.layout import Heading, Layout, find_layout, heading_of
from daq.exchange.log import Remarks
from daq.exchange.rows import LINE_BREAK, QUOTE, TOO_LONG, UNNAMED, Rows, fit_rows
from daq.exchange.text import text_blocks

Texts = NDArray[np.object_]
Numbers = NDArray[np.float64]

# pandas' quick parser rounds once, and so rightly, only for up to 15 digits and powers of ten
# up to 22. Past that, it changes the last place of about one number in nine.
_QUICK_CHARS = 15
_QUICK_RANGE = (1e-11, 1e22)
_HAS_ARROW = importlib.util.find_spec("pyarrow") is not None
_ARROW_WORTH_BYTES = 1 << 20
_THREADS = min(4, os.cpu_count() or 1)
_MOST_MISFITS = 0.2


@dataclass(eq=False)
class Column:
    """`numbers` is NaN where a cell has none. `texts` has the other cells, or "" for a blank."""

    label: str
    key: str
    units: str
    numbers: Numbers
    texts: Texts | None = None
    is_stamps: bool = False

    def is_numeric(self) -> bool:
        numbers = len(self.numbers) - np.count_nonzero(np.isnan(self.numbers))
        return bool(numbers >= max(1, self.words()))

    def words(self) -> int:
        if self.texts is None:
            return 0
        return int(np.count_nonzero(self.texts[np.isnan(self.numbers)]))


@dataclass
class Table:
    columns: list[Column]
    title: str = ""
    remarks: Remarks = field(default_factory=Remarks)

    def __len__(self) -> int:
        return len(self.columns[0].numbers) if self.columns else 0

    def keep(self, rows: NDArray[Any]) -> None:
        """Keep the rows of a mask, or of a list of positions."""
        for column in self.columns:
            column.numbers = column.numbers[rows]
            column.texts = None if column.texts is None else column.texts[rows]

    def find(self, name: str) -> Column | None:
        """The column with this header, spelled loosely and with or without its units."""
        key = cells.key_of(name)
        tests = (
            lambda column: column.label == name,
            lambda column: cells.key_of(column.label) == key,
            lambda column: column.key == key,
        )
        for test in tests:
            found = list(filter(test, self.columns))
            if len(found) > 1:
                labels = ", ".join(repr(column.label) for column in found)
                raise InputError(f"{name!r} fits several columns: {labels}. Rename one of them.")
            if found:
                return found[0]
        return None

    def choose(self, choice: str, option: str) -> tuple[Column, str]:
        """The column and units of an option's `COLUMN[:UNITS]`."""
        name, _, stated = choice.rpartition(":")
        exact = next((column for column in self.columns if column.label == choice), None)
        if exact is None and name and (column := self.find(name)):
            return column, stated.strip()
        if column := self.find(choice):
            return column, ""
        labels = ", ".join(repr(column.label) for column in self.columns[:40])
        raise InputError(f"It has no column {choice!r} for {option}.\nIts columns are {labels}.")


class _Part(NamedTuple):
    numbers: Numbers
    texts: Texts | None = None
    units: str = ""


def read_table(path: Path, decimal: str | None = None) -> Table:
    blocks = text_blocks(path)
    first = next(blocks, b"")
    layout = find_layout(first, decimal)
    first = first[layout.first_byte :]
    table, parts = Table([], layout.title), [deque[_Part]() for _ in layout.headings]
    for block_parts, remarks in _parse_all(itertools.chain([first], blocks), layout):
        table.remarks.add(remarks)
        for column_parts, part in zip(parts, block_parts, strict=True):
            column_parts.append(part)
    for index, heading in enumerate(layout.headings):
        table.columns.append(_join(heading, parts[index], index in layout.stamps))
    if table.remarks.dropped[TOO_LONG] > max(1, _MOST_MISFITS * len(table)):
        raise InputError(
            f"{table.remarks.dropped[TOO_LONG]} rows have more cells than the "
            f"{len(layout.headings)} names of its header. Name every column, and save decimal "
            "commas with ; between the cells."
        )
    return table


def frame_table(frame: pd.DataFrame, decimal: str | None = None) -> Table:
    """Units come from the names, or from `frame.attrs["units"]`. A named index is a column."""
    if frame.index.name is not None or isinstance(frame.index, pd.DatetimeIndex):
        index = frame.index.rename(frame.index.name or "time")
        frame = frame.set_axis(index).reset_index(allow_duplicates=True)
    stated, columns = frame.attrs.get("units", {}), []
    for label, series in frame.items():
        heading = heading_of(str(label), stated.get(label, ""))
        if series.dtype.kind == "m":
            series, heading = series.dt.total_seconds(), heading._replace(units="s")
        is_stamps = series.dtype.kind not in "biuf" and cells.are_stamps(series.dropna()[:20])
        part = _part(series, decimal, as_text=is_stamps)
        columns.append(_join(heading, deque([part._replace(numbers=part.numbers + 0)]), is_stamps))
    return Table(columns)


def _parse_all(blocks: Iterator[bytes], layout: Layout) -> Iterator[tuple[list[_Part], Remarks]]:
    """pandas and numpy let other threads run, so blocks are parsed side by side."""
    with ThreadPoolExecutor(_THREADS) as pool:
        parsing: deque[Future[tuple[list[_Part], Remarks]]] = deque()
        for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
            parsing.append(pool.submit(_parse, block or b"", layout, following is None))
            if len(parsing) > _THREADS:
                yield parsing.popleft().result()
        yield from (future.result() for future in parsing)


def _parse(block: bytes, layout: Layout, is_last: bool) -> tuple[list[_Part], Remarks]:
    remarks, named = Remarks(), range(len(layout.headings))
    rows = fit_rows(block, layout, is_last, remarks)
    if not rows.text:
        return [_Part(np.empty(0)) for _ in named], remarks
    series = _read(rows, layout)
    count = len(next(iter(series.values())))
    parts = [
        _part(series[index], layout.decimal, index in layout.stamps, index in layout.notes)
        if index in series
        else _Part(np.full(count, np.nan))
        for index in named
    ]
    unnamed = [each.notna().to_numpy() for index, each in series.items() if index not in named]
    if unnamed and (misfits := np.logical_or.reduce(unnamed)).any():
        if len(named) - 1 in layout.notes and not np.isfinite(parts[-1].numbers[misfits]).any():
            remarks.repair(UNNAMED, misfits.sum())
        else:
            remarks.drop(TOO_LONG, misfits.sum())
            kept = ~misfits
            parts = [_Part(n[kept], t if t is None else t[kept], u) for n, t, u in parts]
    return parts, remarks


def _read(rows: Rows, layout: Layout) -> dict[int, pd.Series]:
    """Each column that has any cell, by the quickest of pandas' parsers that is exact for it."""
    filled = [index for index in range(rows.width) if rows.longest[index]] or [0]
    text = [index for index in filled if index in layout.stamps | layout.notes]
    numeric = [index for index in filled if index not in text]

    def read(columns: list[int], as_text: list[int], **parser: str) -> dict[int, pd.Series]:
        frame = pd.read_csv(
            io.BytesIO(rows.text),
            names=range(rows.width),
            usecols=columns,
            dtype=dict.fromkeys(as_text, object),
            skipinitialspace=layout.separator != " ",
            skip_blank_lines=False,
            low_memory=False,
            **common,
            **parser,
        )
        return dict(frame.items())

    common = {"sep": layout.separator, "decimal": layout.decimal or ".", "header": None}
    if rows.longest[numeric].max(initial=0) <= _QUICK_CHARS:
        series = read(filled, text)
        has_exponents = b"e" in rows.text or b"E" in rows.text
        if not has_exponents or all(_is_in_quick_range(series[index]) for index in numeric):
            return series
    elif _HAS_ARROW and rows.is_even and len(rows.text) > _ARROW_WORTH_BYTES:
        frame = pd.read_csv(io.BytesIO(rows.text), engine="pyarrow", **common)
        series = {i: frame.iloc[:, i] for i in numeric if frame.dtypes.iloc[i].kind in "if"}
        rest = [index for index in filled if index not in series]
        return series | (read(rest, text, float_precision="round_trip") if rest else {})
    return read(filled, text, float_precision="round_trip")


def _is_in_quick_range(series: pd.Series) -> bool:
    if series.dtype.kind != "f":
        return True
    size = np.abs(series.to_numpy())
    return not (((size > 0) & (size < _QUICK_RANGE[0])) | (size > _QUICK_RANGE[1])).any()


def _part(series: pd.Series, decimal: str | None, as_text: bool, is_notes: bool = False) -> _Part:
    if series.dtype.kind in "biuf":
        return _Part(series.to_numpy(np.float64, na_value=np.nan))
    if as_text:
        texts = series.astype(str) if series.dtype.kind == "M" else series
        return _Part(np.full(len(series), np.nan), texts.to_numpy(object, na_value=""))
    codes, distinct = pd.factorize(series)
    words = [str(cell).replace(LINE_BREAK, "\n").replace(QUOTE, '"').strip() for cell in distinct]
    numerals = [cells.numeral(word) if len(word) < 80 else None for word in words]
    decimal = cells.decimal_mark(numerals) or decimal or ("." if is_notes else None)
    units = Counter(each.units for each in numerals if each and each.units).most_common(1)
    usual = units[0][0] if units and not is_notes else ""
    values = [
        each.value(decimal) if each and each.units in ("", usual) else None for each in numerals
    ]
    kept = [
        word if is_notes or (value is None and not cells.is_missing(word)) else ""
        for word, value in zip(words, values, strict=True)
    ]
    # The code of a blank is -1, which is the last.
    numbers = np.array([*values, None], np.float64)[codes]
    return _Part(numbers, np.array([*kept, ""], object)[codes] if any(kept) else None, usual)


def _join(heading: Heading, parts: deque[_Part], is_stamps: bool) -> Column:
    """The parts are let go at once, so that their memory can be used again."""
    texts = None
    if any(part.texts is not None for part in parts):
        blanks = (
            np.full(len(p.numbers), "", object) if p.texts is None else p.texts for p in parts
        )
        texts = np.concatenate(list(blanks))
    units = next((part.units for part in parts if part.units), heading.units)
    numbers = np.concatenate([part.numbers for part in parts])
    parts.clear()
    if texts is not None and not is_stamps and np.isnan(numbers).all():
        # A logger leaves its dates blank until it has a satellite fix.
        is_stamps = cells.are_stamps(texts[texts != ""][:20])
    return Column(heading.label, heading.key, units, numbers, texts, is_stamps)
