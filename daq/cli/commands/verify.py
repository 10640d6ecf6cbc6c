from pathlib import Path

import click

from daq.program import json_option, print_json, store_option


@click.command()
@store_option
@json_option
def command(store_path: Path, as_json: bool) -> None:
    """Check every stored value against its checksum, and every history for conflicts.

    The exit status is 1 if anything needs attention. No run or entry is changed.
    """
    from dataclasses import asdict

    from daq.cli.printing import say
    from daq.store.store import Store
    from daq.store.verify import verify_store

    verdict = verify_store(Store(store_path))
    if as_json:
        print_json({"ok": not verdict.problems, **asdict(verdict)})
    else:
        say(
            *(f"Problem: {text}" for text in verdict.problems),
            *(f"Note: {text}" for text in verdict.notes),
            f"Checked {verdict.runs:,} run(s) of {verdict.units:,} unit(s): "
            f"{len(verdict.problems) or 'no'} problem(s).",
        )
    if verdict.problems:
        raise SystemExit(1)
