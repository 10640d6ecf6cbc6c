"""A unit's history as it is worked out on reading: its runs in order, cut into lives."""

from dataclasses import dataclass, field
from typing import Literal

from daq.channels import Role
from daq.store.header import StoredRun

LifeUnit = Literal["hours", "cycles"]
Outcome = Literal["running", "failed", "censored"]


@dataclass(frozen=True)
class Stint:
    """The records of one run, from time `begin` to time `end`, that belong to one life.

    `age` is the life's age at `begin`. In a run counted in cycles, age is `age` plus the cycle.
    """

    run: StoredRun
    start: int
    age: float
    begin: float = float("-inf")
    end: float = float("inf")


@dataclass
class LifeRecord:
    """From new or overhauled to failure, overhaul, retirement or today. Ages are in life units."""

    stints: list[Stint] = field(default_factory=list)
    service_ages: list[float] = field(default_factory=list)
    age: float = 0.0
    outcome: Outcome = "running"
    cause: str = ""


@dataclass(frozen=True)
class UnitHistory:
    unit: str
    kind: str
    unit_type: str
    life_unit: LifeUnit
    simulated: bool
    roles: dict[str, Role]
    runs: list[StoredRun]
    lives: list[LifeRecord]
