from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write the service, its user and its udev rule into FOLDER, for this installation."""
    from daq.service.systemd import write_files

    for path in write_files(folder):
        click.echo(path)
