"""A folder of units, with their runs and ledgers.

The readers of records are imported when first needed, so that a listing loads no array library.
"""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from daq.errors import InputError, StoreError
from daq.store import spool
from daq.store.chronicle import Holdings, work_out
from daq.store.header import Event, StoredRun
from daq.store.history import UnitHistory
from daq.store.index import FolderIndex, named_run_id, run_files
from daq.store.ledger import Entry, Ledger, read_ledger
from daq.store.order import Placement
from daq.store.unit_ids import close_ids, is_unit_id

if TYPE_CHECKING:
    from daq.store.records import Records


class Store:
    """Each call sees the folder as it is then. Unit IDs are matched ignoring case."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)
        self._folders: dict[str, list[str]] = {}
        self._spool_units: dict[Path, str] = {}

    def units(self) -> list[str]:
        """In natural order, where 2 comes before 10."""
        folders: dict[str, list[str]] = {}
        with contextlib.suppress(FileNotFoundError), os.scandir(self.root) as members:
            for name in sorted(each.name for each in members if each.is_dir()):
                if is_unit_id(name):
                    # Merged stores may spell one unit in two ways.
                    folders.setdefault(name.lower(), []).append(name)
        self._folders = folders
        return sorted((names[0] for names in folders.values()), key=_natural)

    def folders(self, unit: str) -> list[Path]:
        """The first is the store's spelling of the unit. A unit that it lacks has none."""
        if unit.lower() not in self._folders:
            self.units()
        return [self.root / name for name in self._folders.get(unit.lower(), ())]

    def known_unit(self, unit: str) -> str:
        """The store's spelling of a unit that must exist."""
        if folders := self.folders(unit):
            return folders[0].name
        raise InputError(self.no_such_unit(unit))

    def no_such_unit(self, unit: str) -> str:
        close = close_ids(unit, self.units())
        advice = f"Did you mean {' or '.join(close)}?" if close else "See `daq unit list`."
        return f"{self.root} has no unit {unit!r}. {advice}"

    def runs(self, unit: str) -> list[StoredRun]:
        """The unit's runs in the order of its life, with replays but without excluded runs."""
        listing = self.history(unit, partial=True).listing
        return [each.run for each in listing if each.standing not in ("excluded", "moved")]

    def history(self, unit: str, *, partial: bool = False) -> UnitHistory:
        """A damaged file leaves the unit's age unknown, so it is an error unless `partial`."""
        history = work_out(self.holdings(unit))
        if history.damaged and not partial:
            raise StoreError(
                f"{history.damaged[0]}\nThe age of {history.unit} is unknown without it. "
                "A run that is lost for good can be left out with `daq unit exclude`."
            )
        return history

    def holdings(self, unit: str) -> Holdings:
        indexes: dict[Path, FolderIndex] = {}

        def operating_s_until(run: StoredRun, offset: float) -> float:
            if run.path.parent in indexes:
                return indexes[run.path.parent].operating_s_until(run, offset)
            from daq.store import operating

            return operating.operating_s_until(
                self.records(run, ["rpm"]), run.header.rate_hz, offset
            )

        folders = self.folders(unit)
        own = Holdings(folders[0].name if folders else unit, self.ledger(unit), operating_s_until)
        homes = {entry.from_unit.lower() for entry in own.ledger.entries if entry.action == "move"}
        for home in (unit.lower(), *sorted(homes - {unit.lower()})):
            self._gather(own, home, indexes)
        return own

    def ledger(self, unit: str) -> Ledger:
        return read_ledger(self.folders(unit))

    def run_paths(self) -> dict[str, list[Path]]:
        """Each sealed file under the run ID in its name. None is opened."""
        paths: dict[str, list[Path]] = {}
        for folder in (folder for unit in self.units() for folder in self.folders(unit)):
            for file in run_files(folder):
                paths.setdefault(named_run_id(file.name), []).append(folder / file.name)
        return paths

    def records(
        self,
        run: StoredRun,
        channels: Collection[str] | None = None,
        rows: slice = slice(None),
        *,
        quality: bool = True,
    ) -> "Records":
        records: Records = self._read("read_records", run, channels, rows, quality)
        return records

    def events(self, run: StoredRun) -> list[Event]:
        return list(self._read("read_events", run))

    def raw(self, run: StoredRun) -> dict[str, Any]:
        """Each stream of fast samples that the bench kept, as an array with named fields."""
        return dict(self._read("read_raw", run))

    def _read(self, function: str, run: StoredRun, *arguments: object) -> Any:
        try:
            return getattr(reader_of(run.path), function)(run.path, *arguments)
        except FileNotFoundError:  # sealed since it was listed
            for path in self.run_paths().get(run.header.run_id, ()):
                return getattr(reader_of(path), function)(path, *arguments)
            raise

    def _gather(self, own: Holdings, home: str, indexes: dict[Path, FolderIndex]) -> None:
        """Add what is kept under the name `home` and bears on the unit."""
        is_own = home == own.unit.lower()
        ledger = own.ledger if is_own else self.ledger(home)
        moves = moves_in_force(ledger, home)
        given = _given(moves, own.unit)
        # A spool is dropped only after its file exists, so looking in this order misses nothing.
        runs, damaged = self._spooled(home)
        for folder in self.folders(home):
            index = indexes[folder] = FolderIndex(folder)
            runs |= {run.header.run_id: run for run in reversed(index.runs)}
            damaged |= index.damaged
        if is_own:
            own.moved_away = moves.keys() - given
        else:
            if not self.folders(home):
                given = _given(moves_in_force(own.ledger, home), own.unit)
            # A run that has moved on still holds the place of the runs and entries after it.
            ever = {entry.run_id for entry in own.ledger.entries if entry.action == "move"} | given
            runs = {run_id: run for run_id, run in runs.items() if run_id in ever}
            own.moved_away = (own.moved_away | (runs.keys() - own.runs.keys())) - given
            own.damaged_ledgers += ledger.damaged
            damaged = {run_id: damaged.get(run_id) or _lost(run_id, home) for run_id in given}
        own.runs |= runs
        own.damaged_runs |= {
            run_id: why for run_id, why in damaged.items() if run_id not in own.runs
        }
        for move in moves.values():
            if move.after and move.run_id in given:
                own.placements[move.run_id] = Placement(move.after, move.written_at)

    def _spooled(self, unit: str) -> tuple[dict[str, StoredRun], dict[str, str]]:
        runs, damaged = {}, {}
        for path in spool.spool_paths(self.root):
            try:
                if _same(self._spool_units.get(path, unit), unit):
                    run = reader_of(path).read_header(path)
                    self._spool_units[path] = run.header.recorded_unit
                    if _same(run.header.recorded_unit, unit):
                        runs[run.header.run_id] = run
            except FileNotFoundError:
                continue
            except StoreError as error:  # it may be any unit's
                damaged[path.stem] = str(error)
        return runs, damaged


def moves_in_force(ledger: Ledger, home: str) -> dict[str, Entry]:
    """The move that decides each run recorded under `home`, by run ID."""
    own = [entry for entry in ledger.entries if _same(entry.from_unit, home)]
    return {entry.run_id: entry for entry in Ledger(own, []).in_force() if entry.action == "move"}


def reader_of(path: Path) -> ModuleType:
    if path.suffix == spool.SUFFIX:
        from daq.store import spool_reader

        return spool_reader
    from daq.store import run_reader

    return run_reader


def _given(moves: dict[str, Entry], unit: str) -> set[str]:
    return {run_id for run_id, move in moves.items() if _same(move.to_unit, unit)}


def _lost(run_id: str, home: str) -> str:
    return f"Run {run_id} was moved from {home}, whose folder lacks it. Copy that folder too."


def _same(unit: str, other: str) -> bool:
    return unit.lower() == other.lower()


def _natural(unit: str) -> tuple[str, int, str]:
    stem = unit.rstrip("0123456789")
    return stem.lower(), len(unit), unit
