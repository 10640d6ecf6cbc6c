"""An answer's figures as text, alike in a terminal and on the page."""

import math
import statistics
from collections.abc import Callable, Sequence

from prognostics.decision.answers import Answer

MISSING = "–"


def life_wording(answers: Sequence[Answer]) -> Callable[..., str]:
    """Writes an age or a life, with the same decimals for every unit. `N+` is a life at its cap."""
    typical = statistics.median([(each.age or 0) + (each.rul or 0) for each in answers] or [1])
    decimals = min(max(0, 2 - math.floor(math.log10(typical or 1))), 4)

    def life_text(value: float | None, rul_cap: float | None = None) -> str:
        return MISSING if value is None else f"{value:,.{decimals}f}" + "+" * (value == rul_cap)

    return life_text


def health_text(answer: Answer) -> str:
    return MISSING if answer.health_status == "unknown" else f"{answer.health:.2f}"


def chance_text(answer: Answer) -> str:
    """No fleet is large enough to vouch for a certainty."""
    if (chance := answer.mission_probability) is None:
        return MISSING
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"
