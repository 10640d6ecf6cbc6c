"""Importing, loading, listing, exporting, plotting and verifying, beside plain pandas and h5py."""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click
import h5py
import numpy as np
import pandas as pd

from daq.api import open_store
from daq.channels import ENGINE
from daq.exchange.export import export_run
from daq.exchange.importer import import_files
from daq.store.header import RunHeader
from daq.store.records import Records
from daq.store.run_writer import write_run
from daq.store.store import Store
from tools.benchmarks.measure import (
    Figure,
    best_seconds,
    fresh_seed,
    report,
    run_process,
    run_program,
    scratch_folder,
)

_TARGET_ROWS = 1_000_000
_TARGET_RUNS = 10_000
# Text is slow to make, so a long log repeats this many rows under new times.
_DISTINCT_ROWS = 100_000
_RUNS_PER_UNIT = 100
_PLAIN_LISTING = """
import pathlib, sys, h5py
for path in pathlib.Path(sys.argv[1]).glob("*/*.h5"):
    with h5py.File(path) as file:
        print(path, file.attrs["end_reason"], len(file["time"]), file["time"][-1])
"""


@click.command()
@click.option("--rows", multiple=True, type=int, default=[10_000, _TARGET_ROWS], show_default=True)
@click.option("--runs", multiple=True, type=int, default=[100, _TARGET_RUNS], show_default=True)
def main(rows: tuple[int, ...], runs: tuple[int, ...]) -> None:
    """For ten times the size: --rows 10000000 --runs 100000, with 6 GB of memory and 8 of disk."""
    rng = np.random.default_rng(fresh_seed())
    for count in rows:
        for decimals in (2, None):
            with scratch_folder() as folder:
                _import(folder, count, decimals, rng)
    for count in runs:
        with scratch_folder() as folder:
            _listing(folder, count, rng)


def _write_log(path: Path, rows: int, decimals: int | None, rng: np.random.Generator) -> np.ndarray:
    """Returns the distinct rows. Without `decimals`, numbers have all their 17 digits."""
    values = rng.normal(rng.uniform(50, 5000, len(ENGINE)), 10, (min(rows, _DISTINCT_ROWS), 17))
    values = values if decimals is None else values.round(decimals)
    lines = [",".join(map(repr, row)) for row in values.tolist()]
    with path.open("w") as file:
        file.write(",".join(["time (s)", *(f"{c.name} ({c.units})" for c in ENGINE.values())]))
        file.writelines(f"\n{row / 20},{lines[row % len(lines)]}" for row in range(rows))
    return values


def _import(folder: Path, rows: int, decimals: int | None, rng: np.random.Generator) -> None:
    log, store = folder / "log.csv", Store(folder / "runs")
    values = _write_log(log, rows, decimals, rng)
    name = f"{rows:,} rows of {'17 digits' if decimals is None else 'short numbers'}"
    held, repeats = rows >= _TARGET_ROWS, 3 if rows <= _TARGET_ROWS else 1

    def afresh(action: Callable[[], float]) -> float:
        shutil.rmtree(store.root, ignore_errors=True)
        return action()

    script = f"import pandas; pandas.read_csv({str(log)!r})"
    plain = min(
        (run_process(sys.executable, "-c", script) for _ in range(2)), key=lambda c: c.seconds
    )
    command = run_program("daq", "import", log, "--unit", "E1", "--store", store.root)
    read_csv_s = best_seconds(lambda: pd.read_csv(log), repeats)
    import_s = min(
        afresh(lambda: best_seconds(lambda: import_files(store, [log], "E1"), 1))
        for _ in range(repeats)
    )
    runs = open_store(store.root)
    load_s = best_seconds(lambda: runs.read("E1"))
    report(
        Figure(f"daq import, {name}", command.seconds, "s"),
        Figure(
            "  / a process that runs read_csv",
            command.seconds / plain.seconds,
            "x",
            2 if held else None,
        ),
        Figure("  peak memory", command.peak_mb, "MB"),
        Figure("  peak memory of read_csv", plain.peak_mb, "MB"),
        Figure(
            "  in Python: import_files / read_csv", import_s / read_csv_s, "x", 2 if held else None
        ),
        Figure("  values changed", _changed(runs.read("E1"), values), at_most=0),
        Figure("  values changed by read_csv", _changed(pd.read_csv(log, index_col=0), values)),
        Figure("  load the run", load_s, "s"),
        Figure("  read_csv / load", read_csv_s / load_s, "x", at_least=5 if held else None),
    )
    if decimals is not None:
        _use(folder, store)


def _changed(frame: pd.DataFrame, values: np.ndarray) -> int:
    columns = zip(frame.items(), values.T, strict=True)
    return sum(int(np.sum(got != np.resize(wanted, len(got)))) for (_, got), wanted in columns)


def _use(folder: Path, store: Store) -> None:
    [run] = store.runs("E1")
    export_s = best_seconds(lambda: export_run(store, run, folder / "out.csv"), 1)
    # pandas takes so long that it is timed on a part, and scaled.
    part = open_store(store.root).read("E1").iloc[:_DISTINCT_ROWS]
    to_csv_s = best_seconds(lambda: part.to_csv(folder / "plain.csv"), 1) * run.records / len(part)
    report(
        Figure("  export to CSV", export_s, "s"),
        Figure("  DataFrame.to_csv / export", to_csv_s / export_s, "x"),
    )
    for arguments in (
        ("export", "E1", "-o", folder / "out.parquet"),
        ("show", "E1"),
        ("plot", "E1:1", "-o", folder / "run.png"),
        ("verify",),
    ):
        cost = run_program("daq", *arguments, "--store", store.root)
        name = "export to Parquet" if arguments[0] == "export" else arguments[0]
        report(Figure(f"  daq {name} ({cost.peak_mb:.0f} MB)", cost.seconds, "s"))


def _listing(folder: Path, count: int, rng: np.random.Generator) -> None:
    _fill_store(folder / "runs", count, rng)
    arguments = ("--store", folder / "runs")
    first = run_program("daq", "runs", *arguments, "--json")
    assert len(json.loads(first.stdout)) == count
    limit_s = 1 if count == _TARGET_RUNS else None
    report(Figure(f"daq runs, {count:,} runs, making the index", first.seconds, "s"))
    for words in (("runs",), ("runs", "--json"), ("unit", "list")):
        seconds = min(run_program("daq", *words, *arguments).seconds for _ in range(3))
        report(Figure(f"  daq {' '.join(words)}, indexed", seconds, "s", limit_s))
    plain = run_process(sys.executable, "-c", _PLAIN_LISTING, folder / "runs")
    report(Figure("  a script that opens each file with h5py", plain.seconds, "s"))


def _fill_store(root: Path, count: int, rng: np.random.Generator) -> None:
    """Chains of recordings, copied from one file since writing each would take minutes."""
    header = RunHeader(
        run_id="",
        recorded_unit="model",
        kind="engine",
        origin="recorded",
        rate_hz=1.0,
        channels=tuple(ENGINE.values()),
        end_reason="stopped",
        started_at="2026-01-01T00:00:00+00:00",
    )
    records = Records(np.arange(60.0), {name: rng.normal(4000, 9, 60) for name in ENGINE})
    model = write_run(root.parent, replace(header, bench_file="# a bench file\n" * 100), [records])
    previous = ""
    for number in range(count):
        unit, run_id = f"E{number // _RUNS_PER_UNIT}", rng.bytes(8).hex()
        (root / unit).mkdir(parents=True, exist_ok=True)
        with h5py.File(shutil.copyfile(model, root / unit / f"x-{run_id}.h5"), "r+") as file:
            file.attrs.modify("run_id", run_id)
            file.attrs.modify("previous_run_id", previous if number % _RUNS_PER_UNIT else "")
        previous = run_id


if __name__ == "__main__":
    main()
