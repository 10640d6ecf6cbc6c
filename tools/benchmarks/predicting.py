"""`prognostics predict` as a whole process: one unit of 80 hours, and a fleet of 1,000."""

import argparse
import os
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

_HOURS = 80
_SHORT_LIFE_H = 0.5


def _trained(folder: Path, life_h: float, seed: int) -> Path:
    write_fleet(folder / "known", simulate_fleet("engine", 5, seed=seed, life_h=life_h, unfailed=0))
    run_program("prognostics", "train", "--store", folder / "known", "-o", folder / "model")
    return folder / "model"


def _predict(
    name: str, model: Path, store: Path, most_s: float | None, most_mb: float | None = None
) -> None:
    # A module that refuses to load stands in for an installation without torch.
    (model.parent / "torch.py").write_text("raise ModuleNotFoundError(name='torch')\n")
    environment = {**os.environ, "PYTHONPATH": str(model.parent)}
    command = sys.executable, "-m", "prognostics", "predict", model, "--store", store, "--json"
    for when, limit_s in (("first time", None), ("runs summarised", most_s)):
        cost = run_process(*command, env=environment)
        report(
            Figure(f"{name}, {when}", cost.seconds, "s", at_most=limit_s),
            Figure("  peak memory", cost.peak_mb, "MB", at_most=most_mb),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=1000)
    options, seed = parser.parse_args(), fresh_seed()
    with scratch_folder() as folder:
        model = _trained(folder, 1.2 * _HOURS, seed)
        lives = simulate_fleet("engine", 8, seed=seed + 1, life_h=1.2 * _HOURS, unfailed=0)
        oldest = max(lives, key=lambda life: life.life_h)
        write_fleet(folder / "one", [oldest.until(_HOURS, "running")])
        _predict(f"predict one unit of {_HOURS} h at 1 Hz", model, folder / "one", 2, 300)
    with scratch_folder() as folder:
        model = _trained(folder, _SHORT_LIFE_H, seed)
        for units, most_s in ((options.units // 10, None), (options.units, options.units / 50)):
            lives = simulate_fleet("engine", units, seed=seed + 2, life_h=_SHORT_LIFE_H, unfailed=0)
            write_fleet(folder / str(units), [x.until(0.6 * x.life_h, "running") for x in lives])
            _predict(f"predict {units} units", model, folder / str(units), most_s)


if __name__ == "__main__":
    main()
