"""Runs the timed benchmarks one after another. Nothing else should be running on the machine."""

import argparse
import subprocess
import sys

TIMED = (
    "recording",
    "wire_limit",
    "recording_memory",
    "motor_run",
    "cut_latency",
    "engine_stops",
    "motor_stops",
    "dashboard",
    "desk",
    "fleet",
    "commands",
    "transformer",
    "motor_health",
    "motor_study",
    "predicting",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(TIMED)}")
    failed = []
    for name in parser.parse_args().names or TIMED:
        print(f"\n== {name}", flush=True)
        if subprocess.call([sys.executable, "-m", f"tools.benchmarks.{name}"]):
            failed.append(name)
    if failed:
        raise SystemExit(f"Did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
