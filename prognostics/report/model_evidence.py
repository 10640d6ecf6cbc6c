"""The evidence for a trained model: its errors on held-out units, its training and its reasons."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from prognostics.decision.cases import even_rows
from prognostics.decision.predictor import Predictor
from prognostics.decision.summary import describe
from prognostics.decision.validation import Validation
from prognostics.evaluation import accuracy
from prognostics.evaluation.lookahead import has_narx
from prognostics.lives.track import Track
from prognostics.models.names import BASELINE, needs_torch
from prognostics.report import model_plots
from prognostics.report.drawing import thinned
from prognostics.report.model_plots import Lookahead
from prognostics.report.page import Plot, Section
from prognostics.report.unseen import Unseen

_EXPLAINED_LIVES, _EXPLAINED_ROWS = 30, 20
_FORECASTS, _MOST_STEPS = 3, 200
_CHOSEN_ON = (
    " Where there are enough, these units also choose when a network stops training and how it is "
    "blended, which flatters it a little. `prognostics evaluate` keeps them out of that too."
)
_IN_SAMPLE = (
    "These intervals were calibrated on the same estimates, so their overall coverage is no test. "
    "`prognostics evaluate` measures it on units kept out of calibration too."
)


def model_sections(unseen: Unseen, tracks: Sequence[Track]) -> list[Section]:
    predictor, life_unit = unseen.predictor, unseen.predictor.sort.life_unit
    trained = f"The model was trained at {predictor.trained_at[:16].replace('T', ' ')} UTC."
    section = Section("How good the model is", [trained, *describe(predictor)])
    if predictor.validation:
        trials = _trials(predictor, predictor.validation)
        ours = trials[trials["model"] == predictor.recipe.model]
        stages = accuracy.stage_table(
            trials[trials["model"].isin([predictor.recipe.model, BASELINE])]
        )
        stages.note += f" {_IN_SAMPLE}"
        errors, penalties = accuracy.accuracy_tables(trials)
        errors.note += _CHOSEN_ON * needs_torch(predictor.recipe.model)
        section.items.extend([errors, model_plots.predicted_against_true(trials, life_unit)])
        section.items.extend([model_plots.example_lives(ours, life_unit), stages, penalties])
    losses = {name: fits[0].state().get("losses") for name, fits in unseen.blend.members.items()}
    if curves := {name: each for name, each in losses.items() if each}:
        section.items.append(model_plots.loss_curves(curves, life_unit))
    reasons = _reasons(unseen, tracks)
    return [section, Section("Why it says so", [*reasons])] if reasons else [section]


def _trials(predictor: Predictor, validation: Validation) -> pd.DataFrame:
    facts = pd.DataFrame(
        {
            "unit": np.array(validation.units)[validation.unit],
            "age": validation.age,
            "truth": validation.truth,
            "seed": predictor.recipe.seed,
        }
    )
    # A life's rows run in order of age, and end at its failure.
    life = ((facts["age"].diff() < 0) | (facts["unit"] != facts["unit"].shift())).cumsum()
    facts["progress"] = facts["age"] / (facts["age"] + facts["truth"]).groupby(life).transform(
        "last"
    )
    model = predictor.recipe.model
    blend = facts.assign(
        model=model, rul=validation.rul, lower=validation.lower, upper=validation.upper
    )
    members = (
        facts.assign(model=n, rul=rul) for n, rul in validation.members.items() if n != model
    )
    return pd.concat([blend, *members], ignore_index=True)


def _reasons(unseen: Unseen, tracks: Sequence[Track]) -> list[Plot]:
    predictor, life_unit = unseen.predictor, unseen.predictor.sort.life_unit
    names = predictor.preparation.signal_names
    # Only RULEN-X's family has SHAP values and forecasts.
    trees = [fits for fits in unseen.blend.members.values() if hasattr(fits[0], "contributions")]
    if not trees:
        if predictor.recipe.model == BASELINE or not predictor.familiar:
            return []
        return [model_plots.importance(names, predictor.familiar.importance)]
    fits = cast(list[Any], trees[0])
    sample = [tracks[i] for i in thinned(len(tracks), _EXPLAINED_LIVES)]
    rows = [even_rows(track, _EXPLAINED_ROWS) for track in sample]
    signals = np.concatenate([t.signals[wanted] for t, wanted in zip(sample, rows, strict=True)])
    shap = fits[0].contributions(sample, rows)[:, : len(names)]
    plots = [model_plots.shap_values(names, shap, np.nan_to_num(signals), life_unit)]
    if not has_narx(fits[0]):
        return plots
    failed = [track for track in sample if track.failed and len(track) > 4]
    examples = [_lookahead(fits, unseen, track) for track in (failed or sample)[:_FORECASTS]]
    return [*plots, model_plots.narx_forecasts(examples, life_unit)]


def _lookahead(fits: list[Any], unseen: Unseen, track: Track) -> Lookahead:
    """Over the last two fifths of a failed life, or onward from today."""
    model, rul_cap = fits[unseen.fold_of(track.unit) or 0], unseen.predictor.recipe.rul_cap
    known = (
        track.until(max(len(track) - _MOST_STEPS, 3 * len(track) // 5 + 1))
        if track.failed
        else track
    )
    [[estimate]] = model.predict([known], [np.array([len(known) - 1])])
    steps = len(track) - len(known) or int(np.clip(estimate / track.step, 10, _MOST_STEPS))
    elapsed = track.step * np.arange(1, steps + 1)
    age = known.age[-1] + elapsed
    truth = np.clip(track.end_age - age, 0, rul_cap) if track.failed else None
    name = track.unit + " (fitted on)" * (track.failed and not unseen.covers(track.unit))
    forecast, counted_down = model.forecast(known, steps), np.maximum(estimate - elapsed, 0)
    return Lookahead(name, age, forecast, counted_down, truth)
