"""Tables of errors and of intervals, from trials on units that the models never saw.

`trials` has the columns of `probes.describe`, and model, method, seed, rul, lower and upper.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from prognostics.evaluation.probes import CONDITION
from prognostics.evaluation.sample import Sample, samples
from prognostics.evaluation.tables import Row, Table, number
from prognostics.intervals.conformal import GUARANTEE_UNITS
from prognostics.measures import metrics
from prognostics.measures.bootstrap import LEAST_UNITS
from prognostics.models.names import BASELINE

_STAGES = {
    "first half": (0, 0.5),
    "50 to 75%": (0.5, 0.75),
    "75 to 90%": (0.75, 0.9),
    "last tenth": (0.9, np.inf),
}
_MOST_CONDITIONS, _MOST_REGIMES = 3, 6


def accuracy_tables(trials: pd.DataFrame) -> list[Table]:
    by_model = samples(trials)
    baseline = by_model[BASELINE]
    accuracy = Table(
        "accuracy",
        "Error in remaining life",
        f"{len(baseline.units)} failed units, each weighing the same. `age` is the baseline, which "
        "sees only age and condition. Ranges are 95% intervals from 1,000 resamples of the units.",
    )
    if len(baseline.units) < LEAST_UNITS:
        accuracy.withheld.append(f"Bootstrap intervals need {LEAST_UNITS} failed units.")
    penalties = Table(
        "penalties",
        "Early and late estimates",
        "A late estimate promises life that is not there, and makes the bias positive. The "
        "penalties are the two parts of the Score, per estimate.",
    )
    for model, sample in by_model.items():
        ratio = None if model == BASELINE else sample.mae_against(baseline)
        mae = sample.measured(metrics.mae)
        accuracy.rows.append({"model": model, **sample.errors(), "mae": mae, "mae_vs_age": ratio})
        penalties.rows.append(
            {
                "model": model,
                "bias": sample.measured(metrics.bias),
                "early_penalty": sample.mean(metrics.early_penalty),
                "late_penalty": sample.mean(metrics.late_penalty),
            }
        )
    return [accuracy, penalties]


def interval_table(trials: pd.DataFrame, calibrated: bool) -> Table:
    """`calibrated` says whether every fold had enough failed units to calibrate on."""
    rows: list[Row] = [
        {"model": model, "method": method if calibrated else None, **Sample(part).intervals()}
        for (model, method), part in trials.groupby(["model", "method"], sort=False)
    ]
    note = (
        "Made within each fold, without its test units. A wide interval always covers, so compare "
        "the interval score: lower is better."
    )
    too_few = (
        f"Calibration needs {GUARANTEE_UNITS} failed units outside each fold. These intervals are "
        "the widened ones of a small fleet, and the methods cannot be compared."
    )
    return Table("intervals", "90% intervals", note, rows, [] if calibrated else [too_few])


def stage_table(trials: pd.DataFrame) -> Table:
    parts = {
        stage: trials[trials["progress"].between(*ends, inclusive="left")]
        for stage, ends in _STAGES.items()
    }
    note = "The stage is the share of its whole life that the unit had run."
    return Table("stages", "By life stage", note, summaries("stage", parts))


def condition_table(trials: pd.DataFrame) -> Table:
    note = "Each regime, or each third of the range, of the conditions that move the sensors."
    rows = summaries("condition", dict(_strata(trials)))
    withheld = [] if rows else ["No operating condition varies enough to move a sensor."]
    return Table("conditions", "By operating condition", note, rows, withheld)


def summaries(column: str, parts: dict[str, pd.DataFrame]) -> list[Row]:
    return [
        {column: label, "model": model, **sample.summary()}
        for label, part in parts.items()
        for model, sample in samples(part).items()
    ]


def _strata(trials: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for column in [name for name in trials if name.startswith(CONDITION)][:_MOST_CONDITIONS]:
        known = trials.dropna(subset=column)
        values = known[column].to_numpy()
        if not len(values) or not np.ptp(values):
            continue
        level = np.rint(50 * (values - values.min()) / np.ptp(values))
        if len(np.unique(level)) > _MOST_REGIMES:
            level = np.digitize(level, np.quantile(level, [1 / 3, 2 / 3]), right=True)
        for inside in (level == each for each in np.unique(level)):
            ends = dict.fromkeys(map(number, (values[inside].min(), values[inside].max())))
            yield f"{column.removeprefix(CONDITION)} {' to '.join(ends)}", known[inside]
