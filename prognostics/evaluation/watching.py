"""The health index and the survival models, tried on units that they were not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from threadpoolctl import threadpool_limits

from daq.store.cores import across_cores
from prognostics.evaluation.design import Fold
from prognostics.evaluation.reliability import survival_tables
from prognostics.evaluation.sensitivity import Watched, sensitivity_table
from prognostics.evaluation.tables import Table
from prognostics.health.fitting import fit_health
from prognostics.lives.life import Life
from prognostics.lives.preparation import Preparation
from prognostics.lives.track import Track
from prognostics.survival.landmarks import Cohort, Outlook, Prospects, Schedule, prospects_of

_BLOCK_S = 5e-6  # about what each block of the fleet adds to a fold


@dataclass(frozen=True)
class Watch:
    """The landmarks of `prospects` are those of `lives`, end to end."""

    prospects: Prospects
    lives: list[Watched]

    @classmethod
    def of(
        cls,
        schedule: Schedule,
        preparation: Preparation,
        training: Sequence[Track],
        unseen: Sequence[Track],
    ) -> "Watch":
        """`preparation` made all the tracks, and was fitted on the `training` ones alone."""
        model = fit_health(training, preparation)
        seen, tested = (Cohort(part, list(map(model.along, part))) for part in (training, unseen))
        lives = [
            Watched(
                track.failed,
                track.end_age,
                track.age,
                health.mean_index,
                health.monotone - model.threshold,
                schedule.rows(track),
            )
            for track, health in zip(unseen, tested.healths, strict=True)
        ]
        return cls(prospects_of(seen, tested, schedule), lives)

    @classmethod
    def joined(cls, folds: Sequence["Watch"]) -> "Watch":
        lives = [life for fold in folds for life in fold.lives]
        return cls(Prospects.joined([fold.prospects for fold in folds]), lives)

    def led_by(self, outlooks: dict[str, Outlook]) -> "Watch":
        """With trained models' own forecasts at the same landmarks."""
        prospects = replace(self.prospects, outlooks=outlooks | self.prospects.outlooks)
        return replace(self, prospects=prospects)

    def tables(self, schedule: Schedule, life_unit: str) -> list[Table]:
        return [
            *survival_tables(self.prospects, schedule, life_unit),
            sensitivity_table(self.lives, self.prospects.landmarks),
        ]


def cross_watch(lives: Sequence[Life], folds: Sequence[Fold], schedule: Schedule) -> Watch:
    """A large fleet takes every core, through forks: new processes would import for seconds."""
    bare = [replace(life, stints=()) for life in lives]  # quicker to send
    expected_s = len(folds) * _BLOCK_S * sum(len(life.age) for life in lives)
    with threadpool_limits(1):
        watches = across_cores(partial(_watch_fold, bare, schedule), folds, expected_s)
        return Watch.joined(list(watches))


def _watch_fold(lives: Sequence[Life], schedule: Schedule, fold: Fold) -> Watch:
    training, unseen = fold.split(lives)
    preparation, tracks = Preparation.with_tracks(training)
    return Watch.of(schedule, preparation, tracks, list(map(preparation.track, unseen)))
