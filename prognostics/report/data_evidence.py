"""The evidence in the records themselves: statistics for each life, and for each outcome."""

import numpy as np
import pandas as pd

from prognostics.evaluation.tables import Row, Table, number
from prognostics.report import fleet_plots
from prognostics.report.page import Section
from prognostics.survival.landmarks import Cohort

_CHANNELS = 4
OUTCOMES = {"running": "in service", "failed": "failed", "censored": "withdrawn"}


def data_section(fleet: Cohort) -> Section:
    lives = [track.life for track in fleet.tracks]
    channels, life_unit = _leading_channels(fleet), lives[0].life_unit
    frame = pd.DataFrame(
        {
            "unit": life.unit,
            "outcome": OUTCOMES[life.outcome],
            "starts": len(life.stints),
            "services": len(life.service_ages),
            "age": float(life.end_age),
            "mean_health": float(health.index.mean()),
            **{label: _mean(life.table([name])) for name, label in channels.items()},
        }
        for life, health in zip(lives, fleet.healths, strict=True)
    )
    by_outcome: list[Row] = [
        {
            "outcome": outcome,
            "lives": len(group),
            **{name: _spread(group[name]) for name in ["age", "mean_health", *channels.values()]},
        }
        for outcome, group in frame.groupby("outcome")
    ]
    note = (
        f"Ages are in {life_unit}. Means while turning, of the sensors that moved most with wear."
    )
    return Section(
        "What was recorded",
        [
            fleet_plots.fleet_health(fleet, life_unit),
            fleet_plots.distributions(lives, channels),
            Table("outcomes", "By outcome", "Mean ± standard deviation over lives.", by_outcome),
            Table("lives", "Each life", note, frame.to_dict("records")),
        ],
    )


def _leading_channels(fleet: Cohort) -> dict[str, str]:
    """The sensors with the largest part in the fleet's decline, and a label for each."""
    parts = np.sum([health.parts[-1] / (health.z[-1] + 1) for health in fleet.healths], axis=0)
    units = {n: c.units for track in fleet.tracks for n, c in track.life.channels.items()}
    names = [fleet.tracks[0].signal_names[i] for i in np.argsort(-parts, kind="stable")]
    recorded = [name for name in names if name in units][:_CHANNELS]
    return {name: f"{name} ({units[name] or 'no units'})" for name in recorded}


def _mean(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else float("nan")


def _spread(values: pd.Series) -> str | None:
    known = values.dropna()
    if len(known) < 2:
        return number(known.iloc[0]) if len(known) else None
    return f"{number(known.mean())} ± {number(known.std())}"
