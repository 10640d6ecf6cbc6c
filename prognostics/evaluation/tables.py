"""Results as tables, which a terminal, JSON and a page all show alike."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from prognostics.measures.bootstrap import Measured
from prognostics.survival.lifetimes import UnsupportedError

Cell = str | int | float | Measured | None
Row = dict[str, Cell]

_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "rmse_seed_sd": "SD over seeds",
    "mae_vs_age": "MAE ÷ age's",
    "c_index": "C-index",
    "auc": "AUC",
    "ibs": "IBS",
    "p_value": "p",
    "by_weibull": "Availability, Weibull",
    "pinball_05": "Pinball 0.05",
    "pinball_95": "Pinball 0.95",
}
_SHARES = {
    "coverage",
    "predicted",
    "observed",
    "survival",
    "availability",
    "by_weibull",
    "warned",
    "too_soon",
}


@dataclass
class Table:
    """`key` names it in JSON. Each of `withheld` is a sentence in place of missing rows."""

    key: str
    title: str
    note: str
    rows: list[Row] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)

    def add(self, rows: Callable[[], list[Row]]) -> "Table":
        """Append the rows, or the reason why the data do not support them."""
        try:
            self.rows += rows()
        except UnsupportedError as reason:
            if str(reason) not in self.withheld:
                self.withheld.append(str(reason))
        return self

    @property
    def columns(self) -> list[str]:
        """Those in which some row has something to show."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(_shown(name, row.get(name)) for row in self.rows)]

    @property
    def text_columns(self) -> set[str]:
        return {name for row in self.rows for name, cell in row.items() if isinstance(cell, str)}

    @property
    def ranged_columns(self) -> set[str]:
        return {name for row in self.rows for name, cell in row.items() if _ends(name, cell)}

    def cells(self) -> list[list[tuple[str, str]]]:
        """Each cell's text, and its interval's."""
        columns = self.columns
        return [
            [(_shown(name, row.get(name)) or "–", _ends(name, row.get(name))) for name in columns]
            for row in self.rows
        ]

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if name != "key"}


def heading(column: str) -> str:
    if "(" in column:  # a channel with its units
        return column
    return _HEADINGS.get(column, column.replace("_", " ").capitalize())


def number(value: float) -> str:
    """Three significant figures, or every whole digit, without an exponent at ordinary sizes."""
    if 1e-4 <= abs(value) < 1e9:
        return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value)) + 2e-4))}f}"
    return f"{value + 0.0:.2g}"


def span(amount: float, life_unit: str) -> str:
    return f"{amount:g} {life_unit.removesuffix('s') if amount == 1 else life_unit}"


def _shown(column: str, cell: Cell) -> str:
    value = cell.value if isinstance(cell, Measured) else cell
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if not math.isfinite(value):
        return ""
    return f"{value:.1%}" if column in _SHARES else number(value)


def _ends(column: str, cell: Cell) -> str:
    if not isinstance(cell, Measured):
        return ""
    low, high = _shown(column, cell.low), _shown(column, cell.high)
    # Resamples that all agree, as when every unit is covered, show no true precision.
    return "" if low == high else f"{low} to {high}"
