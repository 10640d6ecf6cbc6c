"""The lines of `daq check` and `daq conformance`."""

import click

from daq.text import printable

_COLOURS = {"ok": "green", "pass": "green", "warn": "yellow", "skip": "yellow", "fail": "red"}


def print_verdict(verdict: str, subject: str, text: str, remedy: str = "") -> None:
    mark = click.style(f"{verdict:<4}", fg=_COLOURS[verdict])
    click.echo(f"{mark}  {printable(subject):<20}  {printable(text)}")
    if remedy:
        click.echo(f"      {printable(remedy)}")
