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

Mask = NDArray[np.bool_]

LINE_BREAK = "\x1e"
QUOTE = "\x1f"
TOO_LONG = "more cells than the header"
UNNAMED = "cells past the last name left out"

_NEWLINE = ord("\n")
_TOTALS = re.compile(rb"[\W_]*(grand )?(totals?|sum|average|avg|mean|min|max)\b", re.IGNORECASE)
_FOOTER_LINES = 8
_EACH_BYTE = np.uint64(0x0101_0101_0101_0101)


class Rows(NamedTuple):
    """Lines that all have the same number of cells. `lengths` are those of the cells, in bytes."""

    text: bytes
    lengths: NDArray[np.intp]


class _Lines:
    """Where each cell of `text` ends, where each line begins, and how many cells it has."""

    def __init__(self, text: bytes, separator: str, in_quotes: Mask | None = None) -> None:
        self.text, self.chars = text, np.frombuffer(text, np.uint8)
        is_end = self.chars == ord(separator)
        is_end |= self.chars == _NEWLINE
        if b'"' in text:
            is_end &= ~(_in_quotes(text) if in_quotes is None else in_quotes)
        self.ends = np.flatnonzero(is_end)
        line_ends = np.flatnonzero(self.chars[self.ends] == _NEWLINE)
        self.counts = np.diff(line_ends, prepend=-1)
        self.begins = np.append(0, self.ends[line_ends] + 1)


def fit_rows(block: bytes, layout: Layout, is_last: bool, remarks: Remarks) -> Rows:
    separator = layout.separator
    if separator == SPACES:
        block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
    in_quotes = _in_quotes(block) if b'"' in block else None
    if in_quotes is not None and not _quotes_are_plain(block, separator, in_quotes):
        block, in_quotes = _hide_loose_quotes(block, separator, layout.width), None
    lines = _Lines(block, separator, in_quotes)
    # Python's csv module, on Windows, leaves an empty line after every row.
    if len(empty := lines.begins[:-1][np.diff(lines.begins) == 1]):
        remarks.drop("empty", len(empty))
        lines = _Lines(np.delete(lines.chars, empty).tobytes(), separator)
    if (mended := _mend_odd_lines(lines, layout, is_last, remarks)) is not lines.text:
        lines = _Lines(mended, separator)
    width = lines.counts.max(initial=layout.width)
    if len(gaps := np.repeat(lines.begins[1:] - 1, width - lines.counts)):
        lines = _Lines(np.insert(lines.chars, gaps, ord(separator)).tobytes(), separator)
    lengths = lines.ends.copy()
    lengths[1:] -= lines.ends[:-1]
    lengths[1:] -= 1
    return Rows(lines.text, lengths.reshape(-1, width))


def _mend_odd_lines(lines: _Lines, layout: Layout, is_last: bool, remarks: Remarks) -> bytes:
    block, counts, begins = lines.text, lines.counts, lines.begins
    odd = (counts != layout.width) | _may_be_no_record(block, begins, layout)
    odd[-_FOOTER_LINES:] |= is_last
    width = max(layout.width, len(layout.headings))
    text_end = len(block.rstrip()) if is_last else len(block) + 1
    pieces, done = [], 0
    for index in np.flatnonzero(odd).tolist():
        begin, end = begins[index : index + 2].tolist()
        count, line = counts[index], block[begin:end]
        is_cut = begin < text_end <= end and count < layout.width and np.sum(counts == count) == 1
        in_footer = is_last and index >= len(counts) - _FOOTER_LINES
        mended = _mend(line, layout, width, in_footer, bool(is_cut), remarks)
        if mended != line:
            pieces += [block[done:begin], mended]
            done = end
    return b"".join([*pieces, block[done:]]) if pieces else block


def _may_be_no_record(block: bytes, begins: NDArray[np.intp], layout: Layout) -> Mask:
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


def _in_quotes(block: bytes) -> Mask:
    """Each opening quote, and all that follows until its closing one."""
    is_quote = np.frombuffer(block + bytes(-len(block) % 8), np.uint8) == ord('"')
    # This is `logical_xor.accumulate`, eight bytes at a time: the product sums them from the left.
    counts = is_quote.view("<u8") * _EACH_BYTE
    counts[1:] += np.bitwise_xor.accumulate(counts[:-1] >> 56) * _EACH_BYTE
    counts &= _EACH_BYTE
    return np.frombuffer(counts, bool, len(block))


def _quotes_are_plain(block: bytes, separator: str, in_quotes: Mask) -> bool:
    """Whether each quote opens a cell or closes one on the same line."""
    chars = np.frombuffer(block, np.uint8)
    is_quote, is_bound = chars == ord('"'), chars == _NEWLINE
    if in_quotes[is_bound].any():
        return False
    for mask in (is_quote, in_quotes, chars == ord(separator)):
        is_bound |= mask
    return not ((is_quote[1:] > is_bound[:-1]).any() or (is_quote[:-1] > is_bound[1:]).any())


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
    if not "".join(row).strip():
        remarks.drop("empty")
    elif line.startswith((b"#", b"```")) and (len(row) != layout.width or not _is_error(row[0])):
        remarks.drop("comment")
    elif _is_header(row, layout):
        remarks.drop("a repeated header")
    elif in_footer and _TOTALS.match(line) and len(cells.key_of(row[0])) < 12:
        remarks.drop("totals")
    elif len(row) > width:
        return _of_long(row, layout, width, remarks)
    elif len(row) < layout.width:
        return _of_short(line, row, layout, is_cut, remarks)
    else:
        return line
    return b""


def _of_short(line: bytes, row: list[str], layout: Layout, is_cut: bool, remarks: Remarks) -> bytes:
    row = row[:-1] if is_cut else row  # its last number may have lost digits
    if not any(cells.numeral(cell) or cells.is_stamp(cell) for cell in row):
        remarks.drop("not a record")
        return b""
    remarks.repair("cut short" if is_cut else "fewer cells than the header")
    return _line(row, layout) if is_cut else line


def _is_header(row: list[str], layout: Layout) -> bool:
    """A header with other columns would put the values under it in the wrong channels."""
    labels = list(filter(None, map(str.strip, row)))
    own = [heading.label for heading in layout.headings]
    if len(labels) < 2 or (own[0] not in labels and len(set(own).intersection(labels)) < 2):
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


def _of_long(row: list[str], layout: Layout, width: int, remarks: Remarks) -> bytes:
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
        return _line(row[: note + 1], layout)
    remarks.drop(TOO_LONG)
    return b""


def _line(row: list[str], layout: Layout) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=layout.separator, lineterminator="\n").writerow(row)
    return text.getvalue().encode()
