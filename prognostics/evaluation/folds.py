"""The work of one fold: fit each member without its units, then judge every model on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from daq.store.records import Floats
from prognostics.decision.blend import fit_blend
from prognostics.decision.cases import Cases
from prognostics.decision.crossfit import CrossFit, assemble, plan_fits
from prognostics.evaluation.design import Design, Fold
from prognostics.evaluation.lookahead import has_narx, look_ahead
from prognostics.evaluation.probes import LANDMARK, WHOLE, describe, joined, probes_of
from prognostics.evaluation.watching import Watch
from prognostics.intervals.forecast import Forecast
from prognostics.lives.life import Life
from prognostics.lives.track import Track
from prognostics.models.catalog import family_of
from prognostics.models.interface import State
from prognostics.models.names import IntervalMethod, members_of
from prognostics.survival.landmarks import Outlook, Schedule


@dataclass(frozen=True)
class Verdict:
    """`trials` is as `accuracy` describes. Only a nested fold of the first seed has a `watch`."""

    trials: pd.DataFrame
    watch: Watch | None = None


def fit_member(
    design: Design, schedule: Schedule, fold: Fold, name: str, lives: Sequence[Life]
) -> State:
    """Predictions alone come back, since they are far smaller than the models."""
    training, unseen = fold.split(lives)
    plan = plan_fits(training, [name], design.recipe(fold.seed))
    probes = _probes(list(map(plan.preparation.track, unseen)), schedule, fold.seed)
    if design.nested:
        fit = assemble(plan, [family_of(name).fit(job).state() for job in plan.jobs])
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
    plan = plan_fits(training, [], recipe)
    tracks = list(map(plan.preparation.track, unseen))
    probes = _probes(tracks, schedule, fold.seed)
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
        return Verdict(pd.concat(trials))

    fit = _with_members(assemble(plan, []), members)
    trials, outlooks = [], {}
    for model in design.shown:
        for method in get_args(IntervalMethod) if model == recipe.model else [recipe.interval]:
            blend = fit_blend(fit, replace(recipe, model=model, interval=method))
            forecast = blend.combine(cases, answers[model])
            rows = facts.assign(rul=forecast.rul, lower=forecast.lower, upper=forecast.upper)
            rows = rows.assign(model=model, method=method)
            trials.append(rows if method == recipe.interval else rows[rows["probe"] == WHOLE])
            if method == recipe.interval and model in design.models:
                outlooks[model] = outlook_of(forecast, marked, schedule.horizons)
    if fold.shift or fold.seed != design.seeds[0]:
        return Verdict(pd.concat(trials))
    watch = Watch.of(schedule, plan.preparation, plan.tracks, tracks)
    return Verdict(pd.concat(trials), watch.led_by(outlooks))


def outlook_of(forecast: Forecast, rows: np.ndarray | slice, horizons: Floats) -> Outlook:
    chosen = Forecast(*(values[rows] for values in vars(forecast).values()))
    return Outlook(-chosen.rul, np.column_stack([chosen.chance_of_lasting(h) for h in horizons]))


def _with_members(fit: CrossFit, members: dict[str, State]) -> CrossFit:
    """A cross-fit of no member has the same held-out cases as that of any."""
    predictions = {name: member["crossed"] for name, member in members.items()}
    crossed = fit.crossed and replace(fit.crossed, predictions=predictions)
    return replace(fit, models={name: [] for name in members}, crossed=crossed)


def _probes(tracks: Sequence[Track], schedule: Schedule, seed: int) -> dict[str, Cases]:
    marked = [track for track in tracks if len(schedule.rows(track))]
    landmarks = Cases(marked, list(map(schedule.rows, marked)), [False] * len(marked))
    return {**probes_of(tracks, seed), LANDMARK: landmarks}
