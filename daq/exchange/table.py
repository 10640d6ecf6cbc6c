"""A log's columns as numbers and text."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daq.channels import MAX_CHANNELS
from daq.errors import InputError
from daq.exchange import cells
from daq.exchange.log import Remarks

Texts = NDArray[np.object_]
Numbers = NDArray[np.float64]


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


def check_width(numeric_columns: int, *, with_time: bool = False) -> None:
    """A reader checks before it reads the rows, when one of the columns may yet prove the time."""
    if numeric_columns - with_time > MAX_CHANNELS:
        raise InputError(
            f"It has {numeric_columns} columns of numbers, "
            f"and a run has up to {MAX_CHANNELS} channels."
        )
