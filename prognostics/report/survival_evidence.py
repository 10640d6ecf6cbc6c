"""The evidence on survival: how long units last, and how well that can be foreseen."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from prognostics.evaluation.design import Design, folds_of
from prognostics.evaluation.folds import outlook_of
from prognostics.evaluation.reliability import halfway_rows
from prognostics.evaluation.sensitivity import Watched
from prognostics.evaluation.tables import Row, Table, number, span
from prognostics.evaluation.watching import cross_watch
from prognostics.intervals.forecast import Forecast
from prognostics.lives.life import Life
from prognostics.lives.track import Track
from prognostics.measures.bootstrap import Measured
from prognostics.report import survival_plots
from prognostics.report.page import Plot, Section
from prognostics.report.unseen import Unseen
from prognostics.survival.curves import KaplanMeier, Weibull
from prognostics.survival.landmarks import (
    HEALTH_INDEX,
    HEALTH_LOST,
    Cohort,
    Outlook,
    Schedule,
    supported,
)
from prognostics.survival.lifetimes import LEAST_FAILURES, Lifetimes, UnsupportedError
from prognostics.survival.regressions import Cox

_TITLE = "How long these units last"
_HEALTH_STEP = 0.1
_HELD_OUT = "Every forecast below comes from models that were fitted without that unit."
_OWN_CALIBRATION = " The trained model's chances, though, were calibrated on its training units."


def survival_section(fleet: Cohort, schedule: Schedule, unseen: Unseen | None) -> Section:
    lives = [track.life for track in fleet.tracks]
    lifetimes, life_unit = Lifetimes.of(lives), lives[0].life_unit
    failures = lifetimes.failures()
    if not failures:
        return Section(_TITLE, ["No unit in this store has failed, so there is no survival curve."])
    section = Section(_TITLE)
    try:
        curve = KaplanMeier.fit(lifetimes)
    except UnsupportedError as reason:
        return Section(_TITLE, [str(reason)])
    weibull = None
    with suppress(UnsupportedError):
        weibull = Weibull.fit(lifetimes)
    section.items.append(survival_plots.survival_curves(lifetimes, curve, weibull, life_unit))
    if failures < LEAST_FAILURES:
        section.items.append(
            f"Availability, hazard ratios, the C-index, AUC, Brier scores and calibration curves "
            f"need {LEAST_FAILURES} failed units, and this store has {failures}."
        )
        return section
    section.items.append(_availability(lifetimes, curve, weibull, schedule, life_unit))
    section.items.append(_hazard_ratios(fleet))
    section.items.append(_HELD_OUT + _OWN_CALIBRATION * bool(unseen))
    section.items.extend(_forecasts(fleet, lives, schedule, unseen))
    return section


def _availability(
    lives: Lifetimes,
    curve: KaplanMeier,
    weibull: Weibull | None,
    schedule: Schedule,
    life_unit: str,
) -> Table:
    note = f"The chance of finishing {span(schedule.mission, life_unit)}, knowing only age."
    if weibull:
        note += (
            f" The Weibull fit has a shape of {number(weibull.shape)}: a tenth of units fail by "
            f"{number(weibull.age_at(0.1))} {life_unit}, and half by {number(weibull.age_at(0.5))}."
        )
    ages = schedule.typical_life * np.array([0, 0.25, 0.5, 0.75, 1])
    ages = ages[ages + schedule.mission <= curve.age[-1]]
    chances = curve.availability(ages, schedule.mission)
    rows: list[Row] = [
        {
            "age": float(age),
            "units_that_reached_it": int(np.sum(lives.end > age)),
            "survival": float(curve.survival(age)),
            "availability": float(chance),
            "by_weibull": float(weibull.availability(age, schedule.mission)) if weibull else None,
        }
        for age, chance in zip(ages, chances, strict=True)
    ]
    withheld = [] if rows else ["No unit has run for as long as this mission."]
    return Table("availability", "Mission availability by age", note, rows, withheld)


def _hazard_ratios(fleet: Cohort) -> Table:
    def rows() -> list[Row]:
        cox = Cox.fit(*supported(*fleet.in_spells()))
        found: list[Row] = []
        for name, slope in cox.coefficients.items():
            step = _HEALTH_STEP if name == HEALTH_LOST else 1
            ends = slope + np.array([0, -1.96, 1.96]) * cox.standard_errors[name]
            change = f"{step:g} of health lost" if name == HEALTH_LOST else f"{name}, one SD higher"
            found.append(
                {"change": change, "hazard_ratio": Measured(*np.exp(step * ends).tolist())}
            )
        return found

    note = "From a Cox model with time-varying health, between units of the same age."
    return Table("hazards", "What raises the hazard", note).add(rows)


def _forecasts(
    fleet: Cohort, lives: Sequence[Life], schedule: Schedule, unseen: Unseen | None
) -> list[Table | Plot]:
    """Survival models are quick, so they are cross-validated here. Nothing else is refitted."""
    folds, life_unit = folds_of(lives, Design()), lives[0].life_unit
    watch = cross_watch(lives, folds, schedule)
    if unseen and all(unseen.covers(life.unit) for life in lives):
        tracks = [track for fold in folds for track in fleet.tracks if track.unit in fold.units]
        ours = _model_outlook(unseen, tracks, watch.lives, schedule)
        watch = watch.led_by({unseen.predictor.recipe.model: ours})
    *tables, sensitivity = watch.tables(schedule, life_unit)
    items: list[Table | Plot] = [
        survival_plots.calibration_curves(table)
        if table.key == "calibration" and table.rows
        else table
        for table in tables
    ]
    landmarks, risk = watch.prospects.landmarks, watch.prospects.outlooks[HEALTH_INDEX].risk
    if len(rows := halfway_rows(landmarks, schedule)):
        plot = survival_plots.risk_against_event_time(landmarks.where(rows), risk[rows], life_unit)
        items.append(plot)
    return [*items, sensitivity]


def _model_outlook(
    unseen: Unseen, every: Sequence[Track], watched: Sequence[Watched], schedule: Schedule
) -> Outlook:
    """The model's steps are its own, so each landmark takes the latest that is not after it."""
    asked = [
        (track, np.searchsorted(track.age[1:], life.age[life.landmark_rows], "right"))
        for track, life in zip(every, watched, strict=True)
        if len(life.landmark_rows)
    ]
    tracks, rows = zip(*asked, strict=True)
    forecasts = unseen.forecasts(tracks, rows, [unseen.fold_of(track.unit) for track in tracks])
    columns = zip(*(vars(forecast).values() for forecast in forecasts), strict=True)
    return outlook_of(Forecast(*map(np.concatenate, columns)), slice(None), schedule.horizons)
