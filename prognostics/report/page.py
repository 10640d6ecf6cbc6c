"""Filling a template, and writing it as one file."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from daq import __version__
from daq.errors import InputError
from daq.files import atomic_path, check_folder_of
from prognostics.evaluation.tables import Table, heading, number, span
from prognostics.lives.fleet import Sort


@dataclass(frozen=True)
class Plot:
    """`image` is a data URI."""

    title: str
    note: str
    image: str


@dataclass(frozen=True)
class Section:
    """A part of the evidence. A string among the `items` is a paragraph."""

    title: str
    items: list[str | Table | Plot] = field(default_factory=list)


def check_target(path: Path) -> None:
    """Before the slow part. The suffix keeps a slip of the hand from overwriting a model."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page is HTML, so its name must end in .html, and {path} does not.")
    check_folder_of(path)


def write_page(path: Path, template: str, sort: Sort, **content: object) -> None:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"heading": heading, "number": number, "span": span}
    environment.globals |= {
        "sort": sort,
        "version": __version__,
        "written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    }
    page = environment.get_template(template).render(content)
    with atomic_path(path) as scratch:
        scratch.write_text(page, "utf-8", "replace")
