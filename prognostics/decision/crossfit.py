"""Fitting each member once per fold, and asking it about the units that it did not see."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np

from daq import __version__
from daq.errors import InputError
from daq.store.records import Floats
from prognostics.decision.cases import Cases
from prognostics.decision.recipe import Recipe
from prognostics.intervals.conformal import GUARANTEE_UNITS
from prognostics.lives.life import Life
from prognostics.lives.preparation import Preparation
from prognostics.lives.splits import failed_units, split_units
from prognostics.lives.track import Track
from prognostics.models.catalog import family_of
from prognostics.models.fitting import Progress, fit_all
from prognostics.models.interface import Job, Model, State
from prognostics.models.names import PAPER

# A fit that stops early on fewer units than this flatters itself on them.
_VALIDATION_UNITS = 3


@dataclass(frozen=True)
class HeldOut:
    """Each member's predictions for cases whose units it never trained on."""

    cases: Cases
    predictions: dict[str, Floats]


@dataclass(frozen=True)
class CrossFit:
    """`crossed` is None with fewer than two failed units, and `models` is empty with none."""

    preparation: Preparation
    tracks: list[Track]
    shares: list[set[str]]
    models: dict[str, list[Model]]
    crossed: HeldOut | None
    reserved: HeldOut | None


@dataclass(frozen=True)
class Plan:
    """The fits that a cross-fit needs. `shares` holds each fold's held-out units."""

    recipe: Recipe
    preparation: Preparation
    tracks: list[Track]
    reserved: list[Track]
    shares: list[set[str]]
    jobs: list[Job]


def cross_fit(
    lives: Sequence[Life],
    names: Sequence[str],
    recipe: Recipe,
    *,
    workers: int = -1,
    folder: Path | None = None,
    progress: Progress | None = None,
) -> CrossFit:
    """Fit the named members. An interrupted call carries on from what it left in `folder`."""
    plan = plan_fits(lives, names, recipe)
    folder = folder and folder / _fingerprint(plan.tracks, names, recipe)
    return assemble(plan, fit_all(plan.jobs, workers, folder, progress) if plan.jobs else [])


def plan_fits(lives: Sequence[Life], names: Sequence[str], recipe: Recipe) -> Plan:
    set_aside = reserved_units(failed_units(lives), recipe)
    fitted = [life for life in lives if life.unit not in set_aside]
    preparation, tracks = Preparation.with_tracks(fitted)
    reserved = [preparation.track(life) for life in lives if life.unit in set_aside]
    shares = split_units(fitted, recipe.folds, recipe.seed)
    # One failed unit leaves none to hold out. The paper's recipe is too slow to repeat.
    shares = [set()] if len(shares) == 1 else shares[:1] if PAPER in names else shares
    jobs = [
        _job(name, tracks, share, recipe, number)
        for name in names
        for number, share in enumerate(shares)
    ]
    return Plan(recipe, preparation, tracks, reserved, shares, jobs)


def assemble(plan: Plan, states: Sequence[State]) -> CrossFit:
    """From the fitted state of each of the plan's jobs."""
    models: dict[str, list[Model]] = {}
    for job, state in zip(plan.jobs, states, strict=True):
        models.setdefault(job.name, []).append(family_of(job.name).load(state))
    crossed = reserved = None
    if any(plan.shares):
        crossed = _crossed(plan.tracks, plan.shares, models, plan.recipe.seed)
    if plan.reserved:
        cases = Cases.through_life(plan.reserved, plan.recipe.seed)
        reserved = HeldOut(cases, {name: cases.predictions(fits) for name, fits in models.items()})
    return CrossFit(plan.preparation, plan.tracks, plan.shares, models, crossed, reserved)


def reserved_units(failed: list[str], recipe: Recipe) -> set[str]:
    """Those of the failed units that calibrate the interval, and that no fit sees."""
    wanted = recipe.calibration_units
    if wanted and not GUARANTEE_UNITS <= wanted < len(failed):
        raise InputError(
            f"A guarantee needs at least {GUARANTEE_UNITS} failed units for calibration and one "
            f"more for fitting. --calibration-units is {wanted}, and {len(failed)} have failed."
        )
    return set(np.random.default_rng(recipe.seed).permutation(failed)[:wanted].tolist())


def _job(name: str, tracks: list[Track], share: set[str], recipe: Recipe, number: int) -> Job:
    held_out = [track for track in tracks if track.unit in share]
    enough = len(failed_units([track.life for track in held_out])) >= _VALIDATION_UNITS
    return Job(
        name,
        train=[track for track in tracks if track.unit not in share],
        validation=held_out if enough else (),
        rul_cap=recipe.rul_cap,
        seed=recipe.seed * 1000 + number,
    )


def _crossed(
    tracks: list[Track], shares: list[set[str]], models: dict[str, list[Model]], seed: int
) -> HeldOut:
    folds = [
        Cases.through_life([track for track in tracks if track.unit in share], seed + number)
        for number, share in enumerate(shares)
    ]
    predictions = {
        name: np.concatenate(
            [cases.predictions([model]) for cases, model in zip(folds, fits, strict=True)]
        )
        for name, fits in models.items()
    }
    return HeldOut(reduce(add, folds), predictions)


def _fingerprint(tracks: list[Track], names: Sequence[str], recipe: Recipe) -> str:
    """Checkpoints of other data or other settings must not be resumed."""
    digest = hashlib.sha256(repr((__version__, names, recipe)).encode())
    for track in tracks:
        digest.update(repr((track.unit, track.failed, track.end_age)).encode())
        for values in (track.age, track.signals, track.conditions, track.services):
            digest.update(values.tobytes())
    return digest.hexdigest()[:16]
