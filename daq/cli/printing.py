"""Tables and messages as plain lines, which are quick for 10,000 rows and can be piped."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

import click

from daq.text import printable


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()
) -> None:
    """Columns that are blank in every row are left out."""
    cells = [[cell if cell.isprintable() else printable(cell) for cell in row] for row in rows]
    columns = []
    for heading, *column in zip(headings, *cells, strict=True):
        if any(column):
            width = max(len(heading), *map(len, column))
            pad = str.rjust if heading in right else str.ljust
            columns.append([pad(cell, width) for cell in (heading, *column)])
    click.echo("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def say(*messages: str, err: bool = False) -> None:
    for message in messages:
        click.echo("\n".join(map(printable, message.split("\n"))), err=err)


def warn(messages: Iterable[str]) -> None:
    say(*(f"Warning: {message}" for message in messages), err=True)


def utc_text(iso: str | None) -> str:
    if iso is None:
        return ""
    return datetime.fromisoformat(iso).astimezone(UTC).isoformat(" ")[:19]
