"""Making simulated fleets: into a store, and in memory beside stepping record by record."""

import functools

from daq.channels import DEFAULT_RATE_HZ
from daq.sim.fleet.designs import DESIGNS
from daq.sim.fleet.fleet import simulate_fleet
from daq.sim.fleet.life import SimulatedLife
from tools.benchmarks.measure import (
    Figure,
    best_seconds,
    fresh_seed,
    report,
    run_program,
    scratch_folder,
)

_STEPS = 5000


def _count_records(life: SimulatedLife) -> int:
    return sum(len(records.time) for records in life.runs())


def _step_through(life: SimulatedLife) -> None:
    machine = DESIGNS[life.kind].build(life.build_seed)
    for _ in range(_STEPS):
        machine.run(1 / DEFAULT_RATE_HZ[life.kind], 60.0, True)


def main() -> None:
    seed = fresh_seed()
    for kind in DESIGNS:
        for units in (1, 12):
            with scratch_folder() as folder:
                options = ("--units", units, "--seed", seed, "--store", folder)
                cost = run_program("daq", "simulate", "fleet", kind, *options)
            report(
                Figure(f"daq simulate fleet {kind} --units {units}", cost.seconds, "s"),
                Figure("  peak memory", cost.peak_mb, "MB"),
            )
        [life] = simulate_fleet(kind, 1, seed=seed)
        whole_s = best_seconds(functools.partial(_count_records, life)) / _count_records(life)
        stepped_s = best_seconds(functools.partial(_step_through, life)) / _STEPS
        report(
            Figure(f"{kind} records made in memory", 1e-6 / whole_s, "M/s"),
            Figure("  times as fast as stepping each record", stepped_s / whole_s, at_least=2),
        )


if __name__ == "__main__":
    main()
