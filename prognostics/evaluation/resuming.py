"""Keeping each finished fit on disk, so that an interrupted evaluation carries on."""

import shutil
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import joblib

from daq import __version__
from daq.errors import PropbenchError
from prognostics.evaluation.design import Design
from prognostics.evaluation.parallel import Runner, Task
from prognostics.lives.life import Life
from prognostics.models.archive import read_state, write_state
from prognostics.models.fitting import Progress
from prognostics.models.interface import State

Key = TypeVar("Key", bound=Hashable)
_FITTING_SHARE = 0.9  # of the progress bar


class Fits:
    """With no `cache`, nothing is kept."""

    def __init__(
        self, cache: Path | None, design: Design, lives: Sequence[Life], progress: Progress
    ) -> None:
        # Anything that the ledger can change, a channel's role included, must start afresh.
        data = (joblib.hash(replace(life, stints=())) for life in lives)
        self._folder = cache and cache / joblib.hash((__version__, repr(design), *data))
        self._progress = progress

    def finish(self, run: Runner, tasks: Mapping[Key, Task]) -> dict[Key, State]:
        done: dict[int, State] = {}
        for path in self._folder.glob("*.fit") if self._folder else ():
            with suppress(PropbenchError):  # a damaged one is fitted again
                done[int(path.stem)] = read_state(path)
        waiting = {number: task for number, task in enumerate(tasks.values()) if number not in done}
        for number, state in run(waiting):
            done[number] = state
            if self._folder:
                with suppress(OSError):  # a read-only store still works
                    self._folder.mkdir(parents=True, exist_ok=True)
                    write_state(self._folder / f"{number}.fit", state)
            self._progress(_FITTING_SHARE * len(done) / len(tasks))
        return {key: done[number] for number, key in enumerate(tasks)}

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
