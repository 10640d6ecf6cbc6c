"""What a bench keeps across restarts: its state, and the log for the next shift."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from daq.errors import StoreError
from daq.files import PARTIAL_SUFFIX, atomic_path
from daq.store.spool import FOLDER

STATE = "state"
CURSOR = "cursor"
RESERVE_BYTES = 256 * 1024
_SUFFIX = ".bench"
_TAIL_BYTES = 64 * 1024


class Journal:
    def __init__(self, root: Path, bench: str) -> None:
        self.folder = root / FOLDER / f"{bench}{_SUFFIX}"
        self._log = self.folder / "log.jsonl"
        self._state = self._path(STATE)
        self._reserve = self.folder / "reserve"

    def load(self, name: str) -> dict[str, Any]:
        path = self._path(name)
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise StoreError(
                f"{path} is damaged. Delete it, then arm, tare and calibrate the bench again."
            ) from error

    def has_state(self) -> bool:
        return os.access(self._state, os.F_OK)

    def save(self, name: str, content: dict[str, Any]) -> None:
        with atomic_path(self._path(name)) as scratch:
            scratch.write_text(json.dumps(content))

    def append(self, entries: Sequence[dict[str, Any]]) -> None:
        with self._log.open("a+b") as file:
            # A crash may have left half a line.
            torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            lines = [""] * bool(torn) + [json.dumps(entry) for entry in entries]
            file.write("\n".join([*lines, ""]).encode())
            file.flush()
            os.fsync(file.fileno())

    def latest(self, count: int) -> list[dict[str, Any]]:
        """The last `count` entries of the log, oldest first."""
        entries: dict[str, dict[str, Any]] = {}
        for line in self._lines_backwards():
            if len(entries) >= count:
                break
            with suppress(ValueError):
                entry = json.loads(line)
                entries[entry.pop("id")] = entry  # one that was sent twice counts once
        return list(reversed(entries.values()))

    def keep_reserve(self) -> None:
        """Set room aside, so that a cut and its alarm can still be stored on a full disk."""
        for partial in self.folder.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()
        with self._reserve.open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)

    def release_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def _lines_backwards(self) -> Iterator[bytes]:
        with suppress(FileNotFoundError), self._log.open("rb") as file:
            end, rest = file.seek(0, os.SEEK_END), b""
            while end:
                start = file.seek(max(end - _TAIL_BYTES, 0))
                rest, *lines = (file.read(end - start) + rest).split(b"\n")
                yield from reversed(lines)
                end = start
            yield rest


def benches_with_a_journal(root: Path) -> list[str]:
    return sorted(folder.stem for folder in (root / FOLDER).glob(f"*{_SUFFIX}"))
