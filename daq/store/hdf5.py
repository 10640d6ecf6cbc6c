"""Attributes and datasets through h5py's low-level calls.

A run has hundreds of small objects, and the high-level calls spend most of their time on each
working out what these are told.
"""

from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5p, h5s, h5t

TEXT = h5py.string_dtype()

_SCALAR = h5s.create(h5s.SCALAR)
_TEXT_IN_FILE = h5t.py_create(TEXT, logical=True)
_TEXT_IN_MEMORY = h5t.py_create(TEXT)


def set_attribute(owner: Any, name: str, value: object) -> None:
    if isinstance(value, str):
        text = np.array(storable(value), TEXT)
        h5a.create(owner, name.encode(), _TEXT_IN_FILE, _SCALAR).write(text, _TEXT_IN_MEMORY)
    else:
        number = np.array(value)
        stored_type = h5t.py_create(number.dtype)
        h5a.create(owner, name.encode(), stored_type, _SCALAR).write(number, stored_type)


def storable(text: str) -> str:
    """HDF5 strings hold neither NUL nor a lone surrogate."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def get_attribute(owner: Any, name: str) -> Any:
    attribute = h5a.open(owner, name.encode())
    value = np.empty(attribute.shape, attribute.dtype)
    attribute.read(value)
    item = value.item()
    return item.decode() if isinstance(item, bytes) else item


def get_text(owner: Any, name: str) -> str:
    """As `get_attribute`, and twice as quick, for one that must be a string."""
    attribute, value = h5a.open(owner, name.encode()), np.empty((), TEXT)
    if attribute.shape:
        raise ValueError(f"{name} is not one string")
    attribute.read(value, _TEXT_IN_MEMORY)
    return bytes(value.item()).decode()


def storage(chunk: int | None) -> Any:
    """How a dataset is laid out: in compressed chunks of this many values, or in one piece."""
    layout = h5p.create(h5p.DATASET_CREATE)
    layout.set_obj_track_times(False)
    if chunk:
        layout.set_chunk((chunk,))
        layout.set_shuffle()
        layout.set_deflate(1)
    return layout


def create_dataset(
    group: Any, name: str, dtype: np.dtype[Any], length: int | None, layout: Any
) -> Any:
    """One with no `length` begins empty, and may grow."""
    space = h5s.create_simple((length or 0,), (h5s.UNLIMITED,) if length is None else None)
    return h5d.create(group, name.encode(), h5t.py_create(dtype, logical=True), space, layout)


def write_values(dataset: Any, first: int, values: np.ndarray) -> None:
    if len(values):
        dataset.write(*_spaces(dataset, range(first, first + len(values))), values)


def read_values(dataset: Any, rows: slice = slice(None)) -> np.ndarray:
    space = dataset.get_space()
    (length,) = space.shape
    chosen = range(*rows.indices(length))
    values = np.empty(len(chosen), dataset.dtype)
    if len(chosen) == length:
        dataset.read(h5s.ALL, h5s.ALL, values)
    elif chosen:
        dataset.read(*_spaces(dataset, chosen), values)
    return values


def _spaces(dataset: Any, rows: range) -> tuple[Any, Any]:
    in_file = dataset.get_space()
    in_file.select_hyperslab((rows.start,), (len(rows),), (rows.step,))
    return h5s.create_simple((len(rows),)), in_file
