"""What the training loop is given: batches, held-out examples and a schedule. No torch here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from daq.store.records import Floats

Inputs = tuple[Floats, ...]


@dataclass(frozen=True)
class Batch:
    """The loss is the squared error or, with a `log_offset`, that of log(life + offset).

    The latter is multiplied by `caution` where the estimate is optimistic.
    """

    inputs: Inputs
    target: Floats
    log_offset: float | None = None
    caution: Floats | float = 1.0


@dataclass(frozen=True)
class Schedule:
    """`decay` says how the rate falls: steadily to zero after a warm-up, or tenfold at intervals.

    With `patience`, the best epoch on the held-out examples is kept, from a quarter of the way on.
    Training stops after that many epochs without a better one.
    """

    epochs: int
    steps_per_epoch: int
    rate: float
    decay: Literal["linear", "tenfold"]
    weight_decay: float
    decoupled: bool
    max_gradient: float | None = None
    patience: int | None = None

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def rate_at(self, step: int) -> float:
        if self.decay == "tenfold":
            return self.rate * 0.1 ** (step // self.steps_per_epoch // 10)
        done = step / self.steps
        return self.rate * min((done + 1 / self.steps) / 0.05, 1, (1 - done) / 0.8)


@dataclass(frozen=True)
class Lesson:
    """`batch` depends on nothing but its step number, so a resumed fit sees the same examples.

    `scale` turns the network's output into the life unit, for the loss curves.
    """

    batch: Callable[[int], Batch]
    held_out: Callable[[], Iterable[Batch]]
    schedule: Schedule
    scale: float
