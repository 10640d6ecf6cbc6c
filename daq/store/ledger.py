"""The ledger: what happened to a unit besides its runs. One immutable file per entry."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from daq.channels import Role
from daq.errors import StoreError
from daq.files import atomic_path, make_folder
from daq.store.header import FORMAT_VERSION

Action = Literal["describe", "hours", "service", "overhaul", "fail", "retire"]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One fact about a unit.

    It takes place at the end of run `run_id`, or `offset` into it; with no run, before the first.
    `hours` are unrecorded ones, in cycles for a unit counted in cycles. A failure with `outside`
    set had an outside cause, and censors the life.
    """

    action: Action
    run_id: str = ""
    offset: float | None = None
    text: str = ""
    unit_type: str = ""
    roles: dict[str, Role] = field(default_factory=dict)
    hours: float = 0.0
    outside: bool = False
    supersedes: str = ""
    entry_id: str = field(default_factory=lambda: secrets.token_hex(6))
    written_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())


def write_entry(root: Path, unit: str, entry: Entry) -> None:
    folder = root / unit / "ledger"
    make_folder(folder)
    with atomic_path(folder / f"{entry.entry_id}.json") as scratch:
        scratch.write_text(
            json.dumps({"format_version": FORMAT_VERSION, **asdict(entry)}, indent=1)
        )


def read_entries(root: Path, unit: str) -> list[Entry]:
    """The entries in force, oldest first."""
    entries = [_read_entry(path) for path in (root / unit / "ledger").glob("*.json")]
    superseded = {entry.supersedes for entry in entries}
    in_force = (entry for entry in entries if entry.entry_id not in superseded)
    return sorted(in_force, key=lambda entry: entry.written_at)


def _read_entry(path: Path) -> Entry:
    try:
        stated = json.loads(path.read_bytes())
        version = stated.pop("format_version")
        if version > FORMAT_VERSION:
            raise StoreError(f"{path} is in ledger format {version}. Upgrade Propbench.")
        return Entry(**stated)
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{path} is damaged ({error}). Restore it from a copy.") from error
