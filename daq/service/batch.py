"""What the sampler and the writer process say to each other."""

from typing import Any, NamedTuple

from daq.store.spool import RunPart


class Batch(NamedTuple):
    """The state and the log do not wait for the runs, which may not fit. The cursor does."""

    state: dict[str, Any] | None
    log: list[dict[str, Any]]
    parts: list[RunPart]
    cursor: dict[str, Any] | None


class Receipt(NamedTuple):
    """Each problem is empty once its half of the batch is on the disk."""

    journal_problem: str
    runs_problem: str
    free_bytes: int | None
    lacks_state: bool = False
