"""Which unit the bench records. Two daemons never record the same one."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from daq.errors import RefusedError
from daq.service.helper import run_task
from daq.service.locks import lock
from daq.service.sampler import Sampler
from daq.store.unit_ids import check_unit_id


class Arming:
    def __init__(self, root: Path, sampler: Sampler) -> None:
        self._root, self._sampler = root, sampler
        self._one_at_a_time = threading.Lock()
        self._unit_lock: int | None = None

    def arm(self, unit: str) -> str:
        """Returns what to tell the user."""
        sampler, bench = self._sampler, self._sampler.bench
        with self._one_at_a_time:
            if (sampler.runs.unit or "").lower() == check_unit_id(unit).lower():
                return f"{sampler.runs.unit} is armed already."
            self._refuse_while_running()
            # Our box says only with its first record whether it is real.
            has_box = any(source.latched_names for source in sampler.hardware.sources)
            simulated = True if bench.simulation else None if has_box else False
            unit, last_run_id, messages = run_task("admit", self._root, unit, bench.kind, simulated)
            self.take(unit, last_run_id, messages)
        return "\n".join([*messages, f"Armed {unit}."])

    def take(self, unit: str, last_run_id: str, messages: Sequence[str] = ()) -> None:
        """Arm a unit that the store has admitted."""
        sampler = self._sampler
        taken: int | None = lock(
            self._root / unit, f"Another daemon has armed {unit}. Disarm it there first."
        )
        try:
            with sampler.lock:
                self._refuse_while_running()
                taken, self._unit_lock = self._unit_lock, taken
                sampler.runs.unit, sampler.runs.last_run_id = unit, last_run_id
                sampler.runs.recorder.arm()
                sampler.notify("arm", " ".join([*messages, f"Armed {unit}."]))
                sampler.save_state()
        finally:
            if taken is not None:
                os.close(taken)

    def disarm(self) -> str:
        sampler = self._sampler
        with self._one_at_a_time, sampler.lock:
            refuse_while_held(sampler)
            if (unit := sampler.runs.unit) is None:
                return "No unit is armed."
            sampler.catch_up()
            sampler.runs.recorder.disarm("disarmed")
            sampler.notify("disarm", f"Disarmed {unit}.")
            sampler.runs.unit = None
            sampler.save_state()
            self.release()
        return f"Disarmed {unit}."

    def release(self) -> None:
        if self._unit_lock is not None:
            os.close(self._unit_lock)
            self._unit_lock = None

    def _refuse_while_running(self) -> None:
        refuse_while_held(self._sampler)
        if self._sampler.runs.recorder.recording:
            raise RefusedError(
                f"A run of {self._sampler.runs.unit} is being recorded. "
                "Wait for its end, or run `daq disarm` first."
            )


def refuse_while_held(sampler: Sampler) -> None:
    if sampler.supervisor.holds_throttle:
        raise RefusedError("The daemon holds the throttle. Stop the unit with `daq cut` first.")
