"""NARX's iterated forecasts, beside the last estimate less the time elapsed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pandas as pd

from prognostics.decision.cases import Cases, even_rows
from prognostics.evaluation.accuracy import summaries
from prognostics.evaluation.tables import Table
from prognostics.lives.track import Track
from prognostics.models.interface import Model, State

if TYPE_CHECKING:
    from prognostics.rulenx.model import RulenX

_STEPS = np.array([10, 50, 100, 200])
_ORIGINS = 20


def has_narx(model: Model) -> "TypeGuard[RulenX]":
    """Asked without importing XGBoost, which another model does not need."""
    return getattr(model, "narx", None) is not None


def look_ahead(model: "RulenX", tracks: Sequence[Track], rul_cap: float | None) -> State:
    """Columns with a row for each origin and distance that one of these failed lives reached."""
    cases = Cases(list(tracks), [even_rows(t, _ORIGINS) for t in tracks], [False] * len(tracks))
    elapsed = tracks[0].step * _STEPS
    left = cases.column([track.labels() for track in tracks])[:, None] - elapsed
    origin, ahead = np.nonzero(left >= 0)
    forecasts = model.forecasts(cases.tracks, cases.rows, _STEPS[-1])[:, _STEPS - 1]
    return {
        "unit": cases.repeated([track.unit for track in tracks])[origin],
        "steps": _STEPS[ahead],
        "truth": left[origin, ahead].clip(0, rul_cap),
        "forecast": forecasts[origin, ahead],
        "counted_down": (cases.predictions([model])[origin] - elapsed[ahead]).clip(0),
    }


def lookahead_tables(fits: Sequence[tuple[str, int, State]]) -> list[Table]:
    """From each fit's model name, seed and `look_ahead`. There is no table without a NARX."""
    parts = [
        pd.DataFrame(columns).assign(model=label, seed=seed, rul=columns[source])
        for name, seed, columns in fits
        for label, source in ((name, "forecast"), (f"{name}, counted down", "counted_down"))
    ]
    if not parts:
        return []
    trials = pd.concat(parts).assign(lower=np.nan, upper=np.nan)
    note = (
        "Iterated with no further readings, at the unit's recent load, and scored where the unit "
        "was still running. Counted down is the last estimate less the time elapsed."
    )
    by_steps = {str(steps): part for steps, part in trials.groupby("steps")}
    withheld = [] if by_steps else [f"No failed life lasted {_STEPS[0]} steps."]
    return [Table("forecast", "NARX forecast", note, summaries("steps_ahead", by_steps), withheld)]
