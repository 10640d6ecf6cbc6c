"""How soon Chromium shows a live value, and how soon it opens a long 20 Hz run."""

import os
import random
import statistics
import time
from pathlib import Path

import click
import h5py
import numpy as np
from matplotlib.figure import Figure as Plot
from playwright.sync_api import Browser

from daq.channels import MOTOR
from daq.sim.box.engine_box import EngineBox
from daq.sim.box.scenario import Scenario
from daq.store.header import Event, RunHeader
from daq.store.records import Records
from daq.store.run_writer import write_run
from tools.benchmarks.measure import Figure, best_seconds, fresh_seed, report, scratch_folder
from tools.benchmarks.operated_bench import CHARTED_LINES, chromium, running_dashboard, serving_box

_RATE_HZ = 20
_SPIKE = 9000.0
# Notes the time of the frame in which each new thrust is drawn.
_WATCH_THRUST = """() => {
    const number = document.querySelector("[data-channel=thrust] .number");
    window.shownAt = {};
    new MutationObserver(() => {
        const text = number.textContent;
        requestAnimationFrame(() => setTimeout(() => (shownAt[text] ??= Date.now())));
    }).observe(number, { childList: true, characterData: true, subtree: true });
}"""


def live_values(browser: Browser, folder: Path, trials: int, chance: random.Random) -> None:
    """From a change at the sensor, so with the box's 20 Hz measuring and the 10 Hz poll."""
    with (
        EngineBox(folder / "box", scenario=Scenario()).running() as box,
        serving_box(folder, box),
        running_dashboard(folder) as (address, _),
        browser.new_page() as page,
    ):
        box.start(throttle=50)
        page.goto(address)
        page.wait_for_selector(".quantity canvas")
        page.evaluate(_WATCH_THRUST)
        delays_ms = []
        for thrust in range(1000, 1000 + trials):
            changed_ms = 1000 * time.time()
            box.force({"thrust": thrust})
            time.sleep(chance.uniform(0.3, 0.4))
            shown_ms = page.wait_for_function(f"shownAt['{thrust}']").json_value()
            delays_ms.append(shown_ms - changed_ms)
    report(
        Figure("sensor to screen, median", statistics.median(delays_ms), "ms"),
        Figure(f"sensor to screen, worst of {trials}", max(delays_ms), "ms", at_most=250),
    )


def write_long_run(root: Path, hours: float, seed: int) -> Path:
    """Noise on a duty cycle, with a spike of one record in each channel."""
    generator = np.random.default_rng(seed)
    time_s = np.arange(round(hours * 3600 * _RATE_HZ)) / _RATE_HZ
    level = 1000 + 500 * (time_s // 30 % 2)
    values = {name: generator.normal(level, 10).astype(np.float32) for name in MOTOR}
    for column in values.values():
        column[generator.integers(len(time_s))] = _SPIKE
    header = RunHeader(
        run_id=f"{len(time_s):012x}",
        recorded_unit="M1",
        kind="motor",
        origin="simulated",
        rate_hz=_RATE_HZ,
        channels=tuple(MOTOR.values()),
        end_reason="stopped",
    )
    events = [Event(at_s, "spin_up", "spin-up") for at_s in time_s[:: 60 * _RATE_HZ].tolist()]
    return write_run(root, header, [Records(time_s, values)], events)


def plot_plainly(path: Path) -> None:
    plot = Plot(figsize=(13, 13))
    with h5py.File(path) as file:
        time_s = file["time"][:]
        for axes, name in zip(plot.subplots(len(MOTOR)), MOTOR, strict=True):
            axes.plot(time_s, file["channels"][name][:])
    plot.savefig(path.parent.parent.parent / "plain.png")


def long_run(browser: Browser, folder: Path, hours: float, seed: int) -> None:
    """From a click in the list of runs to the drawn chart. The first click has nothing cached."""
    path = write_long_run(folder / "runs", hours, seed)
    with running_dashboard(folder) as (address, _), browser.new_page() as page:
        times_s = []
        for _ in range(3):
            page.goto(f"{address}runs")
            row = page.get_by_role("cell", name="M1")
            row.hover()
            began_s = time.perf_counter()
            row.click()
            drawn = page.wait_for_function(CHARTED_LINES)
            times_s.append(time.perf_counter() - began_s)
        [[_, *columns]] = drawn.json_value()
    target_s = 1 if hours <= 10 else None
    plain_s = best_seconds(lambda: plot_plainly(path), repeats=1)
    name = f"open a run of {hours:g} h"
    report(
        Figure(f"{name}, the first time", times_s[0], "s", target_s),
        Figure(f"{name}, again", min(times_s[1:]), "s", target_s),
        Figure(f"{name}: h5py and matplotlib to a picture", plain_s, "s"),
        Figure(
            f"{name}: spikes drawn",
            sum(max(column) == _SPIKE for column in columns),
            at_least=len(MOTOR),
        ),
    )


@click.command(help=__doc__)
@click.option("--trials", default=50, show_default=True, help="Live values to time.")
@click.option("--hours", type=float, multiple=True, default=(1, 10), show_default=True)
def main(trials: int, hours: tuple[float, ...]) -> None:
    seed = fresh_seed()
    with chromium() as browser, scratch_folder() as runtime:
        os.environ["PROPBENCH_RUNTIME"] = str(runtime)
        with scratch_folder() as folder:
            live_values(browser, folder, trials, random.Random(seed))
        for length_h in hours:
            with scratch_folder() as folder:
                long_run(browser, folder, length_h, seed)


if __name__ == "__main__":
    main()
