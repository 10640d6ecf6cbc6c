"""The work of one fold: fit each member without its units, then judge every model on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from daq.store.records import Floats
from prognostics.decision.blend import fit_blend
from prognostics.decision.cases import Cases
from prognostics.decision.crossfit import CrossFit, Plan, assemble, plan_fits
from prognostics.evaluation.design import Design, Fold
from prognostics.evaluation.lookahead import has_narx, look_ahead
from prognostics.evaluation.probes import LANDMARK, WHOLE, describe, joined, probes_of
from prognostics.evaluation.sensitivity import Watched
from prognostics.health.fitting import fit_health
from prognostics.intervals.forecast import Forecast
from prognostics.lives.life import Life
from prognostics.lives.preparation import Preparation
from prognostics.lives.track import Track
from prognostics.models.catalog import family_of
from prognostics.models.interface import State
from prognostics.models.names import BASELINE, IntervalMethod, members_of
from prognostics.survival.landmarks import Cohort, Outlook, Prospects, Schedule, prospects_of


@dataclass(frozen=True)
class Verdict:
    """`trials` is as `accuracy` describes. `outlooks` are the models' at the fold's landmarks."""

    trials: pd.DataFrame
    outlooks: dict[str, Outlook]


def fit_member(
    design: Design, schedule: Schedule, fold: Fold, name: str, lives: Sequence[Life]
) -> State:
    """Predictions alone come back, since they are far smaller than the models."""
    training, unseen = fold.split(lives)
    plan = plan_fits(training, [name], design.recipe(fold.seed))
    probes = _probes(plan, unseen, schedule)
    if design.nested:
        fit = _fitted(plan)
        models, crossed = fit.models[name], fit.crossed and fit.crossed.predictions[name]
    else:
        # Units are set aside only where there are enough of them to stop a fit early.
        job = plan.jobs[0] if plan.jobs[0].validation else replace(plan.jobs[0], train=plan.tracks)
        models, crossed = [family_of(name).fit(job)], None
    first, whole = models[0], probes[WHOLE].tracks
    return {
        "unseen": joined(probes).predictions(models),
        "crossed": crossed,
        "losses": first.state().get("losses"),
        "ahead": look_ahead(first, whole, design.rul_cap) if has_narx(first) else None,
    }


def judge(
    design: Design, schedule: Schedule, fold: Fold, members: dict[str, State], lives: Sequence[Life]
) -> Verdict:
    """Blend and calibrate as training does, from what `fit_member` gave for each member."""
    training, unseen = fold.split(lives)
    recipe = design.recipe(fold.seed)
    plan = plan_fits(training, [BASELINE], recipe)
    probes = _probes(plan, unseen, schedule)
    cases, facts = joined(probes), describe(probes, plan.preparation.basis, design.rul_cap)
    facts = facts.assign(seed=fold.seed, method=recipe.interval)
    marked = (facts["probe"] == LANDMARK).to_numpy()
    answers = {
        model: np.array([members[name]["unseen"] for name in members_of(model)])
        for model in design.shown
    }
    if not design.nested:
        points = {
            model: each.clip(0, design.rul_cap).mean(axis=0) for model, each in answers.items()
        }
        trials = [
            facts.assign(model=m, rul=rul, lower=np.nan, upper=np.nan) for m, rul in points.items()
        ]
        return Verdict(pd.concat(trials), {})

    fit = _with_members(_fitted(plan), members)
    trials, outlooks = [], {}
    for model in design.shown:
        for method in get_args(IntervalMethod) if model == recipe.model else [recipe.interval]:
            blend = fit_blend(fit, replace(recipe, model=model, interval=method))
            forecast = blend.combine(cases, answers[model])
            rows = with_forecast(facts, forecast).assign(model=model, method=method)
            trials.append(rows if method == recipe.interval else rows[rows["probe"] == WHOLE])
            if method == recipe.interval and model in design.models:
                outlooks[model] = outlook_of(forecast, marked, schedule.horizons)
    return Verdict(pd.concat(trials), outlooks)


def watch(schedule: Schedule, fold: Fold, lives: Sequence[Life]) -> tuple[Prospects, list[Watched]]:
    """The health index and the survival models, fitted without the fold's units."""
    training, unseen = fold.split(lives)
    preparation, known = Preparation.with_tracks(training)
    new = _tracks(preparation, unseen)
    model = fit_health(known, preparation)
    seen, tested = (Cohort(part, list(map(model.along, part))) for part in (known, new))
    watched = [
        Watched(
            track.failed,
            track.end_age,
            track.age,
            health.mean_index,
            health.monotone - model.threshold,
            schedule.rows(track),
        )
        for track, health in zip(new, tested.healths, strict=True)
    ]
    return prospects_of(seen, tested, schedule), watched


def with_forecast(facts: pd.DataFrame, forecast: Forecast) -> pd.DataFrame:
    return facts.assign(rul=forecast.rul, lower=forecast.lower, upper=forecast.upper)


def outlook_of(forecast: Forecast, rows: np.ndarray | slice, horizons: Floats) -> Outlook:
    chosen = Forecast(*(values[rows] for values in vars(forecast).values()))
    return Outlook(-chosen.rul, np.column_stack([chosen.chance_of_lasting(h) for h in horizons]))


def _fitted(plan: Plan) -> CrossFit:
    return assemble(plan, [family_of(job.name).fit(job).state() for job in plan.jobs])


def _with_members(fit: CrossFit, members: dict[str, State]) -> CrossFit:
    """The baseline's cross-fit has the same held-out cases as every other member's."""
    predictions = {name: member["crossed"] for name, member in members.items()}
    crossed = fit.crossed and replace(fit.crossed, predictions=predictions)
    return replace(fit, models={name: [] for name in members}, crossed=crossed)


def _tracks(preparation: Preparation, lives: Sequence[Life]) -> list[Track]:
    return [preparation.track(life) for life in lives]


def _probes(plan: Plan, unseen: Sequence[Life], schedule: Schedule) -> dict[str, Cases]:
    tracks = _tracks(plan.preparation, unseen)
    marked = [track for track in tracks if len(schedule.rows(track))]
    landmarks = Cases(marked, list(map(schedule.rows, marked)), [False] * len(marked))
    return {**probes_of(tracks, plan.recipe.seed), LANDMARK: landmarks}
