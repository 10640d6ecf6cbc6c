"""Tables of the hard cases: units that arrive used, other sensors, and another duty."""

import pandas as pd

from prognostics.evaluation import probes
from prognostics.evaluation.accuracy import summaries
from prognostics.evaluation.design import Fold
from prognostics.evaluation.tables import Table


def used_table(trials: pd.DataFrame) -> Table:
    return Table(
        "used",
        "Units that arrive used",
        "The same units with the start of their history removed, scored from there on.",
        summaries("first_seen", {name: probes.only(trials, name) for name in probes.USED}),
    )


def sensor_table(trials: pd.DataFrame) -> Table:
    altered = {name: probes.only(trials, name) for name in (probes.NOISY, probes.OFFSET)}
    return Table(
        "sensors",
        "Domain shift: another bench",
        "Each sensor gains noise, or a fixed offset, of one healthy standard deviation. This is "
        "before `predict` widens an answer for unfamiliar data.",
        summaries("change", altered),
    )


def duty_table(trials: pd.DataFrame, shift: Fold | None, shifted: pd.DataFrame) -> Table:
    """`shifted` holds the trials of the `shift` fold, and `trials` those of the usual folds."""
    title = "Domain shift: another duty"
    if shift is None:
        why = "This needs six failed units that ran under different conditions."
        return Table("shift", title, "", withheld=[why])
    parts = {"all duties": trials[trials["unit"].isin(shift.units)], "other duties": shifted}
    return Table(
        "shift",
        title,
        f"Units with a {shift.shift}, with and without any such unit in training.",
        summaries("trained_on", {name: probes.only(part) for name, part in parts.items()}),
    )
