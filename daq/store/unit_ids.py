"""What a unit may be called. Its ID is a folder's name on any system."""

import difflib
import re
from collections.abc import Iterable

from daq.errors import InputError

_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,64}")
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com[0-9]|lpt[0-9]", re.IGNORECASE)
_CLOSE_RATIO = 0.8


def is_unit_id(name: str) -> bool:
    return bool(_PATTERN.fullmatch(name)) and not _RESERVED_ON_WINDOWS.fullmatch(name)


def check_unit_id(unit: str) -> str:
    if not _PATTERN.fullmatch(unit):
        raise InputError(f"{unit[:80]!r} is not a unit ID. Use up to 64 letters, digits, _ or -.")
    if not is_unit_id(unit):
        raise InputError(f"{unit} cannot be a unit ID, since Windows reserves it. Choose another.")
    return unit


def close_ids(unit: str, existing: Iterable[str]) -> list[str]:
    """Up to three existing IDs of which `unit` may be a slip, the likeliest first."""
    spelling = {_skeleton(other): other for other in existing}
    close = difflib.get_close_matches(_skeleton(unit), spelling, 3, _CLOSE_RATIO)
    return [spelling[skeleton] for skeleton in close]


def _skeleton(unit: str) -> str:
    """The ID without what people confuse: case, separators, O and 0, l and 1, leading zeros."""
    plain = unit.lower().translate(str.maketrans("oli", "011", "_-"))
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", plain)
