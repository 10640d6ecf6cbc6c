"""The choices that define a health index."""

from dataclasses import dataclass, field
from typing import Literal

ScoreName = Literal[
    "c1-labels", "c1-pca", "c1-importance", "c2-shrunk", "c2-robust", "c3-pca", "c3-autoencoder"
]
LinkName = Literal["exponential", "logistic", "linear"]
ThresholdRule = Literal["engineering", "log-rank", "brier"]

HEALTHY_INDEX = 0.95
FAILURE_INDEX = 0.2


@dataclass(frozen=True)
class Change:
    """A signed change from a unit's own baseline: a fraction of it, or in the channel's units."""

    amount: float
    relative: bool

    def text(self, units: str) -> str:
        return (
            f"{100 * self.amount:+.3g}%" if self.relative else f"{self.amount:+.3g} {units}".strip()
        )


@dataclass(frozen=True)
class HealthSettings:
    """`threshold` is the index at which to warn, or the rule that chooses it.

    `limits` gives, by channel, the change at which a unit counts as worn out.
    """

    score: ScoreName = "c2-shrunk"
    link: LinkName = "exponential"
    threshold: ThresholdRule | float = "engineering"
    limits: dict[str, Change] = field(default_factory=dict)
