"""How soon the programs start, and how the `prognostics` commands grow with the fleet."""

import argparse
import sys
from pathlib import Path

from daq.sim.fleet.fleet import simulate_fleet, write_fleet
from tools.benchmarks.measure import (
    Figure,
    fresh_seed,
    report,
    run_process,
    run_program,
    scratch_folder,
)

_LIFE_H = 4.0
# No command that sees every record can be quicker than this.
_READ_EVERY_RUN = """
import pathlib, sys, h5py
for path in pathlib.Path(sys.argv[1]).glob("*/*.h5"):
    with h5py.File(path) as file:
        [channel[:] for channel in file["channels"].values()]
"""


def _help() -> None:
    for words in (["daq"], ["daq", "import"], ["prognostics"], ["prognostics", "train"]):
        seconds = min(run_program(*words, "--help").seconds for _ in range(5))
        report(Figure(f"{' '.join(words)} --help", seconds, "s", at_most=0.2))


def _fleet(folder: Path, units: int, seed: int) -> None:
    store, model = folder / "runs", folder / "model"
    write_fleet(store, simulate_fleet("engine", units, seed=seed, life_h=_LIFE_H))
    plain = run_process(sys.executable, "-c", _READ_EVERY_RUN, store)
    report(
        Figure(f"{units} engines of about {_LIFE_H:g} h: h5py reads every run", plain.seconds, "s")
    )
    commands: dict[str, tuple[object, ...]] = {
        "health, first time": ("health",),
        "health": ("health",),
        "train": ("train", "-o", model),
        "predict": ("predict", model),
        "report": ("report", model, "-o", folder / "report.html"),
    }
    for name, words in commands.items():
        cost = run_program("prognostics", *words, "--store", store)
        facts = f"{cost.peak_mb:.0f} MB, {cost.seconds / plain.seconds:.2g}x that read"
        report(Figure(f"  {name} ({facts})", cost.seconds, "s"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, nargs="*", default=[2, 12, 120])
    options, seed = parser.parse_args(), fresh_seed()
    _help()
    for units in options.units:
        with scratch_folder() as folder:
            _fleet(folder, units, seed)


if __name__ == "__main__":
    main()
