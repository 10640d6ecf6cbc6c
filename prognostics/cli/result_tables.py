"""An evaluation's tables for a terminal."""

import textwrap

import click

from prognostics.evaluation.study import Evaluation
from prognostics.evaluation.tables import Table, heading

_WIDTH = 100


def print_evaluation(evaluation: Evaluation) -> None:
    origin = " (simulated data)" * evaluation.sort.simulated
    lines = textwrap.wrap(evaluation.protocol, _WIDTH)
    for table in evaluation.tables:
        lines += table_lines(table, origin)
    click.echo("\n".join(lines))


def table_lines(table: Table, origin: str = "") -> list[str]:
    lines = ["", click.style(table.title + origin, bold=True)]
    if table.rows:
        lines += [*textwrap.wrap(table.note, _WIDTH), *_grid(table)]
    return lines + [line for why in table.withheld for line in textwrap.wrap(why, _WIDTH)]


def _grid(table: Table) -> list[str]:
    padded = []
    for name, cells in zip(table.columns, zip(*table.cells(), strict=True), strict=True):
        value_width = 0 if name in table.text_columns else max(len(value) for value, _ in cells)
        texts = [value.rjust(value_width) + f" ({ends})" * bool(ends) for value, ends in cells]
        width = max(map(len, [heading(name), *texts]))
        padded.append([text.ljust(width) for text in (heading(name), *texts)])
    return ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]
