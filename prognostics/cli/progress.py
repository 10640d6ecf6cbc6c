"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextmanager
def showing_progress(task: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done."""
    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=console) as bar:
            number = bar.add_task(task, total=1)
            yield lambda fraction: bar.update(number, completed=fraction)
            bar.update(number, completed=1)
        return
    shown = -1

    def log(fraction: float) -> None:
        nonlocal shown
        if int(5 * fraction) > shown:
            shown = int(5 * fraction)
            click.echo(f"{task}: {20 * shown}%", err=True)

    log(0)
    yield log
    log(1)
