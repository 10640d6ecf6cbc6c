"""Steps through a profile, and keeps the progress and means that let it be resumed."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

from daq.safety.limits import TIME_TOLERANCE_S
from daq.safety.profile import Block

State = Literal["running", "finished", "stopped"]
Notify = Callable[[str, str], None]


class ProfileRunner:
    """`notify(type, text)` receives the events. A new or restored runner waits for `start`."""

    def __init__(self, name: str, profile: Block, unit: str, notify: Notify) -> None:
        self.name, self.profile, self.unit = name, profile, unit
        self.state: State = "stopped"
        self.reason = "the daemon stopped"
        self._notify = notify
        self._position = 0
        self._spin_ups = 0
        self._held_s = 0.0
        # For each step as written: the passes finished, and [sum, count] for each channel.
        self._passes = [0] * self.profile.written
        self._sums: list[dict[str, list[float]]] = [{} for _ in range(self.profile.written)]
        self._place = self.profile.place(0)
        self._phase: Literal["moving", "waiting", "holding"] = "moving"
        self._phase_s = 0.0
        self._from_percent = 0.0

    def start(self, throttle_percent: float) -> None:
        resumed = self._position or self._held_s
        self.state, self.reason = "running", ""
        self._notify("profile", f"{self.name} {'resumed' if resumed else 'started'}")
        self._enter_step(throttle_percent)

    def stop(self, reason: str) -> None:
        self.state, self.reason = "stopped", reason
        self._notify("profile", f"{self.name} stopped: {reason}")

    def advance(
        self, elapsed_s: float, throttle_percent: float, reading: Callable[[str], float]
    ) -> float:
        """Let time pass, and return the throttle to aim for."""
        step = self._place.step
        self._phase_s += elapsed_s
        if self._phase == "moving":
            if self._phase_s < step.ramp_s - TIME_TOLERANCE_S:
                share = self._phase_s / step.ramp_s
                return self._from_percent + share * (step.throttle - self._from_percent)
            if throttle_percent != step.throttle:
                return step.throttle
            self._phase, self._phase_s = "waiting", 0.0
        if self._phase == "waiting":
            if step.until and not step.until.met_by(reading(step.until.channel)):
                if self._phase_s < step.until.timeout_s:
                    return step.throttle
                self.stop(f"waited {step.until.timeout_s:g} s in vain until {step.until}")
                return 0.0
            self._phase, self._phase_s, elapsed_s = "holding", 0.0, 0.0
        self._held_s += elapsed_s
        if self._held_s < step.hold_s - TIME_TOLERANCE_S:
            return step.throttle
        return self._finish_step(throttle_percent)

    def observe(self, values: Mapping[str, float]) -> None:
        # The phase's own time is used, so that a resumed hold settles again.
        if self._phase != "holding" or self._phase_s < self._place.step.settled_after_s:
            return
        sums = self._sums[self._place.index_in_file]
        for name, value in values.items():
            if math.isfinite(value):
                total, count = sums.get(name, (0.0, 0))
                sums[name] = [total + float(value), count + 1]

    def _enter_step(self, throttle_percent: float) -> None:
        self._place = self.profile.place(self._position)
        self._phase, self._phase_s, self._from_percent = "moving", 0.0, throttle_percent
        self._notify("step", self._describe())
        if throttle_percent == 0 and self._place.step.throttle > 0:
            self._spin_ups += 1
            self._notify("spin_up", f"spin-up {self._spin_ups}")

    def _finish_step(self, throttle_percent: float) -> float:
        self._passes[self._place.index_in_file] += 1
        self._position += 1
        self._held_s = 0.0
        if self._position == self.profile.length:
            self.state = "finished"
            self._notify("profile", f"{self.name} finished")
            return 0.0
        self._enter_step(throttle_percent)
        return throttle_percent if self._place.step.ramp_s else self._place.step.throttle

    def _describe(self) -> str:
        cycles = "".join(f", cycle {number} of {count}" for number, count in self._place.cycles)
        return f"step {self._place.index_in_file + 1}{cycles} ({self._place.step})"

    def progress(self) -> dict[str, Any]:
        hold_s = self._place.step.hold_s
        within = min(self._held_s / hold_s, 1.0) if hold_s else 0.0
        return {
            "name": self.name,
            "unit": self.unit,
            "state": self.state,
            "reason": self.reason,
            "step": self._describe(),
            "phase": self._phase,
            "steps_done": self._position,
            "steps": self.profile.length,
            "fraction": (self._position + within) / self.profile.length,
            "spin_ups": self._spin_ups,
        }

    def table(self) -> list[dict[str, Any]]:
        """For each step that holds, the mean of each channel over the settled part of its holds."""
        return [
            {
                "step": index + 1,
                "name": step.name,
                "throttle": step.throttle,
                "passes": self._passes[index],
                "means": {name: total / count for name, (total, count) in sums.items()},
            }
            for index, ((step, _), sums) in enumerate(
                zip(self.profile.steps(), self._sums, strict=True)
            )
            if sums
        ]

    def saved(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "profile": self.profile.plain,
            "unit": self.unit,
            "reason": self.reason,
            "position": self._position,
            "held_s": self._held_s,
            "spin_ups": self._spin_ups,
            "passes": self._passes.copy(),
            "sums": [sums.copy() for sums in self._sums],
        }

    @classmethod
    def restored(cls, saved: Mapping[str, Any], notify: Notify) -> "ProfileRunner":
        runner = cls(saved["name"], Block(saved["profile"]), saved["unit"], notify)
        runner.reason = saved["reason"] or runner.reason
        runner._position, runner._held_s = saved["position"], saved["held_s"]
        runner._spin_ups = saved["spin_ups"]
        runner._passes, runner._sums = saved["passes"], saved["sums"]
        if runner._position == runner.profile.length:
            runner.state, runner.reason = "finished", ""
        runner._place = runner.profile.place(min(runner._position, runner.profile.length - 1))
        return runner
