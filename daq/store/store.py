"""A folder of units, with their runs and ledgers."""

from collections.abc import Collection
from pathlib import Path

from daq.store import run_reader
from daq.store.header import Event, StoredRun
from daq.store.history import LifeRecord, Stint, UnitHistory
from daq.store.ledger import read_entries
from daq.store.records import Records


class Store:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)

    def units(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("[!.]*") if path.is_dir())

    def runs(self, unit: str) -> list[StoredRun]:
        """The unit's runs, in the order of its life."""
        runs = map(run_reader.read_header, (self.root / unit).glob("*.h5"))
        return sorted(runs, key=lambda run: run.path.name)

    def history(self, unit: str) -> UnitHistory:
        runs, entries = self.runs(unit), read_entries(self.root, unit)
        cycles = any(run.header.time_units == "cycle" for run in runs)
        life = LifeRecord(age=sum(entry.hours for entry in entries))
        for start, run in enumerate(runs, 1):
            life.stints.append(Stint(run, start, life.age))
            life.age += run.last_time if cycles else run.operating_s / 3600
            for entry in (entry for entry in entries if entry.run_id == run.header.run_id):
                if entry.action == "service":
                    life.service_ages.append(life.age)
                elif entry.action in ("fail", "retire"):
                    wore_out = entry.action == "fail" and not entry.outside
                    life.outcome, life.cause = "failed" if wore_out else "censored", entry.text
        return UnitHistory(
            unit,
            kind=runs[0].header.kind if runs else "",
            unit_type=next((entry.unit_type for entry in entries[::-1] if entry.unit_type), ""),
            life_unit="cycles" if cycles else "hours",
            simulated=any(run.header.origin == "simulated" for run in runs),
            roles={name: role for entry in entries for name, role in entry.roles.items()},
            runs=runs,
            lives=[life],
        )

    def records(
        self, run: StoredRun, channels: Collection[str] | None = None, rows: slice = slice(None)
    ) -> Records:
        return run_reader.read_records(run.path, channels, rows)

    def events(self, run: StoredRun) -> list[Event]:
        return run_reader.read_events(run.path)
