"""Fitting `rulen-x`, and its two halves alone: `xgboost` and `narx`."""

from dataclasses import dataclass, replace

import numpy as np

from daq.store.records import Floats
from prognostics.health.filters import moving_average
from prognostics.models.interface import Job, State
from prognostics.models.state import from_state
from prognostics.rulenx import narx
from prognostics.rulenx.estimators import ROUNDS, Line, Trees
from prognostics.rulenx.examples import History, histories_of
from prognostics.rulenx.features import Features
from prognostics.rulenx.horizons import FORECAST_STEPS, fit_horizons
from prognostics.rulenx.loss import composite_loss
from prognostics.rulenx.model import RulenX
from prognostics.rulenx.pace import load_effect
from prognostics.rulenx.scale import Scale

_INNER_FOLDS = 4
_ROWS_PER_UNIT = 300
_TREE_ROWS = (3_000, 24_000)
_ROUND_SHARES = (0.25, 0.5, 1.0)
_PENALTIES = np.array([1e-4, 1e-3, 1e-2, 1e-1, np.inf])
# Fewer units than this cannot tell candidates apart, so the defaults stand.
_CHOOSING_UNITS = 5
_FORECAST_ORIGINS = 800


@dataclass(frozen=True)
class _Rows:
    """Every row of every history. `place` is its number there. A life weighs about one."""

    table: Floats
    health: Floats
    load: Floats
    age: Floats
    rul: Floats
    weight: Floats
    fold: np.ndarray
    real: np.ndarray
    place: np.ndarray


def load(state: State) -> RulenX:
    return from_state(RulenX, state)


def fit(job: Job) -> RulenX:
    """Choices are made on inner folds, which leaves `job.validation` unspoilt for calibration."""
    random = np.random.default_rng(job.seed)
    failed = [track for track in job.train if track.failed and len(track)]
    units = len({track.unit for track in failed})
    scale = Scale.of(failed, job.rul_cap)
    features = Features.fit(failed, scale.typical_life)
    rows = _rows(histories_of(failed, random), features, scale, random)
    sample = random.permutation(len(rows.rul))[: int(np.clip(_ROWS_PER_UNIT * units, *_TREE_ROWS))]
    target, folds = scale.target(rows.rul), np.unique(rows.fold)
    trees, lines = [], []
    for fold in folds:
        taken = sample[rows.fold[sample] != fold]
        data = rows.table[taken], target[taken], rows.weight[taken] * len(target) / len(sample)
        if job.name == "narx":
            lines.append(Line.fit(*data))
        else:
            signs = features.wear_signs(rows.table.shape[1])
            trees.append(Trees.fit(*data, signs, int(random.integers(1 << 30)), job.threads))
        job.progress((fold + 1) / (len(folds) + 1))
    if trees and units >= _CHOOSING_UNITS:
        trees = _best_rounds(trees, rows, scale)
    if job.name == "xgboost":
        return RulenX(scale, features, trees, lines, None, load_effect(failed))
    estimates = _out_of_fold([*trees, *lines], rows.table, rows.fold)
    second = _fit_narx(rows, estimates, sample, scale, units, failed[0].step)
    return RulenX(scale, features, trees, lines, second, load_effect(failed))


def _rows(
    histories: list[History], features: Features, scale: Scale, random: np.random.Generator
) -> _Rows:
    groups = max(history.group for history in histories) + 1
    fold_of = random.permutation(groups) % _INNER_FOLDS
    lives = sum(history.real for history in histories)
    parts = []
    for history in histories:
        track, place = history.track, np.arange(len(history.track))
        # A history that begins late weighs as much as the share of the life that it covers.
        weight = lives / len(histories) / max(len(track), history.steps)
        parts.append(
            (
                *features.at(track, place),
                moving_average(track.conditions, narx.LAGS),
                track.age / scale.typical_life,
                track.labels(),
                weight * scale.emphasis(track),
                *(np.full(len(track), v) for v in (fold_of[history.group], history.real)),
                place,
            )
        )
    return _Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _out_of_fold(estimators: list[Trees | Line], table: Floats, fold: np.ndarray) -> Floats:
    estimates = np.empty(len(table))
    for number, estimator in enumerate(estimators):
        if (held_out := fold == number).any():
            estimates[held_out] = estimator.predict(table[held_out])
    return estimates


def _loss(rows: _Rows, target: Floats, scale: Scale) -> float:
    """`target` is for the real rows."""
    real = rows.real
    return composite_loss(
        np.clip(rows.rul[real], 0, scale.rul_cap),
        scale.rul(target),
        rows.health[real],
        rows.weight[real],
    )


def _best_rounds(trees: list[Trees], rows: _Rows, scale: Scale) -> list[Trees]:
    candidates = [[each.first(int(share * ROUNDS)) for each in trees] for share in _ROUND_SHARES]
    table, fold = rows.table[rows.real], rows.fold[rows.real]
    return min(candidates, key=lambda c: _loss(rows, _out_of_fold([*c], table, fold), scale))


def _fit_narx(
    rows: _Rows, estimates: Floats, sample: np.ndarray, scale: Scale, units: int, step: float
) -> narx.Narx:
    def past_at(chosen: np.ndarray) -> narx.Past:
        earlier = chosen[:, None] - np.minimum(np.arange(narx.LAGS), rows.place[chosen, None])
        return narx.Past(
            estimates[earlier], rows.health[earlier], rows.load[chosen], rows.age[chosen]
        )

    knots = narx.knots_for(estimates)
    terms = narx.terms(knots, past_at(sample))
    missed, weight = (scale.target(rows.rul) - estimates)[sample], rows.weight[sample]
    penalty = _PENALTIES[-2]
    if units >= _CHOOSING_UNITS:
        real = np.flatnonzero(rows.real)
        real_terms = narx.terms(knots, past_at(real))
        candidates = np.tile(estimates[real], (len(_PENALTIES), 1))
        for fold in np.unique(rows.fold):
            taken, held_out = rows.fold[sample] != fold, rows.fold[real] == fold
            fits = narx.ridge(terms[taken], missed[taken], weight[taken], _PENALTIES)
            candidates[:, held_out] += fits @ real_terms[held_out].T
        penalty = _PENALTIES[np.argmin([_loss(rows, each, scale) for each in candidates])]
    correction = narx.ridge(terms, missed, weight, np.array([penalty]))[0]
    # Every step of a history counts, since a sample of the steps would not sum to its decline.
    later = np.flatnonzero(rows.place)
    following = np.column_stack([estimates[later], rows.health[later]])
    dynamics = narx.fit_dynamics(knots, past_at(later - 1), following, rows.weight[later])
    fitted, origins = narx.Narx(knots, correction, dynamics), sample[:_FORECAST_ORIGINS]
    paths = scale.rul(fitted.iterated(past_at(origins), step / scale.typical_life, FORECAST_STEPS))
    left = rows.rul[origins, None] - step * np.arange(FORECAST_STEPS + 1)
    truth = np.where(left >= 0, np.clip(left, 0, scale.rul_cap), np.nan)
    in_lives = paths / scale.typical_life, truth / scale.typical_life
    return replace(fitted, horizons=fit_horizons(*in_lives, rows.weight[origins]))
