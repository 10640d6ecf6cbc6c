"""The columns of a block of rows, by the quickest parser that is exact for them."""

import io

import numpy as np
import pandas as pd
from pydantic_core import from_json

from daq.exchange.layout import Layout
from daq.exchange.rows import Rows

# pandas' quick parser rounds once, and so rightly, only for up to 15 digits and powers of ten
# up to 22. Past that, it changes the last place of about one number in nine.
_QUICK_CHARS = 15
_QUICK_RANGE = (1e-11, 1e22)
# A mark that groups thousands must fail, and must not part two numbers.
_TO_JSON = {".": bytes.maketrans(b"\n,", b",?"), ",": bytes.maketrans(b"\n,.", b",.?")}


def parse_columns(rows: Rows, layout: Layout) -> dict[int, pd.Series]:
    """Each column that has any cell, by its position."""
    longest = rows.lengths.max(axis=0)
    filled = np.flatnonzero(longest).tolist() or [0]
    numeric = [index for index in filled if index not in layout.stamps | layout.notes]
    if longest[numeric].max(initial=0) <= _QUICK_CHARS:
        series = _by_pandas(rows, layout, filled, "high")
        has_exponents = b"e" in rows.text or b"E" in rows.text
        if not has_exponents or all(_is_in_quick_range(series[index]) for index in numeric):
            return series
    series = _as_json(rows, layout, [index for index in numeric if index not in layout.words])
    rest = [index for index in filled if index not in series]
    return series | (_by_pandas(rows, layout, rest, "round_trip") if rest else {})


def _by_pandas(
    rows: Rows, layout: Layout, columns: list[int], precision: str
) -> dict[int, pd.Series]:
    try:
        frame = pd.read_csv(
            io.BytesIO(rows.text),
            sep=layout.separator,
            decimal=layout.decimal or ".",
            header=None,
            usecols=columns,
            names=range(rows.lengths.shape[1]),
            dtype=dict.fromkeys((layout.stamps | layout.notes).intersection(columns), object)
            or None,
            skipinitialspace=layout.separator != " ",
            skip_blank_lines=False,
            low_memory=False,
            float_precision=precision,
        )
    except pd.errors.ParserError as error:
        if "out of memory" in str(error):
            raise MemoryError from error
        raise
    return dict(frame.items())


def _as_json(rows: Rows, layout: Layout, columns: list[int]) -> dict[int, pd.Series]:
    """All the `columns`, or none if a cell is not a plain number.

    pydantic's JSON parser is as exact as pandas' `round_trip`, in a fifth of the time.
    """
    spans = rows.lengths.ravel() + 1
    chars = np.frombuffer(rows.text, np.uint8).copy()
    chars[np.cumsum(spans) - 1] = ord("\n")
    if len(columns) < rows.lengths.shape[1]:
        is_wanted = np.zeros(rows.lengths.shape, bool)
        is_wanted[:, columns] = True
        chars = chars[np.repeat(is_wanted, spans)]
    text = b"," + chars.tobytes().translate(_TO_JSON[layout.decimal or "."], b'"')
    if b"N" in text or b"n" in text:
        text = text.replace(b"NA", b"NaN").replace(b"nan", b"NaN")
    if rows.lengths[:, columns].min(initial=3) <= len('""'):
        text = text.replace(b",,", b",NaN,").replace(b",,", b",NaN,")
    try:
        numbers = np.fromiter(from_json(b"[%b]" % text[1:-1]), np.float64)
        by_column = numbers.reshape(len(rows.lengths), len(columns)).T
    except (ValueError, TypeError, OverflowError):
        return {}
    return {index: pd.Series(each) for index, each in zip(columns, by_column, strict=True)}


def _is_in_quick_range(series: pd.Series) -> bool:
    if series.dtype.kind != "f":
        return True
    size = np.abs(series.to_numpy())
    return not (((size > 0) & (size < _QUICK_RANGE[0])) | (size > _QUICK_RANGE[1])).any()
