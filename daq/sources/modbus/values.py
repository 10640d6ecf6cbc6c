"""Numbers as devices lay them out in registers."""

import struct
from typing import Literal

ValueType = Literal["u16", "i16", "u32", "i32", "f32", "f64", "bit"]
Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]

STRUCT_CODES = {"u16": "H", "i16": "h", "u32": "I", "i32": "i", "f32": "f", "f64": "d", "bit": "H"}


def width(type: ValueType) -> int:
    """How many registers, or bits of a coil or discrete table, a value takes."""
    return struct.calcsize(">" + STRUCT_CODES[type]) // 2


def byte_places(type: ValueType, order: Order) -> list[int]:
    """Where on the wire each of a value's bytes is, from the most significant."""
    words = range(width(type))
    within_word = (1, 0) if order in ("BADC", "DCBA") else (0, 1)
    return [
        2 * word + byte
        for word in (reversed(words) if order in ("CDAB", "DCBA") else words)
        for byte in within_word
    ]


def encode_value(value: float, type: ValueType, order: Order) -> bytes:
    """The registers that hold `value`. Raises ValueError if they cannot."""
    try:
        packed = struct.pack(">" + STRUCT_CODES[type], value if type[0] == "f" else round(value))
    except (struct.error, OverflowError) as error:
        raise ValueError(f"{value:g} does not fit in a {type}") from error
    # Each order is its own inverse.
    return bytes(packed[place] for place in byte_places(type, order))
