"""Making a block of lines fit the table, so that no value can land in the wrong column.

The usual lines are only counted, a whole block at a time. The odd ones are looked at singly.
"""

import csv
import io
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daq.errors import InputError
from daq.exchange import cells
from daq.exchange.dialects import is_time_name
from daq.exchange.layout import SPACES, Layout, split_row
from daq.exchange.log import Remarks

LINE_BREAK = "\x1e"
QUOTE = "\x1f"
TOO_LONG = "more cells than the header"
UNNAMED = "cells past the last name left out"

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
        block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
    width = max(layout.width, len(layout.headings))
    if b'"' in block and not _quotes_are_plain(block, separator):
        block = _hide_loose_quotes(block, separator, layout.width)
    ends, line_ends = _cell_ends(block, separator)
    counts = np.diff(line_ends, prepend=-1)
    begins = np.append(0, ends[line_ends] + 1)
    odd = (counts != layout.width) | _may_be_no_record(block, begins, layout)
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


def _may_be_no_record(block: bytes, begins: NDArray[np.intp], layout: Layout) -> NDArray[np.bool_]:
    """The lines that may be comments, be empty or be another header."""
    first_bytes = np.frombuffer(block, np.uint8)[begins[:-1]]
    may_be_empty = np.isin(first_bytes, list(f'{layout.separator} "\n'.encode()))
    odd = (first_bytes == ord("#")) | (may_be_empty & (np.diff(begins) <= 3 * layout.width))
    for heading in layout.headings:
        if is_time_name(heading.key) or heading is layout.headings[0]:
            label = heading.label.encode()
            if len(label) > 2 and label[:1].isalpha() and label[:1] in block:
                found = [each.start() for each in re.finditer(re.escape(label), block)]
                odd[np.searchsorted(begins, found, "right") - 1] = True
    return np.asarray(odd)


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
    is_bound = np.isin(np.arange(256), [ord(separator), _NEWLINE, ord('"')])
    return bool(
        is_bound[chars[quotes[::2] - 1]].all()
        and is_bound[chars[quotes[1::2] + 1]].all()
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
    elif _is_header(row, layout):
        remarks.drop("a repeated header")
    elif in_footer and _TOTALS.match(line) and len(cells.key_of(row[0])) < 12:
        remarks.drop("totals")
    elif len(row) > width:
        return _shorten(row, layout, width, remarks)
    elif len(row) < layout.width:
        return _lengthen(row, layout, is_cut, remarks)
    else:
        return line
    return b""


def _lengthen(row: list[str], layout: Layout, is_cut: bool, remarks: Remarks) -> bytes:
    row = row[:-1] if is_cut else row  # its last number may have lost digits
    if not any(cells.numeral(cell) or cells.is_stamp(cell) for cell in row):
        remarks.drop("not a record")
        return b""
    remarks.repair("cut short" if is_cut else "fewer cells than the header")
    return _line(row + [""] * (layout.width - len(row)), layout)


def _is_header(row: list[str], layout: Layout) -> bool:
    """A header with other columns would put the values under it in the wrong channels."""
    labels = [cell.strip() for cell in row if cell.strip()]
    own = [heading.label for heading in layout.headings]
    if len(labels) < 2 or (own[0] not in labels and len(set(own) & set(labels)) < 2):
        return False
    if labels != own and any(cells.numeral(cell) or cells.is_stamp(cell) for cell in labels):
        return False
    if any(cell.strip() not in ("", label) for cell, label in zip(row, own, strict=False)):
        raise InputError(
            f"It holds a second table, headed {', '.join(labels[:4])[:60]!r}. "
            "Save each table as a file of its own."
        )
    return True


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
    if note == len(layout.headings) - 1 and not row[note].strip():
        # A thrust stand's script adds outputs of its own, after the message.
        remarks.repair(UNNAMED)
        return _line(row[: note + 1] + [""] * (layout.width - note - 1), layout)
    remarks.drop(TOO_LONG)
    return b""


def _line(row: list[str], layout: Layout) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=layout.separator, lineterminator="\n").writerow(row)
    return text.getvalue().encode()
