"""Tables of survival: how well failures are ranked, and whether mission chances come true."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np

from prognostics.evaluation.tables import Row, Table, number, span
from prognostics.survival import scores
from prognostics.survival.landmarks import Outlook, Prospects, Schedule
from prognostics.survival.lifetimes import Lifetimes

_MOST_SHUFFLED = 200  # more units add time, and no power that matters


def survival_tables(prospects: Prospects, schedule: Schedule, life_unit: str) -> list[Table]:
    landmarks, mission = prospects.landmarks, schedule.mission
    length = span(mission, life_unit)
    halfway = halfway_rows(landmarks, schedule)[:_MOST_SHUFFLED]

    def ranking(outlook: Outlook) -> list[Row]:
        c_index = scores.concordance(landmarks, outlook.risk)
        return [{"failures": landmarks.failures(), "c_index": c_index}]

    def chances(outlook: Outlook) -> list[Row]:
        row: Row = {
            "failures": landmarks.failures(mission),
            "auc": scores.time_dependent_auc(landmarks, outlook.risk, mission),
        }
        if outlook.survival is not None:
            row["brier"] = scores.brier(landmarks, outlook.survival[:, -1], mission)
            row["ibs"] = scores.integrated_brier(landmarks, outlook.survival, schedule.horizons)
        return [row]

    def calibration(outlook: Outlook) -> list[Row]:
        if outlook.survival is None:
            return []
        return list(
            map(asdict, scores.calibration_curve(landmarks, outlook.survival[:, -1], mission))
        )

    def shuffled(outlook: Outlook) -> list[Row]:
        rows = landmarks.where(halfway)
        c_index, chance = scores.permutation_test(rows, outlook.risk[halfway])
        return [{"failures": rows.failures(), "c_index": c_index, "p_value": chance}]

    tables = {
        ranking: Table(
            "ranking",
            "Which unit fails first",
            f"Each unseen unit is ranked every {number(schedule.spacing)} {life_unit}. A C-index "
            "of 0.5 is chance. Kaplan–Meier is the baseline, which knows only age. The health "
            "index and Cox rank by health alone.",
        ),
        chances: Table(
            "missions",
            f"Chance of finishing {length}",
            "A lower Brier score is better, and IBS is its mean over all shorter missions. The "
            "health index and Cox give no probability.",
        ),
        calibration: Table(
            "calibration",
            "Calibration of mission chances",
            f"Forecasts of finishing {length}, beside the share that finished, from "
            f"{landmarks.failures(mission)} failures.",
        ),
        shuffled: Table(
            "permutation",
            "Permutation test",
            "One forecast for each unit, at half the median life. p is the share of 1,000 "
            "shuffles among the units that rank as well.",
        ),
    }
    for rows_of, table in tables.items():
        for name, outlook in prospects.outlooks.items():
            table.add(partial(_named, name, rows_of, outlook))
    if tables[ranking].rows:
        tables[ranking].withheld += [
            f"No {name} model could be fitted without the test units. {why}"
            for name, why in prospects.withheld.items()
        ]
    return list(tables.values())


def halfway_rows(landmarks: Lifetimes, schedule: Schedule) -> np.ndarray:
    """Each unit's first landmark past half the median life: a choice blind to its own end."""
    late = np.flatnonzero(landmarks.entry >= schedule.typical_life / 2)
    return np.asarray(late[np.unique(landmarks.unit[late], return_index=True)[1]])


def _named(name: str, rows_of: Callable[[Outlook], list[Row]], outlook: Outlook) -> list[Row]:
    return [{"model": name, **row} for row in rows_of(outlook)]
