"""Making a block of lines fit the table, so that no value can land in the wrong column.

The usual lines are only counted, a whole block at a time. The odd ones are looked at singly.
"""

import csv
import io
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daq.exchange import cells
from daq.exchange.layout import SPACES, Layout, split_row
from daq.exchange.log import Remarks

LINE_BREAK = "\x1e"
QUOTE = "\x1f"
TOO_LONG = "more cells than the header"

_NEWLINE = ord("\n")
_TOTALS = re.compile(rb"[\W_]*(grand )?(totals?|sum|average|avg|mean|min|max)\b", re.IGNORECASE)
_FOOTER_LINES = 8


class Rows(NamedTuple):
    """`text` has lines of at most `width` cells.

    `longest` is the length of each column's longest cell, where all lines have the same width.
    """

    text: bytes
    width: int
    longest: NDArray[np.intp]
    is_even: bool


def fit_rows(block: bytes, layout: Layout, is_last: bool, remarks: Remarks) -> Rows:
    separator = layout.separator
    if separator == SPACES:
        block = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", block))
    width = max(layout.width, len(layout.headings))
    if b'"' in block and not _quotes_are_plain(block, separator):
        block = _hide_loose_quotes(block, separator, layout.width)
    ends, line_ends = _cell_ends(block, separator)
    counts = np.diff(line_ends, prepend=-1)
    begins = np.append(0, ends[line_ends] + 1)
    first_bytes = np.frombuffer(block, np.uint8)[begins[:-1]]
    odd = (counts != layout.width) | (first_bytes == ord("#")) | (first_bytes == _NEWLINE)
    odd[-_FOOTER_LINES:] |= is_last
    pieces, done, view = [], 0, memoryview(block)
    for index in np.flatnonzero(odd).tolist():
        line = block[begins[index] : begins[index + 1]]
        is_final = is_last and not bytes(view[begins[index + 1] :][:4096]).strip()
        is_cut = is_final and counts[index] < layout.width and np.sum(counts == counts[index]) == 1
        in_footer = is_last and index >= len(counts) - _FOOTER_LINES
        mended = _mend(line, layout, width, in_footer, bool(is_cut), remarks)
        if mended != line:
            pieces += [block[done : begins[index]], mended]
            done = begins[index + 1]
    if pieces:
        block = b"".join([*pieces, block[done:]])
        ends, line_ends = _cell_ends(block, separator)
        counts = np.diff(line_ends, prepend=-1)
    lengths = np.diff(ends, prepend=-1) - 1
    if len(counts) and (counts == counts[0]).all():
        return Rows(block, int(counts[0]), lengths.reshape(len(counts), -1).max(axis=0), True)
    width = int(counts.max(initial=0))
    return Rows(block, width, np.full(width, lengths.max(initial=0)), False)


def _cell_ends(block: bytes, separator: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each cell ends in the block, and which of those cells end a line."""
    chars = np.frombuffer(block, np.uint8)
    is_end = chars == ord(separator)
    is_end |= chars == _NEWLINE
    if b'"' in block:
        is_end &= ~np.logical_xor.accumulate(chars == ord('"'))
    ends = np.flatnonzero(is_end)
    return ends, np.flatnonzero(chars[ends] == _NEWLINE)


def _quotes_are_plain(block: bytes, separator: str) -> bool:
    """Whether each quote opens a cell or closes one on the same line."""
    chars = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(chars == ord('"'))
    bounds = [ord(separator), _NEWLINE, ord('"')]
    return bool(
        np.isin(chars[quotes[::2] - 1], bounds).all()
        and np.isin(chars[quotes[1::2] + 1], bounds).all()
        and not (np.searchsorted(quotes, np.flatnonzero(chars == _NEWLINE)) % 2).any()
    )


def _hide_loose_quotes(block: bytes, separator: str, width: int) -> bytes:
    """An inch mark must not swallow the rows after it, while a note may run over lines."""
    mark = separator.encode()
    bound = re.escape(mark) + rb"\n"
    quoted = re.compile(rb'(?<![^%b]) *+("(?:[^"]|"")*+") *?(?![^%b])|"' % (bound, bound))

    def hide(found: re.Match[bytes]) -> bytes:
        cell = found[1]
        if cell is None or (b"\n" in cell and cell.count(mark) >= max(1, width - 1)):
            return found[0].replace(b'"', QUOTE.encode())
        return cell.replace(b"\n", LINE_BREAK.encode())

    return quoted.sub(hide, block)


def _mend(
    line: bytes, layout: Layout, width: int, in_footer: bool, is_cut: bool, remarks: Remarks
) -> bytes:
    """The line as it should be parsed, which is nothing for one that is dropped."""
    row = split_row(line.decode()[:-1], layout.separator)
    if not any(cell.strip() for cell in row):
        remarks.drop("empty")
    elif line.startswith((b"#", b"```")) and (len(row) != layout.width or not _is_error(row[0])):
        remarks.drop("comment")
    elif in_footer and _TOTALS.match(line) and len(cells.key_of(row[0])) < 12:
        remarks.drop("totals")
    elif len(row) > width:
        return _shorten(row, layout, width, remarks)
    elif is_cut and len(row) > 1:
        # Its last number may have lost digits.
        remarks.repair("cut short")
        return _line(row[:-1] + [""] * (layout.width - len(row) + 1), layout)
    elif len(row) < layout.width:
        if not any(cells.numeral(cell) or cells.is_stamp(cell) for cell in row) or is_cut:
            remarks.drop("not a record")
            return b""
        remarks.repair("fewer cells than the header")
        return _line(row + [""] * (layout.width - len(row)), layout)
    else:
        return line
    return b""


def _is_error(cell: str) -> bool:
    return len(cell) > 1 and cells.is_missing(cell)


def _shorten(row: list[str], layout: Layout, width: int, remarks: Remarks) -> bytes:
    extra = len(row) - width
    note = max(layout.notes, default=None)
    if not any(cell.strip() for cell in row[len(layout.headings) :]):
        return _line(row[: layout.width] if not any(row[layout.width :]) else row[:width], layout)
    if note is not None and row[note].strip() and not cells.numeral(row[note]):
        remarks.repair("a separator inside a note")
        joined = layout.separator.join(row[note : note + extra + 1])
        return _line([*row[:note], joined, *row[note + extra + 1 :]], layout)
    remarks.drop(TOO_LONG)
    return b""


def _line(row: list[str], layout: Layout) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=layout.separator, lineterminator="\n").writerow(row)
    return text.getvalue().encode()
