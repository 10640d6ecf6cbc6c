import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@bench_option
def command(words: tuple[str, ...], bench: str | None) -> None:
    """Put a note into the log, and into the open run."""
    send(bench, "note", text=" ".join(words))
