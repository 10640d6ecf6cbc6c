from pathlib import Path

import click

from daq.program import json_option, print_json


@click.command()
@click.argument("bench_path", metavar="BENCH.toml", type=click.Path(path_type=Path))
@json_option
def command(bench_path: Path, as_json: bool) -> None:
    """Probe every device, and show its values, the wire budget and likely wiring faults.

    It drives no output. The exit status is 1 if anything fails.
    """
    from daq.bench.check import check_bench
    from daq.bench.model import load_bench
    from daq.cli.backends import simulated
    from daq.cli.verdicts import print_verdict
    from daq.errors import DeviceError

    with simulated(load_bench(bench_path)) as (bench, backend):
        findings = check_bench(bench, backend)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            print_verdict(*finding)
    if failed := [finding for finding in findings if finding.level == "fail"]:
        others = f" ({len(failed) - 1} more failed.)" if len(failed) > 1 else ""
        _, subject, text, remedy = failed[0]
        raise DeviceError(f"{subject}: {text.removesuffix('.')}. {remedy}".rstrip() + others)
