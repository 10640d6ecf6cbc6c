"""A test profile: throttle steps and repeats, addressed by position without expanding them."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from daq.channels import NAME_PATTERN
from daq.errors import InputError
from daq.tables import Number, Table


@dataclass(frozen=True)
class Until(Table):
    """A condition to wait for. The profile stops if `timeout_s` passes first."""

    channel: str
    below: Number | None = None
    above: Number | None = None
    timeout_s: Number = 3600.0

    def __post_init__(self) -> None:
        if not NAME_PATTERN.fullmatch(self.channel):
            raise ValueError("channel must be the name of a channel, such as temperature")
        if (self.below is None) == (self.above is None):
            raise ValueError("give either below or above")
        if self.timeout_s <= 0:
            raise ValueError("timeout_s must be more than 0")

    def met_by(self, value: float) -> bool:
        return (self.below is not None and value < self.below) or (
            self.above is not None and value > self.above
        )

    def __str__(self) -> str:
        side = f"below {self.below:g}" if self.above is None else f"above {self.above:g}"
        return f"{self.channel} is {side}"


@dataclass(frozen=True)
class Step(Table):
    """Move to `throttle` over `ramp_s`, wait for `until`, then hold for `hold_s`.

    The first `settle_s` of the hold, by default half of it, stay out of the step's means.
    """

    throttle: Number
    name: str = ""
    ramp_s: Number = 0.0
    until: Until | None = None
    hold_s: Number = 0.0
    settle_s: Number | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]{0,100}", self.name):
            raise ValueError("name must be one line of at most 100 characters")
        if not 0 <= self.throttle <= 100:
            raise ValueError("throttle must be from 0 to 100")
        if min(self.ramp_s, self.hold_s, self.settle_s or 0) < 0:
            raise ValueError("a time cannot be negative")
        if not (self.ramp_s or self.hold_s or self.until):
            raise ValueError("give at least one of ramp_s, hold_s, until")
        if self.settle_s and self.settle_s >= self.hold_s:
            raise ValueError("settle_s must be shorter than hold_s")

    @property
    def settled_after_s(self) -> float:
        return self.hold_s / 2 if self.settle_s is None else self.settle_s

    def __str__(self) -> str:
        parts = [f"{self.throttle:g}%" + (f" over {self.ramp_s:g} s" if self.ramp_s else "")]
        if self.until:
            parts.append(f"until {self.until}")
        if self.hold_s:
            parts.append(f"hold {self.hold_s:g} s")
        return (f"{self.name}: " if self.name else "") + ", ".join(parts)


class Place(NamedTuple):
    """A step, its index among the steps as written, and the (pass, of) of each repeat around it."""

    step: Step
    index_in_file: int
    cycles: tuple[tuple[int, int], ...]


class Block:
    """Steps and inner blocks that run `repeat` times. A profile is the outermost block.

    It is built from the plain form that `profile_file.read_profile` has checked.
    """

    def __init__(self, plain: Mapping[str, Any]) -> None:
        self.plain = plain
        self.repeat: int = plain.get("repeat", 1)
        self.parts = [Block(part) if "step" in part else _step(part) for part in plain["step"]]
        lengths = (1 if isinstance(part, Step) else part.length for part in self.parts)
        written = (1 if isinstance(part, Step) else part.written for part in self.parts)
        self._starts: list[int] = list(accumulate(lengths, initial=0))
        self._first_written: list[int] = list(accumulate(written, initial=0))
        self.length: int = self._starts[-1] * self.repeat
        self.written: int = self._first_written[-1]
        self._awaited = {step.until.channel for step, _ in self.steps() if step.until}

    def place(self, position: int) -> Place:
        """The step that runs after `position` others have."""
        cycle, within = divmod(position, self._starts[-1])
        index = bisect_right(self._starts, within) - 1
        part = self.parts[index]
        inner = (
            Place(part, 0, ())
            if isinstance(part, Step)
            else part.place(within - self._starts[index])
        )
        own = ((cycle + 1, self.repeat),) if self.repeat > 1 else ()
        return Place(
            inner.step, self._first_written[index] + inner.index_in_file, own + inner.cycles
        )

    def steps(self) -> Iterator[tuple[Step, int]]:
        """Each step as written, with the number of times that it runs."""
        for part in self.parts:
            for step, passes in [(part, 1)] if isinstance(part, Step) else part.steps():
                yield step, passes * self.repeat

    def check_channels(self, channels: Collection[str]) -> None:
        if unknown := self._awaited.difference(channels):
            raise InputError(
                f"The profile waits on {min(unknown)}, which this bench does not measure."
            )


def _step(plain: Mapping[str, Any]) -> Step:
    until = plain.get("until")
    return Step(**{**plain, "until": Until(**until) if until else None})
