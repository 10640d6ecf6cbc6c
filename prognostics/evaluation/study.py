"""A whole evaluation: folds × seeds × models, and the tables that come of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from prognostics.evaluation import accuracy, interpolation, probes, stress
from prognostics.evaluation.comparison import comparison_tables
from prognostics.evaluation.design import Design, Fold, folds_of, shifted_fold
from prognostics.evaluation.folds import Verdict, fit_member, judge
from prognostics.evaluation.lookahead import lookahead_tables
from prognostics.evaluation.parallel import Runner, running
from prognostics.evaluation.resuming import Fits
from prognostics.evaluation.tables import Table
from prognostics.evaluation.watching import Watch
from prognostics.intervals.conformal import GUARANTEE_UNITS
from prognostics.lives.fleet import Sort, check_alike
from prognostics.lives.life import Life
from prognostics.lives.splits import failed_units
from prognostics.models.fitting import Progress
from prognostics.models.interface import State
from prognostics.survival.landmarks import Schedule

_TOO_FEW = (
    "No unit has failed, so there is no remaining life to check an estimate against.",
    "Only one unit has failed, so none is left to test a model on. "
    "`--split starts` tests within its life, as the engine paper did.",
)


@dataclass(frozen=True)
class Evaluation:
    """`protocol` says in words what was done, or why nothing could be.

    `trials` holds the estimates for whole histories, and `losses` the first fit's curves.
    """

    sort: Sort
    protocol: str
    tables: list[Table] = field(default_factory=list)
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    losses: dict[str, State] = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        return {
            "life_unit": self.sort.life_unit,
            "simulated": self.sort.simulated,
            "protocol": self.protocol,
            "tables": {table.key: table.as_json() for table in self.tables},
            "losses": self.losses,
        }


def evaluate(
    lives: Sequence[Life],
    design: Design,
    *,
    workers: int = -1,
    scheduler: str | None = None,
    cache: Path | None = None,
    progress: Progress = lambda fraction: None,
) -> Evaluation:
    """Finished fits wait under `cache`, so that the same call carries on after an interruption."""
    check_alike(lives)
    if design.by_starts:
        interpolation.check_networks(design)
    failures = len(failed_units(lives))
    if failures < (1 if design.by_starts else 2):
        return Evaluation(Sort.of(lives[0]), _TOO_FEW[failures])
    fits = Fits(cache, design, lives, progress)
    with running(lives, workers, scheduler) as run:
        evaluation = (_by_starts if design.by_starts else _by_units)(lives, design, run, fits)
    fits.discard()
    return evaluation


def _by_starts(lives: Sequence[Life], design: Design, run: Runner, fits: Fits) -> Evaluation:
    pairs = [(seed, name) for name in design.members for seed in design.seeds]
    halves = fits.finish(
        run, {pair: partial(interpolation.fit_half, design, *pair) for pair in pairs}
    )
    trials = interpolation.trials_of(halves)
    return Evaluation(
        Sort.of(lives[0]),
        f"{interpolation.INTERPOLATION} {_terms(design, lives)}",
        [*accuracy.accuracy_tables(trials), *comparison_tables(trials)],
        trials,
        _losses({name: halves[design.seeds[0], name] for name in design.members}),
    )


def _by_units(lives: Sequence[Life], design: Design, run: Runner, fits: Fits) -> Evaluation:
    schedule, usual = Schedule.of(lives, design.mission, design.rul_cap), folds_of(lives, design)
    first_seed = [fold for fold in usual if fold.seed == design.seeds[0]]
    shift = shifted_fold(lives, design.seeds[0]) if design.nested else None
    folds = [*usual, shift] if shift else usual
    pairs = [(fold, name) for name in design.members for fold in folds]
    fitted = fits.finish(
        run, {pair: partial(fit_member, design, schedule, *pair) for pair in pairs}
    )
    members = {fold: {name: fitted[fold, name] for name in design.members} for fold in folds}
    verdicts: dict[Fold, Verdict] = dict(
        run({fold: partial(judge, design, schedule, fold, members[fold]) for fold in folds})
    )

    trials = pd.concat([verdicts[fold].trials for fold in usual], ignore_index=True)
    whole = probes.only(_of(trials, design, design.shown))
    headline = _of(trials, design, design.headline)
    ahead = [
        (name, fold.seed, fitted[fold, name]["ahead"]) for fold, name in pairs if fold != shift
    ]
    tables = [*accuracy.accuracy_tables(whole), *comparison_tables(whole)]
    if design.nested:
        fewest = min(len(failed_units(fold.split(lives)[0])) for fold in usual)
        calibrated = fewest >= GUARANTEE_UNITS
        tables += [
            accuracy.interval_table(probes.only(trials) if calibrated else whole, calibrated)
        ]
    tables += [
        accuracy.stage_table(probes.only(headline)),
        accuracy.condition_table(probes.only(headline)),
        *lookahead_tables([each for each in ahead if each[-1]]),
        stress.used_table(headline),
        stress.sensor_table(headline),
    ]
    if design.nested:
        shifted = _of(verdicts[folds[-1]].trials, design, design.headline)
        tables.append(stress.duty_table(headline, shift, shifted))
        watches = [watch for fold in usual if (watch := verdicts[fold].watch)]
        tables += Watch.joined(watches).tables(schedule, lives[0].life_unit)
    alone = len(first_seed) == len(failed_units(lives))
    split = "Leaving one unit out" if alone else f"{len(first_seed)} folds by unit"
    fitting = "all of training repeated in each fold" if design.nested else "one fit a fold"
    protocol = f"{split}, with {fitting}. {_terms(design, lives)}"
    return Evaluation(Sort.of(lives[0]), protocol, tables, whole, _losses(members[folds[0]]))


def _of(trials: pd.DataFrame, design: Design, models: list[str]) -> pd.DataFrame:
    """These models' trials, with the interval that training would give them."""
    return trials[trials["model"].isin(models) & (trials["method"] == design.recipe(0).interval)]


def _losses(members: dict[str, State]) -> dict[str, State]:
    return {name: member["losses"] for name, member in members.items() if member["losses"]}


def _terms(design: Design, lives: Sequence[Life]) -> str:
    units, failures = len({life.unit for life in lives}), len(failed_units(lives))
    cap = f", against labels capped at {design.rul_cap:g}" if design.rul_cap else ""
    seeds = f" Figures are means over {len(design.seeds)} seeds." * (len(design.seeds) > 1)
    errors = f"Errors are in {lives[0].life_unit}{cap}."
    return f"Units: {units}, of which {failures} failed. {errors}{seeds}"
